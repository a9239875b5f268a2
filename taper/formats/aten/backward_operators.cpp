// The operators of PyTorch's backward passes. Nearly all are the gradient of an operator that Taper
// has, so they take it from that operator's own rules.

#include <algorithm>

#include "taper/autograd/derivatives.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/formats/aten/inner_operators.h"
#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/named_call.h"

namespace taper::detail::aten {
namespace {

/// Applies an operator's rule at once, in place of recording it.
class ImmediateTape final : public Tape {
 public:
  ImmediateTape(const Tensor& result, Tensor grad) : results_({result}), grad_(std::move(grad)) {}

  const Results& results() const override { return results_; }
  bool needs(const Operand& /*input*/) const override { return true; }
  void gradients(const Results& /*inputs*/, Rule rule, ArgumentList saved) override {
    computed = rule({grad_}, std::array{true}, saved).front();
  }

  Tensor computed;

 private:
  Results results_;
  Tensor grad_;
};

/// The gradients of the `inputs` of `forward`, from `arguments[0]`. They have a history if one of
/// the backward operator's `arguments` does.
Results pulled_back(Arguments arguments, const Tensors& inputs,
                    const std::function<Tensor(const Tensors&)>& forward) {
  bool has_history = false;
  for_each_tensor(arguments, [&](const Tensor& x) { has_history |= x.requires_grad(); });
  const Tensor& grad = arguments[0].tensor();
  const auto create_graph = static_cast<CreateGraph>(has_history && is_grad_enabled());
  Results results;
  for (const Tensor& gradient : vector_jacobian_product(forward, inputs, grad, create_graph)) {
    // The graph may write to a result.
    const bool is_shared = gradient.impl().base.defined() || gradient.is_alias_of(grad);
    results.push_back(is_shared ? clone(gradient) : gradient);
  }
  return results;
}

/// The gradients of the first `count` of the `operands` of the operator `forward`. A list of sizes
/// stands for a tensor on whose values the gradient does not depend.
Results gradients_of(const Operator& forward, Arguments arguments, ArgumentList operands,
                     size_t count) {
  Tensors inputs;
  for (size_t i = 0; i < count; ++i) {
    const auto* sizes = operands[i].get_if<Shape>();
    inputs.push_back(sizes != nullptr ? zeros(*sizes, arguments[0].tensor().dtype())
                                      : operands[i].tensor());
  }
  return pulled_back(arguments, inputs, [&](const Tensors& variables) {
    std::ranges::copy(variables, operands.begin());
    return dispatch(forward, operands).front();
  });
}

enum class Derivation : bool {
  Autograd,  // Runs the forward operator, which a compiler drops or merges with the graph's own.
  OwnRule,   // Calls its rule, which reads either the first operand or, in its place, the result.
};

/// A backward operator that takes the gradient, and then the operands of the `forward` one.
struct Derived {
  std::string_view forward;
  std::string_view signature;
  Derivation derivation = Derivation::Autograd;
  /// The positions of the operands, where they do not simply follow the gradient.
  Dims operands;
};

void add_body(Registry& registry, std::string_view signature,
              std::function<Results(Arguments)> body) {
  const std::string_view returns = signature.find("->") == std::string::npos ? " -> Tensor" : "";
  Operator& op = new_operator(Schema::parse(fmt::format("aten::{}{}", signature, returns)));
  op.body = std::move(body);
  registry.insert(op);
}

void add_derived(Registry& registry, const Derived& derived) {
  const Operator* inner = registry.find(fmt::format("aten::{}", derived.forward));
  const Operator& forward = inner != nullptr ? *inner : aten_operator(derived.forward);
  const Dims positions = derived.operands.empty()
                             ? dim_range(1, std::ssize(forward.schema.parameters) + 1)
                             : derived.operands;
  const size_t arrow = std::min(derived.signature.find("->"), derived.signature.size());
  const size_t count = std::ranges::count(derived.signature.substr(arrow), ',') + 1;
  const bool has_rule = derived.derivation == Derivation::OwnRule;
  add_body(registry, derived.signature, [=, &forward](Arguments arguments) -> Results {
    ArgumentList operands;
    for (const int64_t at : positions) operands.push_back(arguments[at]);
    if (!has_rule) return gradients_of(forward, arguments, std::move(operands), count);
    // The rules are those of real numbers. A holomorphic function's takes the conjugate slope.
    const Tensor saved = conj(operands[0].tensor());
    operands[0] = saved;
    ImmediateTape tape(saved, arguments[0].tensor());
    forward.vjp(tape, operands);
    const auto* dtype = arguments.back().get_if<DType>();
    return {to(tape.computed, dtype != nullptr ? *dtype : saved.dtype())};
  });
}

// clang-format off
std::vector<Derived> derived_operators() {
  constexpr Derivation rule = Derivation::OwnRule;
  constexpr Derivation run = Derivation::Autograd;
  return {
      {"sigmoid", "sigmoid_backward(Tensor grad_output, Tensor output)", rule},
      {"tanh", "tanh_backward(Tensor grad_output, Tensor output)", rule},
      {"silu", "silu_backward(Tensor grad_output, Tensor self)", rule},
      {"logit", "logit_backward(Tensor grad_output, Tensor self, float? eps=None)", rule},
      {"softplus", "softplus_backward(Tensor grad_output, Tensor self, Scalar beta, "
       "Scalar threshold)", rule},
      {"leaky_relu", "leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope, "
       "bool self_is_result)", rule},
      {"softmax.int", "_softmax_backward_data(Tensor grad_output, Tensor output, int dim, "
       "ScalarType input_dtype)", rule},
      {"log_softmax.int", "_log_softmax_backward_data(Tensor grad_output, Tensor output, int dim, "
       "ScalarType input_dtype)", rule},

      {"mish", "mish_backward(Tensor grad_output, Tensor self)"},
      {"hardsigmoid", "hardsigmoid_backward(Tensor grad_output, Tensor self)"},
      {"hardswish", "hardswish_backward(Tensor grad_output, Tensor self)"},
      {"hardtanh", "hardtanh_backward(Tensor grad_output, Tensor self, Scalar min_val, "
       "Scalar max_val)"},
      {"hardshrink", "hardshrink_backward(Tensor grad_out, Tensor self, Scalar lambd)"},
      {"softshrink", "softshrink_backward(Tensor grad_output, Tensor self, Scalar lambd)"},
      {"log_sigmoid", "log_sigmoid_backward(Tensor grad_output, Tensor self, Tensor buffer)"},
      {"glu", "glu_backward(Tensor grad_output, Tensor self, int dim)"},

      {"slice.Tensor", "slice_backward(Tensor grad_output, SymInt[] input_sizes, int dim, "
       "SymInt start, SymInt end, SymInt step)"},
      {"select.int", "select_backward(Tensor grad_output, SymInt[] input_sizes, int dim, "
       "SymInt index)"},
      {"diagonal", "diagonal_backward(Tensor grad_output, SymInt[] input_sizes, int offset, "
       "int dim1, int dim2)"},
      {"unfold", "unfold_backward(Tensor grad_in, SymInt[] input_sizes, int dim, int size, "
       "int step)"},

      {"mse_loss", "mse_loss_backward(Tensor grad_output, Tensor self, Tensor target, "
       "int reduction)"},
      {"huber_loss", "huber_loss_backward(Tensor grad_output, Tensor self, Tensor target, "
       "int reduction, float delta)"},
      {"smooth_l1_loss", "smooth_l1_loss_backward(Tensor grad_output, Tensor self, Tensor target, "
       "int reduction, float beta)"},
      {"soft_margin_loss", "soft_margin_loss_backward(Tensor grad_output, Tensor self, "
       "Tensor target, int reduction)"},
      {"binary_cross_entropy", "binary_cross_entropy_backward(Tensor grad_output, Tensor self, "
       "Tensor target, Tensor? weight=None, int reduction=1)"},
      {"multi_margin_loss", "multi_margin_loss_backward(Tensor grad_output, Tensor self, "
       "Tensor target, Scalar p, Scalar margin, Tensor? weight=None, int reduction=1)"},
      {"multilabel_margin_loss", "multilabel_margin_loss_backward(Tensor grad_output, Tensor self, "
       "Tensor target, int reduction, Tensor is_target)"},
      {"nll_loss_nd", "nll_loss_backward(Tensor grad_output, Tensor self, Tensor target, "
       "Tensor? weight, int reduction, SymInt ignore_index, Tensor total_weight)"},
      {"nll_loss_nd", "nll_loss2d_backward(Tensor grad_output, Tensor self, Tensor target, "
       "Tensor? weight, int reduction, SymInt ignore_index, Tensor total_weight)"},

      {"avg_pool3d", "avg_pool3d_backward(Tensor grad_output, Tensor self, int[3] kernel_size, "
       "int[3] stride, int[3] padding, bool ceil_mode, bool count_include_pad, "
       "int? divisor_override)"},
      {"pdist", "_pdist_backward(Tensor grad_output, Tensor self, float p, Tensor pdist)"},
      {"_weight_norm", "_weight_norm_interface_backward(Tensor grad_w, Tensor saved_v, "
       "Tensor saved_g, Tensor saved_norms, int dim) -> (Tensor, Tensor)", run, {1, 2, 4}},
      {"_scaled_dot_product_flash_attention_for_cpu",
       "_scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor query, "
       "Tensor key, Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, "
       "*, Tensor? attn_mask=None, float? scale=None) -> (Tensor, Tensor, Tensor)",
       run, {1, 2, 3, 6, 7, 8, 9}},
  };
}
// clang-format on

void add_families(Registry& registry) {
  const auto add = [&](std::string_view name, std::string_view rest, const Dims& operands = {}) {
    add_derived(registry, {name, fmt::format("{}_backward(Tensor grad_output, {}", name, rest),
                           Derivation::Autograd, operands});
  };
  for (const int rank : {1, 2, 3}) {
    for (const std::string_view border : {"reflection", "replication"}) {
      add(fmt::format("{}_pad{}d", border, rank),
          fmt::format("Tensor self, SymInt[{}] padding)", 2 * rank));
    }
  }
  for (const std::string_view name : {"grid_sampler_2d", "grid_sampler_3d"}) {
    add(name,
        "Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners, "
        "bool[2] output_mask) -> (Tensor, Tensor)");
  }
  for (const std::string_view name :
       {"upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d",
        "_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d",
        "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d",
        "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"}) {
    // The sizes of the input come second, and the other parameters are the forward operator's.
    const auto& parameters = aten_operator(name).schema.parameters;
    std::string rest = "SymInt[] output_size, SymInt[] input_size";
    Dims operands = {2, 1};
    for (int64_t i = 2; i < std::ssize(parameters); ++i) {
      rest += fmt::format(", {} {}", parameters[i].type, parameters[i].name);
      operands.push_back(i + 1);
    }
    add(name, rest + ')', operands);
  }
}

/// Each kind of max pooling gives the gradient to the pixels at its indices, which come last.
void add_max_pool_backwards(Registry& registry) {
  const auto add = [&](std::string_view name, int rank, std::string_view settings) {
    const std::string signature = fmt::format(
        "{}_backward(Tensor grad_output, Tensor self, {}Tensor indices)", name, settings);
    add_body(registry, signature, [rank](Arguments arguments) -> Results {
      const auto planar = [&](const Argument& x) { return flatten(x.tensor(), 1 - rank); };
      const Argument unused = Shape();
      const Results sums = call_aten("max_pool2d_with_indices_backward",
                                     {planar(arguments[0]), planar(arguments[1]), unused, unused,
                                      unused, unused, false, planar(arguments.back())});
      return {reshape(sums[0], arguments[1].tensor().sizes())};
    });
  };
  for (const int rank : {2, 3}) {
    add(fmt::format("adaptive_max_pool{}d", rank), rank, "");
    add(fmt::format("fractional_max_pool{}d", rank), rank,
        fmt::format("int[{0}] kernel_size, int[{0}] output_size, ", rank));
  }
  add("max_pool3d_with_indices", 3,
      "int[3] kernel_size, int[3] stride, int[3] padding, int[3] dilation, bool ceil_mode, ");
}

Results elu_backward(Arguments arguments) {
  if (!unbox<bool>(arguments[4])) {
    return gradients_of(aten_operator("elu"), arguments,
                        {arguments[5], arguments[1], arguments[2], arguments[3]}, 1);
  }
  const auto setting = [&](size_t position) { return unbox<SymFloat>(arguments[position]); };
  const Tensor& y = arguments[5].tensor();
  const Tensor slope =
      where(y > 0, setting(2), (widen(y) + (setting(1) * setting(2))) * setting(3));
  return {to(arguments[0].tensor() * slope, y.dtype())};
}

/// The weight's gradient is not yet summed over the elements that share a weight.
Results prelu_backward(Arguments arguments) {
  const Tensors both = broadcast_tensors({arguments[1].tensor(), arguments[2].tensor()});
  return pulled_back(arguments, both, [](const Tensors& x) { return prelu_of_each(x[0], x[1]); });
}

/// The gradient has the batch of the result, to which both operands broadcast.
Results cdist_backward(Arguments arguments) {
  const Tensor& grad = arguments[0].tensor();
  const Tensor& x = arguments[1].tensor();
  check_rank(grad, "the gradient", 2);
  const Tensor rows = expand(x, joined(sizes_between(grad, 0, grad.dim() - 1), {x.size(-1)}));
  return gradients_of(aten_operator("cdist"), arguments,
                      {rows, arguments[2], arguments[3], Argument()}, 1);
}

Results adaptive_avg_pool3d_backward(Arguments arguments) {
  const Tensor& grad = arguments[0].tensor();
  check_rank(grad, "the gradient", 4, 5);
  return gradients_of(aten_operator("_adaptive_avg_pool3d"), arguments,
                      {arguments[1], sizes_between(grad, grad.dim() - 3, grad.dim())}, 1);
}

/// It computes the statistics again, so that a second derivative sees them change.
Results batch_norm_backward(Arguments arguments) {
  const Tensor& x = arguments[1].tensor();
  const bool training = unbox<bool>(arguments[7]);
  const Tensor means = training ? Tensor() : arguments[3].tensor();
  const Tensor variances = training ? Tensor() : arguments[4].tensor();
  const Tensor weight =
      arguments[2].is_none() ? ones({x.size(1)}, x.dtype()) : arguments[2].tensor();
  return pulled_back(arguments, {x, weight, zeros_like(weight)}, [&](const Tensors& inputs) {
    return batch_norm(inputs[0], means, variances, inputs[1], inputs[2],
                      {.training = training, .eps = unbox<double>(arguments[8])});
  });
}

Results segment_reduce_backward(Arguments arguments) {
  return gradients_of(aten_operator("segment_reduce"), arguments,
                      {arguments[2], arguments[3], arguments[4], Argument(), arguments[5],
                       arguments[6], true, arguments[7]},
                      1);
}

/// The gradient of the bag of each index. An index past the last bag gets zeros.
Tensor bag_gradients(const Tensor& grad, const Tensor& bags) {
  return index_select(pad(grad, {0, 0, 0, 1}), 0, bags);
}

Tensor embedding_bag_backward(const Tensor& grad, const Tensor& indices, const Tensor& /*offsets*/,
                              const Tensor& bags, const Tensor& lengths, const Tensor& largest,
                              const SymInt& rows, bool scale_grad_by_freq, int64_t mode,
                              bool sparse, const Tensor& factors, int64_t padding_row) {
  if (scale_grad_by_freq || sparse) {
    fail<ValueError>("scale_grad_by_freq and sparse gradients are unsupported.");
  }
  constexpr int64_t mean_mode = 1;
  constexpr int64_t max_mode = 2;
  if (mode == max_mode) {
    return scatter_add(zeros({rows, grad.size(1)}, grad.dtype()), 0, largest,
                       where(unsqueeze(lengths, 1) > 0, grad, 0));
  }
  Tensor terms =
      bag_gradients(mode == mean_mode ? grad / unsqueeze(clamp(lengths, 1), 1) : grad, bags);
  if (factors.defined()) terms = terms * unsqueeze(factors, 1);
  return call_aten("embedding_dense_backward", {terms, indices, rows, padding_row, false})[0];
}

Tensor bag_factors_backward(const Tensor& grad, const Tensor& weight, const Tensor& indices,
                            const Tensor& /*offsets*/, const Tensor& bags, int64_t /*mode*/,
                            int64_t padding_row) {
  const Tensor products = sum(widen(bag_gradients(grad, bags)) * embedding(weight, indices), 1);
  return to(where(indices == padding_row, 0, products), grad.dtype());
}

Results masked_scatter_backward(Arguments arguments) {
  const Tensor& grad = arguments[0].tensor();
  return pulled_back(
      arguments, {zeros(arguments[2].list(), grad.dtype())}, [&](const Tensors& source) {
        return call_aten("masked_scatter", {zeros_like(grad), arguments[1], source[0]})[0];
      });
}

void add_irregular_backwards(Registry& registry) {
  add_body(registry,
           "elu_backward(Tensor grad_output, Scalar alpha, Scalar scale, Scalar input_scale, "
           "bool is_result, Tensor self_or_result)",
           elu_backward);
  add_body(registry,
           "_prelu_kernel_backward(Tensor grad_output, Tensor self, Tensor weight) "
           "-> (Tensor, Tensor)",
           prelu_backward);
  add_body(registry,
           "_cdist_backward(Tensor grad_output, Tensor x1, Tensor x2, float p, Tensor cdist)",
           cdist_backward);
  add_body(registry, "_adaptive_avg_pool3d_backward(Tensor grad_output, Tensor self)",
           adaptive_avg_pool3d_backward);
  add_body(registry, "masked_scatter_backward(Tensor grad_output, Tensor mask, SymInt[] sizes)",
           masked_scatter_backward);
  add_body(registry,
           "_segment_reduce_backward(Tensor grad, Tensor output, Tensor data, str reduce, *, "
           "Tensor? lengths=None, Tensor? offsets=None, int axis=0, Scalar? initial=None)",
           segment_reduce_backward);
  const auto add_batch_norm = [&](std::string_view name, std::string_view rest) {
    add_body(registry,
             fmt::format("{}(Tensor grad_out, Tensor input, Tensor? weight, Tensor? running_mean, "
                         "Tensor? running_var, Tensor? save_mean, {}) -> (Tensor, Tensor, Tensor)",
                         name, rest),
             batch_norm_backward);
  };
  add_batch_norm("native_batch_norm_backward",
                 "Tensor? save_invstd, bool train, float eps, bool[3] output_mask");
  add_batch_norm("batch_norm_backward",
                 "Tensor? save_var, bool update, float eps, bool[3] output_mask, Tensor reserve");
  for (const auto& [overload, lengths] : {std::pair("", "int[]"), std::pair(".Tensor", "Tensor")}) {
    add_derived(registry,
                {fmt::format("_ctc_loss{}", overload),
                 fmt::format("_ctc_loss_backward{0}(Tensor grad, Tensor log_probs, Tensor targets, "
                             "{1} input_lengths, {1} target_lengths, Tensor neg_log_likelihood, "
                             "Tensor? log_alpha, int blank, bool zero_infinity=False)",
                             overload, lengths),
                 Derivation::Autograd,
                 {1, 2, 3, 4, 7, 8}});
  }
}

/// Those that read what the forward operator has drawn or counted, and one that needs no history.
void add_direct_backwards(Catalog& catalog) {
  catalog.add(
      "aten::threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor",
      [](const Tensor& grad, const Tensor& x, const Scalar& limit) {
        return where(widen(x) <= limit, 0, grad);
      });
  catalog.add(
      "aten::native_dropout_backward(Tensor grad_output, Tensor mask, float scale) -> Tensor",
      [](const Tensor& grad, const Tensor& mask, double scale) { return grad * mask * scale; });
  catalog.add(
      "aten::rrelu_with_noise_backward(Tensor grad_output, Tensor self, Tensor noise, "
      "Scalar lower, Scalar upper, bool training, bool self_is_result) -> Tensor",
      [](const Tensor& grad, const Tensor& x, const Tensor& noise, double lower, double upper,
         bool training, bool) {
        return training ? grad * noise : where(x > 0, grad, grad * ((lower + upper) / 2));
      });
  catalog.add(
      "aten::_embedding_bag_backward(Tensor grad, Tensor indices, Tensor offsets, "
      "Tensor offset2bag, Tensor bag_size, Tensor maximum_indices, SymInt num_weights, "
      "bool scale_grad_by_freq, int mode, bool sparse, Tensor? per_sample_weights, "
      "int padding_idx=-1) -> Tensor",
      embedding_bag_backward);
  catalog.add(
      "aten::_embedding_bag_per_sample_weights_backward(Tensor grad, Tensor weight, "
      "Tensor indices, Tensor offsets, Tensor offset2bag, int mode, int padding_idx=-1) -> Tensor",
      bag_factors_backward);
}

}  // namespace

void register_backward_operators(Registry& registry) {
  for (const Derived& derived : derived_operators()) add_derived(registry, derived);
  add_families(registry);
  add_max_pool_backwards(registry);
  add_irregular_backwards(registry);
  Catalog catalog(registry);
  add_direct_backwards(catalog);
}

}  // namespace taper::detail::aten
