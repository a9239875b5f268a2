#include "taper/compile/explain.h"

#include <algorithm>

#include "taper/base/fail.h"
#include "taper/tensor/grad_mode.h"

namespace taper::detail {
namespace {

class Explainer {
 public:
  Explainer(const Trace& trace, const Freedom& freedom, const FlatValues& arguments,
            const Frame& frame)
      : trace_(trace), freedom_(freedom), arguments_(arguments), frame_(frame) {}

  std::string cause_of(const Mismatch& mismatch) const {
    using enum Mismatch::Kind;
    const size_t index = mismatch.index;
    switch (mismatch.kind) {
      case GradMode: return fmt::format("gradients are now {}", is_grad_enabled() ? "on" : "off");
      case Constant:
        return fmt::format(
            "{} differs in a plain number, a length or an absent value, which are compiled in",
            freedom_.constant_names.at(index));
      case Assumption:
        return fmt::format("it no longer holds that {}", trace_.assumptions[index].description);
      case ScalarType:
        return fmt::format("{} is {}, but was {}", freedom_.scalars[index].name,
                           arguments_.scalars[index].dtype(),
                           trace_.symbols[trace_.scalar_arguments[index]].dtype());
      case AbsentInput: return fmt::format("{} is absent, but was present", name_of(index));
      case InputType:
        return fmt::format("{} is {}{}, but was {}{}", name_of(index), real(index).type.dtype,
                           real(index).type.sizes, input(index).type.dtype,
                           input(index).type.sizes);
      case ConstantField:
      case Range:
      case ComputedField: return cause_in_layout(mismatch);
      case History:
        return fmt::format("{} differs in requires_grad(), is_leaf() or its hooks", name_of(index));
      case View: return fmt::format("{} is a view of other memory than it was", name_of(index));
      case Duplicate: {
        const auto& [source, first] = trace_.inputs.duplicates[index];
        return fmt::format("{} is no longer the same tensor as {}", name_of(source),
                           name_of(first));
      }
      case PresentGrad: return fmt::format("{}.grad() is present, but was absent", name_of(index));
      case HiddenBase:
        return fmt::format("{} is a view whose base's history is affected", name_of(index));
      case Overlap: return "tensors that the function changes now overlap others";
      case Condition: break;
    }
    broken_invariant("conditions are explained with their origins");
  }

  Explanation failed_condition() const {
    const std::vector<SymBool>& guards = trace_.shapes.guards();
    const auto failed =
        std::ranges::find_if_not(guards, [&](const SymBool& g) { return holds(g); });
    if (failed == guards.end()) return {Mismatch::Kind::Condition, "a size overflows"};
    return {Mismatch::Kind::Condition, fmt::format("{} is false{}", *failed, values_in(*failed)),
            trace_.shapes.guard_origins()[failed - guards.begin()]};
  }

 private:
  const Input& input(size_t index) const { return trace_.inputs.tensors[index]; }
  const TensorImpl& real(size_t index) const { return *frame_.tensors[index].handle(); }

  std::string name_of(size_t index) const { return name_of(input(index).source); }
  std::string name_of(const Source& source) const {
    switch (source.kind) {
      case Source::Kind::Argument: return freedom_.tensors[source.index].name;
      case Source::Kind::GradOf: return name_of(source.index) + ".grad()";
      case Source::Kind::BaseOf: return fmt::format("(base of {})", name_of(source.index));
      case Source::Kind::Captured: break;
    }
    return fmt::format("(captured {})", to_string(source.captured.handle()->type));
  }

  std::string cause_in_layout(const Mismatch& mismatch) const {
    const auto& [kind, index, field] = mismatch;
    const SymInt& expected = field.of(input(index).type, input(index).storage_bytes);
    const std::string fact =
        fmt::format("{} is {}", field.name_in(name_of(index)), field.of(real(index)));
    if (kind == Mismatch::Kind::Range)
      return fmt::format("{}, but was at least {}", fact, range_of(expected).lower);
    return fmt::format("{}, but was {}{}", fact, expected, values_in(expected));
  }

  Scalar value_of(const Scalar& symbol) const {
    const auto found = std::ranges::find_if(
        trace_.symbols, [&](const Scalar& other) { return identical(symbol, other); });
    return {symbol.dtype(), SymValue(frame_.slots[found - trace_.symbols.begin()])};
  }

  /// As in " for n = 3, m = 4".
  std::string values_in(const Scalar& expression) const {
    std::string text;
    for (const Scalar& symbol : symbols_of(expression))
      text += fmt::format("{}{} = {}", text.empty() ? " for " : ", ", symbol, value_of(symbol));
    return text;
  }

  bool holds(const SymBool& guard) const {
    try {
      return always(
          substitute(guard, [&](const Scalar& symbol) { return value_of(symbol); }).to_bool());
    } catch (const ValueError&) {
      return false;
    }
  }

  const Trace& trace_;
  const Freedom& freedom_;
  const FlatValues& arguments_;
  const Frame& frame_;
};

}  // namespace

std::string to_string(const Explanation& explanation) {
  const std::string origin = to_string(explanation.origin);
  return explanation.cause + (origin.empty() ? "" : fmt::format(" (assumed by {})", origin));
}

Explanation explain(const Mismatch& mismatch, const Trace& trace, const Freedom& freedom,
                    const FlatValues& arguments, const Frame& frame) {
  const Explainer explainer(trace, freedom, arguments, frame);
  if (mismatch.kind == Mismatch::Kind::Condition) return explainer.failed_condition();
  return {mismatch.kind, explainer.cause_of(mismatch)};
}

}  // namespace taper::detail
