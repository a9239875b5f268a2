#include "taper/compiler/aot/guard_text.h"

#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"
#include "taper/runtime/explanation.h"

namespace taper::detail {
namespace {

std::string inner_name(const Trace& trace, const Source& source) {
  return trace.inputs.tensors[source.index].inner->subclass->inner_names().at(source.position);
}

std::string describe_input(const Input& input, const std::string& name, bool is_written) {
  // The offset may be any.
  const TensorType type{input.type.dtype, input.type.sizes, input.type.strides};
  const std::string subclass =
      runtime::subclass_names(input.function_override.get(),
                              input.inner != nullptr ? input.inner->subclass.get() : nullptr);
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

}  // namespace

std::string module_path_of(const Trace& trace, const Tensor& captured) {
  const auto found = trace.attribute_paths.find(key_of(captured));
  return found != trace.attribute_paths.end() ? found->second : "";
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
  const std::string path = module_path_of(trace, source.captured);
  return path.empty() ? fmt::format("(captured {})", to_string(source.captured.handle()->type))
                      : path;
}

std::vector<GuardGroup> list_guards(const Trace& trace, const DynamicSpec& spec,
                                    const runtime::Guards& guards) {
  const Inputs& inputs = trace.inputs;
  const auto name = [&](const Source& source) { return name_in_guards(trace, spec, source); };
  GuardGroup call{"The call",
                  {fmt::format("gradients are {}", guards.grad_enabled ? "on" : "off"),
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
  for (const auto& [slot, condition, origin] : guards.conditions)
    sizes.guards.push_back(
        to_string(runtime::Explanation{.cause = condition.text, .origin = origin}));
  call.guards.push_back(describe_thread_state(guards));
  for (const Assumption& assumption : trace.assumptions)
    state.guards.push_back(assumption.description);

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
  const std::string path = module_path_of(trace, source.captured);
  return path.empty() ? "captured" : path;
}

}  // namespace taper::detail
