// PyTorch's `linear_cross_entropy` with options, which holds the logits of only a few rows at a
// time.

#include "taper/autograd/checkpoint.h"
#include "taper/formats/aten/inner_operators.h"
#include "taper/ops/catalog.h"

namespace taper::detail::aten {
namespace {

/// The loss of each row. The backward pass computes a chunk's logits again.
Tensor losses_by_chunks(const Tensor& x, const Tensor& matrix, const Tensor& target,
                        const Tensor& bias, const Tensor& weight, int64_t ignore_index,
                        int64_t chunk_size) {
  check_rank(x, "the input", 2, 2);
  if (chunk_size < 1) fail<ValueError>("batch_chunk_size is {}, but must be positive.", chunk_size);
  if (!expect(target.size(0) == x.size(0)))
    fail<ShapeError>("the target {} does not fit the input {}.", target.sizes(), x.sizes());
  const CrossEntropyOptions options = {weight.defined() ? widen(detach(weight)) : weight,
                                       ignore_index, LossReduction::None};
  const auto chunk_losses = [options](const Tensors& given) {
    const Tensor logits = linear(given[0], given[2], given.size() > 3 ? given[3] : Tensor());
    return Tensors{cross_entropy(logits, given[1], options)};
  };
  Tensors inputs = {Tensor(), Tensor(), widen(matrix)};
  if (bias.defined()) inputs.push_back(widen(bias));
  const Tensors targets = split(widen(target), chunk_size);
  Tensors losses;
  for (const Tensor& rows : split(widen(x), chunk_size)) {
    inputs[0] = rows;
    inputs[1] = targets[losses.size()];
    losses.push_back(checkpoint(chunk_losses, inputs).front());
  }
  return cat(losses);
}

/// What a mean divides by.
Operand weight_of_rows(const Tensor& target, const Tensor& weight, int64_t ignore_index) {
  if (is_floating(target.dtype())) return target.size(0);
  const Tensor counts = target != ignore_index;
  if (!weight.defined()) return sum(counts);
  return sum(where(counts, index(widen(detach(weight)), {where(counts, target, 0)}), 0));
}

/// The further results are gradients that only PyTorch's own backward pass reads.
Tensors reduced_chunked_loss(const Tensor& x, const Tensor& matrix, const Tensor& target,
                             const Tensor& bias, const Tensor& weight, std::string_view reduction,
                             int64_t ignore_index, double smoothing, int64_t chunk_size,
                             std::string_view /*policy*/, DType /*accumulator*/, bool /*retains*/,
                             bool /*input_grad*/, bool /*matrix_grad*/, bool /*bias_grad*/) {
  if (smoothing != 0) fail<ValueError>("label_smoothing is {}, but must be 0.", smoothing);
  if (reduction != "mean" && reduction != "sum")
    fail<ValueError>("reduction is {:?}, but must be mean or sum.", reduction);
  Tensor loss = sum(losses_by_chunks(x, matrix, target, bias, weight, ignore_index, chunk_size));
  if (reduction == "mean") loss = div(loss, weight_of_rows(target, weight, ignore_index));
  return {to(loss, x.dtype()), Tensor(), Tensor(), Tensor()};
}

Tensor unreduced_chunked_loss(const Tensor& x, const Tensor& matrix, const Tensor& target,
                              const Tensor& bias, const Tensor& weight, int64_t ignore_index,
                              int64_t chunk_size, std::string_view /*policy*/,
                              DType /*accumulator*/) {
  return to(losses_by_chunks(x, matrix, target, bias, weight, ignore_index, chunk_size), x.dtype());
}

}  // namespace

void register_chunked_loss(Registry& registry) {
  constexpr std::string_view name = "torch_nn::_linear_cross_entropy_batch_chunked";
  constexpr std::string_view tensors =
      "Tensor input, Tensor linear_weight, Tensor target, Tensor? linear_bias, Tensor? weight";
  constexpr std::string_view chunks =
      "SymInt batch_chunk_size, str acc_policy, ScalarType acc_dtype";
  Catalog catalog(registry);
  catalog.add(fmt::format("{}({}, str reduction, SymInt ignore_index, float label_smoothing, {}, "
                          "bool allow_retain_graph, bool compute_input_grad, "
                          "bool compute_linear_weight_grad, bool compute_linear_bias_grad) "
                          "-> (Tensor, Tensor, Tensor, Tensor)",
                          name, tensors, chunks),
              reduced_chunked_loss);
  catalog.add(
      fmt::format("{}_no_reduction({}, SymInt ignore_index, {}) -> Tensor", name, tensors, chunks),
      unreduced_chunked_loss);
}

}  // namespace taper::detail::aten
