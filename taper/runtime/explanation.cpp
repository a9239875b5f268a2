#include "taper/runtime/explanation.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/op.h"

namespace taper::detail::runtime {
namespace {

/// Like `Formulas::run`, but what overflows or divides by zero has no value, and the rest goes on.
std::vector<std::optional<Word>> defined_slots(const Formulas& formulas,
                                               std::span<const Word> symbols) {
  std::vector<std::optional<Word>> slots(symbols.begin(), symbols.end());
  slots.resize(formulas.slot_count);
  for (const auto& [slot, value] : formulas.constants) slots[slot] = value;
  for (const auto& [op, result, left, right] : formulas.instructions) {
    slots[result] =
        slots[left] && slots[right] ? sym::apply(op, *slots[left], *slots[right]) : std::nullopt;
  }
  return slots;
}

/// For a value outside the range, as in "at least 2".
std::string nearest_bound(int64_t value, const Binding& binding) {
  const auto field_at = [&](int64_t symbol) { return (binding.scale * symbol) + binding.shift; };
  const int64_t least = field_at(binding.range.lower);
  return value < least ? fmt::format("at least {}", least)
                       : fmt::format("at most {}", field_at(binding.range.upper));
}

struct Explainer {
  std::string cause_of(const Mismatch& mismatch) const {
    using enum Mismatch::Kind;
    const size_t index = mismatch.index;
    switch (mismatch.kind) {
      case GradMode: return fmt::format("gradients are now {}", guards.grad_enabled ? "off" : "on");
      case Constant:
        return fmt::format(
            "{} differs in a plain number, a length or an absent value, which are compiled in",
            guards.constant_names.at(index));
      case ThreadState: return "it no longer holds that " + describe_thread_state(guards);
      case Assumption:
        return "it no longer holds that " + environment.assumptions[index].description;
      case ScalarType:
        return fmt::format("{} is {}, but was {}", guards.scalars[index].name,
                           arguments.scalars[index].dtype(), guards.scalars[index].dtype);
      case ScalarRange: {
        const ScalarGuard& guard = guards.scalars[index];
        const Word value = frame.slots[guard.symbol];
        return fmt::format("{} is {}, but was {}", guard.name, value,
                           nearest_bound(value, {.range = guard.range}));
      }
      case AbsentInput: {
        const InputSource& source = guards.inputs[index].source;
        if (source.kind == SourceKind::Captured && environment.captured[source.index].is_gone())
          return fmt::format("the variable that held {} was destroyed", name_of(index));
        return fmt::format("{} is absent, but was present", name_of(index));
      }
      case Subclass: return cause_in_subclass(index);
      case RaggedSize:
        return fmt::format("{} no longer shares its ragged size with another input",
                           name_of(index));
      case InputType: return cause_in_type(index);
      case ConstantField:
      case Range:
      case ComputedField:
        return fmt::format("{} is {}, but was {}", mismatch.field.name_in(name_of(index)),
                           mismatch.field.of(real(index)), expected_field(mismatch));
      case History:
        return fmt::format("{} differs in requires_grad(), is_leaf() or its hooks", name_of(index));
      case View: return fmt::format("{} is a view of other memory than it was", name_of(index));
      case Duplicate: {
        const auto& [source, first] = guards.duplicates[index];
        return fmt::format("{} is no longer the same tensor as {}", source.name, name_of(first));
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
    const std::vector<std::optional<Word>> slots = defined_slots(guards.formulas, frame.slots);
    for (const auto& [slot, condition, origin] : guards.conditions) {
      if (slots[slot].value_or(0) != 0) continue;
      return {Mismatch::Kind::Condition,
              fmt::format("{} is false{}", condition.text, values_in(condition)), origin};
    }
    return {Mismatch::Kind::Condition, "a size overflows"};
  }

  const TensorImpl& real(size_t index) const { return *frame.tensors[index].handle(); }
  const std::string& name_of(size_t index) const { return guards.inputs[index].source.name; }

  std::string cause_in_subclass(size_t index) const {
    const auto describe = [](const Subclass* function_override, const Subclass* wrapper) {
      const std::string names = subclass_names(function_override, wrapper);
      return names.empty() ? describe_subclass(nullptr) : names;
    };
    const InputGuard& guard = guards.inputs[index];
    return fmt::format("{} is {}, but was {}", name_of(index),
                       describe(override_in(real(index)), wrapper_subclass_in(real(index))),
                       describe(environment.override_at(guard.function_override),
                                environment.wrapper_at(guard.wrapper)));
  }

  std::string cause_in_type(size_t index) const {
    const InputGuard& guard = guards.inputs[index];
    const TensorType& type = real(index).type;
    if (type.device != guard.device)
      return fmt::format("{} is on {}, but was on {}", name_of(index), type.device, guard.device);
    if (type.is_conjugate != guard.is_conjugate) {
      return fmt::format("{} is {} a conjugate view", name_of(index),
                         type.is_conjugate ? "now" : "no longer");
    }
    return fmt::format("{} is {}{}, but was {}{}", name_of(index), type.dtype,
                       taper::to_string(type.sizes), guard.dtype, guard.sizes);
  }

  std::string expected_field(const Mismatch& mismatch) const {
    const auto& [kind, index, field] = mismatch;
    const InputGuard& guard = guards.inputs[index];
    if (kind == Mismatch::Kind::Range) {
      return nearest_bound(field.of(real(index)),
                           *std::ranges::find(guard.bindings, field, &Binding::field));
    }
    if (kind == Mismatch::Kind::ConstantField) {
      return std::to_string(
          std::ranges::find(guard.constants, field, &std::pair<LayoutField, int64_t>::first)
              ->second);
    }
    const ExpressionText& expected =
        std::ranges::find(guard.computed, field, &InputGuard::ComputedField::field)->expected;
    return expected.text + values_in(expected);
  }

  /// As in " for n = 3, m = 4".
  std::string values_in(const ExpressionText& expression) const {
    return expression.symbols.empty() ? "" : " for " + expression.values(frame.slots, " = ", ", ");
  }

  const Guards& guards;
  const Environment& environment;
  const FlatValues& arguments;
  /// As the failed check left it.
  const CallFrame& frame;
};

}  // namespace

std::string to_string(const Explanation& explanation) {
  const std::string origin = detail::to_string(explanation.origin);
  return explanation.cause + (origin.empty() ? "" : fmt::format(" (assumed by {})", origin));
}

std::optional<Explanation> explain_miss(const Guards& guards, const Environment& environment,
                                        const FlatValues& arguments) {
  CallFrame frame;
  const std::optional<Mismatch> mismatch = guards.check(environment, arguments, frame);
  if (!mismatch) return std::nullopt;
  const Explainer explainer{guards, environment, arguments, frame};
  if (mismatch->kind == Mismatch::Kind::Condition) return explainer.failed_condition();
  return Explanation{mismatch->kind, explainer.cause_of(*mismatch)};
}

std::string describe_thread_state(const Guards& guards) {
  const Device device = guards.default_device;
  return fmt::format(
      "autocast is {}{}", guards.autocast ? taper::to_string(*guards.autocast) : "off",
      device != Device::Cpu ? fmt::format(", and the default device {}", device) : "");
}

std::string subclass_names(const Subclass* function_override, const Subclass* wrapper) {
  std::string outer = function_override != nullptr ? function_override->name() : "";
  if (wrapper == nullptr) return outer;
  return outer.empty() ? wrapper->name() : outer + " " + wrapper->name();
}

}  // namespace taper::detail::runtime
