// Other names of operators. An overload for numbers is one too, as an Operand takes either kind.

#include <array>

#include "taper/core/base/fail.h"
#include "taper/ops/registry.h"

namespace taper::detail {
namespace {

struct Synonym {
  std::string_view name;
  std::string_view meaning;
};

/// Their in-place forms are synonyms too.
constexpr auto with_in_place_forms = std::to_array<Synonym>({
    {"absolute", "abs"},
    {"add.Scalar", "add.Tensor"},
    {"arccos", "acos"},
    {"arccosh", "acosh"},
    {"arcsin", "asin"},
    {"arcsinh", "asinh"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arctanh", "atanh"},
    {"bitwise_and.Scalar", "bitwise_and.Tensor"},
    {"bitwise_left_shift.Tensor_Scalar", "bitwise_left_shift.Tensor"},
    {"bitwise_or.Scalar", "bitwise_or.Tensor"},
    {"bitwise_right_shift.Tensor_Scalar", "bitwise_right_shift.Tensor"},
    {"bitwise_xor.Scalar", "bitwise_xor.Tensor"},
    {"clamp", "clamp.Tensor"},
    {"clamp_max", "clamp_max.Tensor"},
    {"clamp_min", "clamp_min.Tensor"},
    {"clip", "clamp.Tensor"},
    {"clip.Tensor", "clamp.Tensor"},
    {"copysign.Scalar", "copysign.Tensor"},
    {"div.Scalar", "div.Tensor"},
    {"div.Scalar_mode", "div.Tensor_mode"},
    {"divide.Scalar", "div.Tensor"},
    {"divide.Scalar_mode", "div.Tensor_mode"},
    {"divide.Tensor", "div.Tensor"},
    {"divide.Tensor_mode", "div.Tensor_mode"},
    {"eq.Scalar", "eq.Tensor"},
    {"fill.Scalar", "fill.Tensor"},
    {"fix", "trunc"},
    {"floor_divide.Scalar", "floor_divide"},
    {"fmod.Scalar", "fmod.Tensor"},
    {"ge.Scalar", "ge.Tensor"},
    {"greater.Scalar", "gt.Tensor"},
    {"greater.Tensor", "gt.Tensor"},
    {"greater_equal.Scalar", "ge.Tensor"},
    {"greater_equal.Tensor", "ge.Tensor"},
    {"gt.Scalar", "gt.Tensor"},
    {"index_fill.int_Scalar", "index_fill.int_Tensor"},
    {"le.Scalar", "le.Tensor"},
    {"lerp.Scalar", "lerp.Tensor"},
    {"less.Scalar", "lt.Tensor"},
    {"less.Tensor", "lt.Tensor"},
    {"less_equal.Scalar", "le.Tensor"},
    {"less_equal.Tensor", "le.Tensor"},
    {"lt.Scalar", "lt.Tensor"},
    {"masked_fill.Scalar", "masked_fill.Tensor"},
    {"mul.Scalar", "mul.Tensor"},
    {"multiply.Scalar", "mul.Tensor"},
    {"multiply.Tensor", "mul.Tensor"},
    {"ne.Scalar", "ne.Tensor"},
    {"negative", "neg"},
    {"not_equal.Scalar", "ne.Tensor"},
    {"not_equal.Tensor", "ne.Tensor"},
    {"pow.Scalar", "pow.Tensor_Tensor"},
    {"remainder.Scalar", "remainder.Tensor"},
    {"sub.Scalar", "sub.Tensor"},
    {"subtract.Scalar", "sub.Tensor"},
    {"subtract.Tensor", "sub.Tensor"},
    {"swapdims", "transpose.int"},
    {"true_divide.Scalar", "div.Tensor"},
    {"true_divide.Tensor", "div.Tensor"},
    {"xlogy.Scalar_Other", "xlogy.Tensor"},
});

constexpr auto other_synonyms = std::to_array<Synonym>({
    {"__and__.Scalar", "bitwise_and.Tensor"},
    {"__and__.Tensor", "bitwise_and.Tensor"},
    {"__iand__.Scalar", "bitwise_and_.Tensor"},
    {"__iand__.Tensor", "bitwise_and_.Tensor"},
    {"__ilshift__.Scalar", "bitwise_left_shift_.Tensor"},
    {"__ilshift__.Tensor", "bitwise_left_shift_.Tensor"},
    {"__ior__.Scalar", "bitwise_or_.Tensor"},
    {"__ior__.Tensor", "bitwise_or_.Tensor"},
    {"__irshift__.Scalar", "bitwise_right_shift_.Tensor"},
    {"__irshift__.Tensor", "bitwise_right_shift_.Tensor"},
    {"__ixor__.Scalar", "bitwise_xor_.Tensor"},
    {"__ixor__.Tensor", "bitwise_xor_.Tensor"},
    {"__lshift__.Scalar", "bitwise_left_shift.Tensor"},
    {"__lshift__.Tensor", "bitwise_left_shift.Tensor"},
    {"__or__.Scalar", "bitwise_or.Tensor"},
    {"__or__.Tensor", "bitwise_or.Tensor"},
    {"__rshift__.Scalar", "bitwise_right_shift.Tensor"},
    {"__rshift__.Tensor", "bitwise_right_shift.Tensor"},
    {"__xor__.Scalar", "bitwise_xor.Tensor"},
    {"__xor__.Tensor", "bitwise_xor.Tensor"},
    {"_adaptive_avg_pool2d", "adaptive_avg_pool2d"},
    {"_cdist_forward", "cdist"},
    {"_embedding_bag_forward_only", "_embedding_bag"},
    {"_pdist_forward", "pdist"},
    {"_unsafe_index.Tensor", "index.Tensor"},
    {"_unsafe_index_put", "index_put"},
    {"arange.start", "arange.start_step"},
    {"argwhere", "nonzero"},
    {"bitwise_and.Scalar_Tensor", "bitwise_and.Tensor"},
    {"bitwise_left_shift.Scalar_Tensor", "bitwise_left_shift.Tensor"},
    {"bitwise_or.Scalar_Tensor", "bitwise_or.Tensor"},
    {"bitwise_right_shift.Scalar_Tensor", "bitwise_right_shift.Tensor"},
    {"bitwise_xor.Scalar_Tensor", "bitwise_xor.Tensor"},
    {"broadcast_to", "expand"},
    {"bucketize.Scalar", "bucketize.Tensor"},
    {"concat", "cat"},
    {"concatenate", "cat"},
    {"embedding_bag", "embedding_bag.padding_idx"},
    {"float_power.Scalar", "float_power.Tensor_Tensor"},
    {"float_power.Tensor_Scalar", "float_power.Tensor_Tensor"},
    {"float_power_.Scalar", "float_power_.Tensor"},
    {"ger", "outer"},
    {"grid_sampler_2d", "grid_sampler"},
    {"grid_sampler_3d", "grid_sampler"},
    {"linalg_matmul", "matmul"},
    {"matrix_power", "linalg_matrix_power"},
    {"max.other", "maximum"},
    {"min.other", "minimum"},
    {"moveaxis.int", "movedim.int"},
    {"moveaxis.intlist", "movedim.intlist"},
    {"nanquantile.scalar", "nanquantile"},
    {"nll_loss", "nll_loss_nd"},
    {"nll_loss2d", "nll_loss_nd"},
    {"pow.Tensor_Scalar", "pow.Tensor_Tensor"},
    {"quantile.scalar", "quantile"},
    {"remainder.Scalar_Tensor", "remainder.Tensor"},
    {"repeat_interleave.self_int", "repeat_interleave.self_Tensor"},
    {"row_stack", "vstack"},
    {"rsub.Scalar", "rsub.Tensor"},
    {"searchsorted.Scalar", "searchsorted.Tensor"},
    {"special_digamma", "digamma"},
    {"special_erf", "erf"},
    {"special_erfc", "erfc"},
    {"special_erfinv", "erfinv"},
    {"special_exp2", "exp2"},
    {"special_expit", "sigmoid"},
    {"special_expm1", "expm1"},
    {"special_gammaln", "lgamma"},
    {"special_i0", "i0"},
    {"special_log1p", "log1p"},
    {"special_log_softmax", "log_softmax.int"},
    {"special_logit", "logit"},
    {"special_logsumexp", "logsumexp"},
    {"special_multigammaln", "mvlgamma"},
    {"special_polygamma", "polygamma"},
    {"special_psi", "digamma"},
    {"special_sinc", "sinc"},
    {"special_softmax", "softmax.int"},
    {"special_xlog1py.other_scalar", "special_xlog1py"},
    {"special_xlog1py.self_scalar", "special_xlog1py"},
    {"special_xlogy", "xlogy.Tensor"},
    {"special_xlogy.other_scalar", "xlogy.Tensor"},
    {"special_xlogy.self_scalar", "xlogy.Tensor"},
    {"trapz.dx", "trapezoid.dx"},
    {"trapz.x", "trapezoid.x"},
    {"unsafe_chunk", "chunk"},
    {"unsafe_split.Tensor", "split.Tensor"},
    {"unsafe_split_with_sizes", "split_with_sizes"},
    {"where.Scalar", "where.self"},
    {"where.ScalarOther", "where.self"},
    {"where.ScalarSelf", "where.self"},
    {"xlogy.Scalar_Self", "xlogy.Tensor"},
});

std::string in_place_name(std::string_view name) {
  const std::string_view base = name.substr(0, name.find('.'));
  const std::string_view overload =
      in_place_overload(base, name.substr(std::min(base.size() + 1, name.size())));
  return fmt::format("{}_{}{}", base, overload.empty() ? "" : ".", overload);
}

void add_signatures(Registry& registry) {
  for (const std::string_view name : {"add", "sub", "subtract"}) {
    constexpr std::string_view rest = "self, Scalar other, Scalar alpha=1) -> Tensor";
    registry.add_signature(fmt::format("aten::{}.Scalar(Tensor {}", name, rest));
    registry.add_signature(fmt::format("aten::{}_.Scalar(Tensor(a!) {}(a!)", name, rest));
  }
  registry.add_signature("aten::bernoulli_.float(Tensor(a!) self, float p=0.5) -> Tensor(a!)");
  registry.add_signature(
      "aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)");
}

}  // namespace

void register_synonyms(Registry& registry) {
  const auto add = [&](std::string_view name, std::string_view meaning) {
    registry.add_synonym(fmt::format("aten::{}", name), fmt::format("aten::{}", meaning));
  };
  for (const auto& [name, meaning] : with_in_place_forms) {
    add(name, meaning);
    add(in_place_name(name), in_place_name(meaning));
  }
  for (const auto& [name, meaning] : other_synonyms) add(name, meaning);
  add_signatures(registry);
}

}  // namespace taper::detail
