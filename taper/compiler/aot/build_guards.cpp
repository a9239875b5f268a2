#include "taper/compiler/aot/build_guards.h"

#include <algorithm>

#include "taper/compiler/aot/guard_text.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/autocast.h"

namespace taper::detail {
namespace {

class GuardBuilder {
 public:
  GuardBuilder(const Trace& trace, const DynamicSpec& spec, runtime::Environment& environment)
      : trace_(trace), spec_(spec), environment_(environment), evaluator_(trace.symbols) {}

  runtime::Guards run(const FlatValues& arguments, bool inputs_must_differ) {
    runtime::Guards guards{.grad_enabled = is_grad_enabled(),
                           .autocast = autocast_dtype(),
                           .default_device = default_device(),
                           .constants = arguments.constants,
                           .constant_names = spec_.constant_names,
                           .inputs_must_differ = inputs_must_differ};
    environment_.assumptions = trace_.assumptions;
    for (size_t i = 0; i < trace_.scalar_arguments.size(); ++i)
      guards.scalars.push_back(scalar_guard(i));
    for (const Input& input : trace_.inputs.tensors) guards.inputs.push_back(input_guard(input));
    for (size_t i = 0; i < trace_.shapes.guards().size(); ++i) {
      const SymBool& condition = trace_.shapes.guards()[i];
      guards.conditions.push_back({evaluator_.add(condition),
                                   runtime::ExpressionText::of(condition, evaluator_),
                                   trace_.shapes.guard_origins()[i]});
    }
    guards.formulas = evaluator_.formulas();
    guards.needs_formulas =
        !guards.conditions.empty() ||
        std::ranges::any_of(guards.inputs, [](const auto& one) { return !one.computed.empty(); });
    add_aliasing(guards);
    return guards;
  }

 private:
  runtime::ScalarGuard scalar_guard(size_t index) const {
    const size_t position = trace_.scalar_arguments[index];
    const Scalar& symbol = trace_.symbols[position];
    return {spec_.scalars[index].name, symbol.dtype(), position,
            symbol.dtype() == DType::Int64 ? range_of(symbol.to_int()) : Range()};
  }

  runtime::InputSource source_of(const Source& source) {
    runtime::InputSource result{source.kind, source.index, source.position,
                                name_in_guards(trace_, spec_, source)};
    if (source.kind == SourceKind::Captured) {
      result.index = environment_.captured.size();
      environment_.captured.push_back(
          {source.captured, source.variable, module_path_of(trace_, source.captured)});
    }
    return result;
  }

  runtime::InputGuard input_guard(const Input& input) {
    runtime::InputGuard guard{
        .source = source_of(input.source),
        .dtype = input.type.dtype,
        .device = input.type.device,
        .is_conjugate = input.type.is_conjugate,
        .rank = input.type.sizes.size(),
        .sizes = taper::to_string(input.type.sizes),
        .bindings = input.bindings,
        .function_override = environment_.add_override(input.function_override),
        .inner_count = input.inner_inputs.size(),
        .requires_grad = input.node != nullptr,
        .is_leaf = input.is_leaf,
        .view_origin = input.view_origin};
    if (input.inner != nullptr) guard.wrapper = environment_.add_wrapper(input.inner->subclass);
    if (input.node != nullptr && input.node->was_target) guard.hooks = input.hooks;
    const InputBuffer& buffer = trace_.inputs.buffers[input.buffer];
    if (buffer.is_whole_storage()) guard.first_in_storage = buffer.input;
    add_layout(input, guard);
    return guard;
  }

  void add_layout(const Input& input, runtime::InputGuard& guard) {
    using enum LayoutField::Kind;
    const bool has_fixed_sizes = std::ranges::all_of(input.type.sizes, &SymInt::is_constant);
    const auto add = [&](LayoutField field) {
      const SymInt& value = field.of(input.type, input.storage_bytes);
      const bool binds_itself = std::ranges::any_of(input.bindings, [&](const Binding& binding) {
        return binding.field == field && identical(trace_.symbols[binding.symbol], value);
      });
      if (value.is_constant() && (has_fixed_sizes || field.kind != Stride)) {
        guard.constants.emplace_back(field, value.value());
      } else if (!binds_itself) {
        const SymInt expected = at_nominal_length(value);
        guard.computed.push_back(
            {field, evaluator_.add(expected), runtime::ExpressionText::of(expected, evaluator_)});
      }
    };
    for (const LayoutField::Kind kind : {Size, Stride}) {
      for (size_t d = 0; d < input.type.sizes.size(); ++d) add({kind, d});
    }
    add({Offset});
    add({StorageBytes});
  }

  void add_aliasing(runtime::Guards& guards) {
    const Inputs& inputs = trace_.inputs;
    for (const auto& [source, input] : inputs.duplicates)
      guards.duplicates.emplace_back(source_of(source), input);
    guards.equally_ragged = inputs.equally_ragged;
    guards.without_grad = inputs.without_grad;
    guards.hidden_bases = inputs.hidden_bases();
    if (std::ranges::any_of(inputs.buffers, &InputBuffer::must_be_apart)) {
      for (const InputBuffer& buffer : inputs.buffers) guards.memories.push_back(buffer.memory());
    }
    // Hidden bases matter only beside a change of an input's elements, layout or history.
    guards.depends_on_aliasing =
        !guards.duplicates.empty() || !guards.equally_ragged.empty() ||
        !guards.without_grad.empty() || guards.inputs_must_differ || !guards.memories.empty() ||
        std::ranges::any_of(inputs.buffers, &InputBuffer::has_new_version) ||
        std::ranges::any_of(inputs.tensors, &Input::has_new_history);
  }

  const Trace& trace_;
  const DynamicSpec& spec_;
  runtime::Environment& environment_;
  Evaluator evaluator_;
};

}  // namespace

runtime::Guards build_guards(const Trace& trace, const DynamicSpec& spec,
                             const FlatValues& arguments, bool inputs_must_differ,
                             runtime::Environment& environment) {
  return GuardBuilder(trace, spec, environment).run(arguments, inputs_must_differ);
}

}  // namespace taper::detail
