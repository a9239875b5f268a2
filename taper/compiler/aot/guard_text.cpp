#include "taper/compiler/aot/guard_text.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"
#include "taper/core/tensor/grad_mode.h"

namespace taper::detail {
namespace {

/// Empty if it was not read from a module.
std::string path_of(const Trace& trace, const Tensor& captured) {
  const auto found = trace.attribute_paths.find(key_of(captured));
  return found != trace.attribute_paths.end() ? found->second : "";
}

std::string inner_name(const Trace& trace, const Source& source) {
  return trace.inputs.tensors[source.index].inner->subclass->inner_names().at(source.position);
}

/// The override's and then the wrapper's. Empty for a plain tensor.
std::string subclass_names(const Subclass* function_override, const Subclass* wrapper) {
  std::string outer = function_override != nullptr ? function_override->name() : "";
  if (wrapper == nullptr) return outer;
  return outer.empty() ? wrapper->name() : outer + " " + wrapper->name();
}

std::string subclass_names(const Input& input) {
  return subclass_names(input.function_override.get(),
                        input.inner != nullptr ? input.inner->subclass.get() : nullptr);
}

std::string name_in_guards(const Trace& trace, const DynamicSpec& spec, const Source& source) {
  const auto owner = [&] {
    return name_in_guards(trace, spec, trace.inputs.tensors[source.index].source);
  };
  switch (source.kind) {
    case Source::Kind::Argument: return spec.tensors[source.index].name;
    case Source::Kind::GradOf: return owner() + ".grad()";
    case Source::Kind::BaseOf: return fmt::format("(base of {})", owner());
    case Source::Kind::InnerOf: return owner() + "." + inner_name(trace, source);
    case Source::Kind::Captured: break;
  }
  const std::string path = path_of(trace, source.captured);
  return path.empty() ? fmt::format("(captured {})", to_string(source.captured.handle()->type))
                      : path;
}

std::string describe_input(const Input& input, const std::string& name, bool is_written) {
  // The offset may be any.
  const TensorType type{input.type.dtype, input.type.sizes, input.type.strides};
  const std::string subclass = subclass_names(input);
  return fmt::format("{} is {}{}{}{}{}", name, subclass, subclass.empty() ? "" : " ",
                     to_string(type), input.node != nullptr ? ", requires a gradient" : "",
                     is_written ? ", overlaps no other input" : "");
}

/// Empty for the range that any size or stride has.
std::string describe_range(const Binding& binding, const Scalar& symbol) {
  const auto [lower, upper] = binding.range;
  if (upper != Range().upper) return fmt::format("{} <= {} <= {}", lower, symbol, upper);
  return lower > 0 ? fmt::format("{} >= {}", symbol, lower) : "";
}

class Explainer {
 public:
  Explainer(const Trace& trace, const DynamicSpec& spec, const FlatValues& arguments,
            const Frame& frame)
      : trace_(trace), spec_(spec), arguments_(arguments), frame_(frame) {}

  std::string cause_of(const Mismatch& mismatch) const {
    using enum Mismatch::Kind;
    const size_t index = mismatch.index;
    switch (mismatch.kind) {
      case GradMode: return fmt::format("gradients are now {}", is_grad_enabled() ? "on" : "off");
      case Constant:
        return fmt::format(
            "{} differs in a plain number, a length or an absent value, which are compiled in",
            spec_.constant_names.at(index));
      case Assumption:
        return fmt::format("it no longer holds that {}", trace_.assumptions[index].description);
      case ScalarType:
        return fmt::format("{} is {}, but was {}", spec_.scalars[index].name,
                           arguments_.scalars[index].dtype(),
                           trace_.symbols[trace_.scalar_arguments[index]].dtype());
      case AbsentInput: {
        const Watch* variable = input(index).source.variable.get();
        if (variable != nullptr && !variable->is_alive)
          return fmt::format("the variable that held {} was destroyed", name_of(index));
        return fmt::format("{} is absent, but was present", name_of(index));
      }
      case Subclass: {
        const auto or_plain = [](const std::string& names) {
          return names.empty() ? describe_subclass(nullptr) : names;
        };
        return fmt::format(
            "{} is {}, but was {}", name_of(index),
            or_plain(subclass_names(override_in(real(index)), wrapper_subclass_in(real(index)))),
            or_plain(subclass_names(input(index))));
      }
      case RaggedSize:
        return fmt::format("{} no longer shares its ragged size with another input",
                           name_of(index));
      case InputType:
        if (real(index).type.device != input(index).type.device) {
          return fmt::format("{} is on {}, but was on {}", name_of(index), real(index).type.device,
                             input(index).type.device);
        }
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
  std::string name_of(const Source& source) const { return name_in_guards(trace_, spec_, source); }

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
  const DynamicSpec& spec_;
  const FlatValues& arguments_;
  const Frame& frame_;
};

}  // namespace

std::string to_string(const Explanation& explanation) {
  const std::string origin = to_string(explanation.origin);
  return explanation.cause + (origin.empty() ? "" : fmt::format(" (assumed by {})", origin));
}

Explanation explain_mismatch(const Mismatch& mismatch, const Trace& trace, const DynamicSpec& spec,
                             const FlatValues& arguments, const Frame& frame) {
  const Explainer explainer(trace, spec, arguments, frame);
  if (mismatch.kind == Mismatch::Kind::Condition) return explainer.failed_condition();
  return {mismatch.kind, explainer.cause_of(mismatch)};
}

std::vector<GuardGroup> list_guards(const Trace& trace, const DynamicSpec& spec,
                                    bool grad_enabled) {
  const Inputs& inputs = trace.inputs;
  const auto name = [&](const Source& source) { return name_in_guards(trace, spec, source); };
  GuardGroup call{"The call",
                  {fmt::format("gradients are {}", grad_enabled ? "on" : "off"),
                   "plain numbers, lengths and absent values are as they were traced"}};
  GuardGroup sizes{"Symbolic sizes"};
  GuardGroup captured{"Captured tensors"};
  GuardGroup state{"Module and optimizer state"};

  for (size_t i = 0; i < trace.scalar_arguments.size(); ++i) {
    call.guards.push_back(fmt::format("{} is any {}", spec.scalars[i].name,
                                      trace.symbols[trace.scalar_arguments[i]].dtype()));
  }
  for (const Input& input : inputs.tensors) {
    (input.source.kind == Source::Kind::Argument ? call : captured)
        .guards.push_back(describe_input(input, name(input.source),
                                         inputs.buffers[input.buffer].must_be_apart()));
    for (const Binding& binding : input.bindings) {
      std::string range = describe_range(binding, trace.symbols[binding.symbol]);
      if (!range.empty()) sizes.guards.push_back(std::move(range));
    }
  }
  for (const auto& [source, first] : inputs.duplicates) {
    call.guards.push_back(fmt::format("{} is the same tensor as {}", name(source),
                                      name(inputs.tensors[first].source)));
  }
  for (const size_t input : inputs.without_grad)
    captured.guards.push_back(name(inputs.tensors[input].source) + ".grad() is absent");
  for (size_t i = 0; i < trace.shapes.guards().size(); ++i) {
    sizes.guards.push_back(
        to_string(Explanation{.cause = taper::to_string(trace.shapes.guards()[i]),
                              .origin = trace.shapes.guard_origins()[i]}));
  }
  // The first is about the caller's autocast mode.
  for (size_t i = 0; i < trace.assumptions.size(); ++i)
    (i == 0 ? call : state).guards.push_back(trace.assumptions[i].description);

  std::vector groups = {std::move(call), std::move(sizes), std::move(captured), std::move(state)};
  std::erase_if(groups, [](const GuardGroup& group) { return group.guards.empty(); });
  return groups;
}

std::string to_string(const std::vector<GuardGroup>& groups) {
  std::string text;
  for (const GuardGroup& group : groups) {
    text += group.heading + ":\n";
    for (const std::string& guard : group.guards) text += fmt::format("  {}\n", printable(guard));
  }
  return text;
}

std::string input_name(const Trace& trace, size_t input) {
  const Source& source = trace.inputs.tensors[input].source;
  switch (source.kind) {
    case Source::Kind::Argument: return trace.inputs.tensors[input].name;
    case Source::Kind::GradOf: return input_name(trace, source.index) + ".grad";
    case Source::Kind::BaseOf: return "base";
    case Source::Kind::InnerOf:
      return input_name(trace, source.index) + "." + inner_name(trace, source);
    case Source::Kind::Captured: break;
  }
  const std::string path = path_of(trace, source.captured);
  return path.empty() ? "captured" : path;
}

}  // namespace taper::detail
