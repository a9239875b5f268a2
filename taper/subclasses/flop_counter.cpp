#include "taper/subclasses/flop_counter.h"

#include "taper/ops/linalg/matmul.h"
#include "taper/ops/nn/attention_operators.h"
#include "taper/ops/nn/convolution_primitives.h"

namespace taper {
namespace {

using detail::ConvolutionPart;

struct Work {
  const char* kind;
  SymInt multiply_adds;
};

/// Each of a convolution's three parts meets each output element with one filter.
Work convolution_work(const Shape& output, const Shape& weight) {
  return {"convolution", numel(output) * numel({weight.begin() + 1, weight.end()})};
}

/// The backward pass computes the scores again, and then four gradients.
Work attention_work(const OperatorCall& call, bool is_forward) {
  const auto query = call.get<Tensor>("query");
  const auto value = call.get<Tensor>("value");
  const SymInt scores = numel({query.sizes().begin(), query.sizes().end() - 1}) * value.size(-2);
  const SymInt per_score =
      is_forward ? query.size(-1) + value.size(-1) : (3 * query.size(-1)) + (2 * value.size(-1));
  return {"attention", scores * per_score};
}

std::optional<Work> work_of(const OperatorCall& call) {
  const detail::Operator* op = &call.op();
  if (op == &detail::matmul_operator())
    return Work{"matmul", call.get<Tensor>("a").numel() * call.get<Tensor>("b").size(-1)};
  const auto sizes_of = [&](std::string_view operand) { return call.get<Tensor>(operand).sizes(); };
  if (op == &detail::convolution_operator<ConvolutionPart::Input>())
    return convolution_work(sizes_of("output"), sizes_of("weight"));
  if (op == &detail::convolution_operator<ConvolutionPart::Weight>())
    return convolution_work(sizes_of("output"), call.get<Shape>("size"));
  if (op == &detail::convolution_operator<ConvolutionPart::Output>())
    return convolution_work(call.get<Shape>("size"), sizes_of("weight"));
  if (op == &detail::attention_operator()) return attention_work(call, /*is_forward=*/true);
  if (op == &detail::attention_backward_operator())
    return attention_work(call, /*is_forward=*/false);
  return {};
}

}  // namespace

FlopCounter::FlopCounter()
    : mode_([this](const OperatorCall& call) {
        Tensors results = call.run();
        if (const auto work = work_of(call)) counts_[work->kind] += 2 * work->multiply_adds.value();
        return results;
      }) {}

int64_t FlopCounter::total() const {
  int64_t total = 0;
  for (const auto& [kind, count] : counts_) total += count;
  return total;
}

}  // namespace taper
