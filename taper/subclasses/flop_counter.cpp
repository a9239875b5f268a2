#include "taper/subclasses/flop_counter.h"

namespace taper {
namespace {

struct Work {
  const char* kind;
  SymInt multiply_adds;
};

/// Each of a convolution's three parts meets each output element with one filter.
Work convolution_work(const OperatorCall& call) {
  const auto sizes_of = [&](std::string_view part) {
    return call.name().ends_with(part) ? call.get<Shape>("size") : call.get<Tensor>(part).sizes();
  };
  const Shape weight = sizes_of("weight");
  return {"convolution", numel(sizes_of("output")) * numel({weight.begin() + 1, weight.end()})};
}

/// The backward pass computes the scores again, and then four gradients.
Work attention_work(const OperatorCall& call) {
  const auto query = call.get<Tensor>("query");
  const auto value = call.get<Tensor>("value");
  const SymInt scores = numel({query.sizes().begin(), query.sizes().end() - 1}) * value.size(-2);
  const SymInt per_score = call.name() == "attend" ? query.size(-1) + value.size(-1)
                                                   : (3 * query.size(-1)) + (2 * value.size(-1));
  return {"attention", scores * per_score};
}

std::optional<Work> work_of(const OperatorCall& call) {
  if (call.schema().name_space != "prims") return {};
  if (call.name() == "matmul")
    return Work{"matmul", call.get<Tensor>("a").numel() * call.get<Tensor>("b").size(-1)};
  if (call.name().starts_with("convolution_")) return convolution_work(call);
  if (call.name() == "attend" || call.name() == "attend_backward") return attention_work(call);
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
