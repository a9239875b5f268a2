#include "taper/ops/requirement.h"

#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/support.h"

namespace taper::detail {
namespace {

struct Require {
  static constexpr std::string_view schema =
      "prims::require(Tensor holds, int requirement) -> Tensor";
  static constexpr Form form = Form::Map;
  static constexpr bool is_check = true;
  static constexpr bool differentiable = false;

  static CheckError error_for(Requirement requirement) {
    constexpr std::array messages = {
        "a value is outside [0, 1].",
        "a count is negative.",
        "the counts do not add up to output_size.",
        "a probability is outside [0, 1].",
        "a sampling weight is negative, infinite or NaN. Logits need a softmax first.",
        "a standard deviation is negative or NaN.",
        "a value is infinite or NaN, so the histogram needs a range.",
        "the weight of an observation is negative or NaN.",
        "the lengths of the segments do not add up to the size of the data.",
        "too few sampling weights are positive: each draw without replacement needs one.",
        "the windows leave a sample out, so it cannot be restored. Shorten hop_length."};
    return {Fault::Value, messages.at(static_cast<size_t>(requirement))};
  }
  static TensorType infer(const Tensor& holds, Requirement requirement) {
    need(holds.dtype() == DType::Bool, "bools");
    need_choice(requirement, Requirement::CoveringWindows);
    return type_like(type_of(holds), DType::Bool);
  }
  static Expr lower(Lowering& loop, const Index& at, const Tensor& holds, Requirement requirement) {
    const Expr condition = loop.load(holds, at);
    const Expr code = loop.builder().value(static_cast<int>(requirement), DType::Int64);
    loop.check(condition, error_for(requirement), code, code);
    return condition;
  }
};

}  // namespace

void require(const Tensor& holds, Requirement requirement) {
  call<Require>(all(holds), requirement);
}

void register_requirement(Registry& registry) { registry.add<Require>(); }

}  // namespace taper::detail
