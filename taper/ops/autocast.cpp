#include "taper/ops/autocast.h"

#include <string_view>
#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/operator.h"
#include "taper/ops/view/copy.h"

namespace taper {
namespace detail {
namespace {

enum class CastPolicy : uint8_t {
  Keep,
  Narrow,
  Widen,
  Promote,  // To float32 if any tensor is.
  Enter,    // PyTorch defines the operator by others, which have policies.
};

using CastPolicies = std::unordered_map<std::string_view, CastPolicy>;

CastPolicies make_cast_policies() {
  CastPolicies policies;
  const auto add = [&](CastPolicy policy, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) policies.emplace(name, policy);
  };
  // clang-format off
  add(CastPolicy::Narrow,
      {"addbmm", "addmm", "affine_grid_generator", "baddbmm", "bmm", "conv1d", "conv2d", "conv3d",
       "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "linalg_vecdot", "linear",
       "matmul", "mm", "prelu", "scaled_dot_product_attention"});
  add(CastPolicy::Widen,
      {"adaptive_avg_pool3d", "adaptive_max_pool3d", "avg_pool3d", "binary_cross_entropy",
       "binary_cross_entropy_with_logits", "cdist", "cosine_embedding_loss", "cross_entropy_loss",
       "grid_sampler", "grid_sampler_2d", "grid_sampler_3d", "hinge_embedding_loss", "huber_loss",
       "inverse", "kl_div", "l1_loss", "linalg_cholesky", "linalg_inv", "linalg_solve",
       "margin_ranking_loss", "max_pool3d", "mse_loss", "multi_margin_loss", "nanquantile",
       "nll_loss_nd", "poisson_nll_loss", "prod", "quantile", "reflection_pad1d",
       "reflection_pad2d", "replication_pad1d", "replication_pad2d", "replication_pad3d",
       "smooth_l1_loss", "soft_margin_loss", "trace", "triplet_margin_loss"});
  // cat and stack promote without autocast too.
  add(CastPolicy::Promote, {"index_copy"});
  add(CastPolicy::Enter,
      {"einsum", "gru", "gru_cell", "inner", "linalg_matrix_power", "linalg_multi_dot", "lstm",
       "lstm_cell", "rnn_relu", "rnn_relu_cell", "rnn_tanh", "rnn_tanh_cell", "tensordot"});
  // clang-format on
  return policies;
}

/// `pad` stands for the padding operator that its mode and its widths choose.
CastPolicy padding_policy(Arguments arguments) {
  const std::string& mode = arguments[2].text();
  const bool widens = mode == "replicate" || (mode == "reflect" && arguments[1].list().size() < 6);
  return widens ? CastPolicy::Widen : CastPolicy::Keep;
}

CastPolicy cast_policy_of(const Operator& op, Arguments arguments) {
  static const auto& policies = *new CastPolicies(make_cast_policies());
  if (op.schema.name_space != "aten" || op.writes_arguments()) return CastPolicy::Keep;
  if (op.schema.name == "pad") return padding_policy(arguments);
  const auto found = policies.find(op.schema.name);
  return found == policies.end() ? CastPolicy::Keep : found->second;
}

class Autocaster final : public Interceptor {
 public:
  explicit Autocaster(DType narrow) : narrow(narrow) {}

  bool keeps(const Operator& /*op*/, Arguments /*arguments*/) const override { return true; }

  Results intercept(const Operator& op, Arguments arguments) override {
    const CastPolicy policy = cast_policy_of(op, arguments);
    if (policy == CastPolicy::Keep) return redispatch(Slot::Autocast, op, arguments);
    if (policy == CastPolicy::Enter) return op.body(arguments);
    DType dtype = policy == CastPolicy::Widen ? DType::Float32 : narrow;
    for_each_tensor(arguments, [&](const Tensor& x) {
      if (policy == CastPolicy::Promote && x.dtype() == DType::Float32) dtype = DType::Float32;
    });
    return redispatch(Slot::Autocast, op, map_tensors(arguments, [&](const Tensor& x) {
                        const bool is_cast = is_floating(x.dtype()) && x.dtype() != DType::Float64;
                        return is_cast ? to(x, dtype) : x;
                      }));
  }

  DType narrow;
};

void set_autocast(std::optional<DType> dtype) {
  static Autocaster to_bfloat16(DType::BFloat16);
  static Autocaster to_float16(DType::Float16);
  dispatch_state().autocast = !dtype                    ? nullptr
                              : dtype == DType::Float16 ? &to_float16
                                                        : &to_bfloat16;
}

}  // namespace
}  // namespace detail

Autocast::Autocast(std::optional<DType> dtype) : previous_(autocast_dtype()) {
  if (dtype && dtype != DType::BFloat16 && dtype != DType::Float16)
    detail::fail<DTypeError>("autocast: the dtype is {}, but must be bfloat16 or float16.", *dtype);
  detail::set_autocast(dtype);
}

Autocast::~Autocast() { detail::set_autocast(previous_); }

std::optional<DType> autocast_dtype() {
  const auto* caster = static_cast<const detail::Autocaster*>(detail::dispatch_state().autocast);
  return caster != nullptr ? std::optional(caster->narrow) : std::nullopt;
}

}  // namespace taper
