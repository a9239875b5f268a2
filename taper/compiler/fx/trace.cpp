#include "taper/compiler/fx/trace.h"

#include "taper/compiler/fx/calls.h"
#include "taper/compiler/fx/state.h"
#include "taper/compiler/fx/tracer.h"
#include "taper/compiler/graph/control.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/overlap.h"
#include "taper/ops/view/copy.h"

namespace taper {
namespace detail {
namespace {

/// One attempt to trace a function into a graph with labels.
class GraphMaker {
 public:
  GraphMaker(Trace& trace, const fx::TraceOptions& options)
      : trace_(trace), options_(options), tracer_(trace, options) {}

  Graph make(const fx::TensorFunction& function, const std::vector<ValueSpec>& examples) {
    for (const ValueSpec& example : examples) add_argument(example);
    const Tensors results = function(arguments_);
    for (const Tensor& result : results) {
      if (!result.defined())
        fail<ValueError>("result {} of the traced function is undefined", graph_.outputs.size());
      trace_.possible_aliases.expose(result);
      graph_.outputs.push_back(tracer_.value_of(result));
    }
    for (size_t i = 0; i < arguments_.size(); ++i) {
      trace_.possible_aliases.expose(arguments_[i]);
      finish_input(i, arguments_[i], type_of(graph_.inputs[i]));
    }
    for (const InputBuffer& buffer : trace_.inputs.buffers) add_captured(buffer);
    separate_outputs(results);
    tracer_.finish(graph_);

    graph_.symbols = trace_.symbols;
    graph_.nodes = trace_.recording.cut(graph_, trace_.recording.effects());
    add_guards();
    drop_unused_attributes(graph_);
    return std::move(graph_);
  }

 private:
  /// Unlike `compile`'s, each argument stands alone: a graph has no guards on their aliasing.
  void add_argument(const ValueSpec& example) {
    const size_t position = arguments_.size();
    const std::string name = position < options_.names.size() ? options_.names[position] : "input";
    TensorType type{example.type.dtype, example.type.sizes, example.type.strides};
    if (position < options_.shapes.size()) type = marked(type, options_.shapes[position], name);
    const Tensor value = make_fake(type);
    const Tensor proxy = trace_.functionalizer.wrap(value, type, span(type) * itemsize(type.dtype));
    trace_.functionalizer.storage_of(proxy)->is_partial = true;
    if (example.requires_grad) proxy.requires_grad_();
    arguments_.push_back(proxy);
    graph_.inputs.push_back(value);
    graph_.labels.push_back({name});
  }

  TensorType marked(const TensorType& type, const std::vector<Dim>& dims, const std::string& name) {
    if (std::ranges::none_of(dims, &Dim::is_marked)) return type;
    if (dims.size() > type.sizes.size())
      fail<ShapeError>("{} has sizes {}, but {} marked ones", name, type.sizes, dims.size());
    Shape sizes = type.sizes;
    for (size_t d = 0; d < dims.size(); ++d) {
      const Dim& dim = dims[d];
      if (!dim.is_marked()) continue;
      const SymInt value = (sizes[d] - dim.shift()) / dim.scale();
      const auto [known, is_new] = dims_.try_emplace(dim.name(), SymInt(), value);
      auto& [symbol, first_value] = known->second;
      if ((first_value * dim.scale()) + dim.shift() != sizes[d] || value < dim.min() ||
          value > dim.max()) {
        fail<ShapeError>("dimension {} of {} is {}, which does not fit {}", d, name, sizes[d], dim);
      }
      if (is_new) {
        const ScalarDynamism spec{dim.name(), Dim(dim.name(), dim.min(), dim.max())};
        symbol = trace_.argument_symbols.scalar(value, spec).to_int();
      }
      sizes[d] = (symbol * dim.scale()) + dim.shift();
    }
    return is_contiguous(type) ? contiguous_type(type.dtype, sizes)
                               : dense_type(type.dtype, sizes, memory_order(type));
  }

  void add_captured(const InputBuffer& buffer) {
    const Input& input = trace_.inputs.tensors[buffer.input];
    const auto path = trace_.attribute_paths.find(key_of(input.real));
    graph_.inputs.push_back(buffer.value);
    graph_.labels.push_back(attribute_label(
        path != trace_.attribute_paths.end() ? path->second : "constant", input.real));
    if (buffer.is_whole_storage())
      refuse(graph_.inputs.size() - 1, "writes to an alias, or reaches beyond the elements, of");
    finish_input(graph_.inputs.size() - 1, input.proxy, input.type);
  }

  void finish_input(size_t position, const Tensor& proxy, const TensorType& type) {
    const FunctionalStorage& contents = *trace_.functionalizer.storage_of(proxy);
    const AutogradState* autograd = find_state(proxy);
    if (contents.lacked_elements) refuse(position, "reaches beyond the elements of");
    if (!identical(type_of(proxy), type)) refuse(position, "changes the sizes or strides of");
    if (autograd != nullptr && autograd->grad_changes != 0)
      refuse(position, "calls backward() or set_grad(), rather than grad(), on");
    if (contents.writes != 0) graph_.writes.push_back({position, contents.value});
    owners_.emplace(key_of(graph_.inputs[position]), proxy.impl().storage.get());
  }

  [[noreturn]] void refuse(size_t position, std::string_view action) const {
    fail<TraceError>("the traced function {} %{}. A graph cannot do that, though compile() can.",
                     action, graph_.labels[position].name);
  }

  /// Tracing merges equal values, but results that had storages of their own must keep them.
  void separate_outputs(const Tensors& results) {
    const Recording& recording = trace_.recording;
    for (size_t i = 0; i < results.size(); ++i) {
      Tensor root = graph_.outputs[i];
      for (auto position = recording.producer(root);
           position && recording[*position].op->form == Form::View;
           position = recording.producer(root)) {
        root = recording[*position].arguments[0].tensor();
      }
      const Storage* storage = results[i].impl().storage.get();
      if (owners_.emplace(key_of(root), storage).first->second == storage) continue;
      const Tensor& output = graph_.outputs[i];
      const std::array<Argument, 3> arguments = {
          output, output.dtype(), type_like(type_of(output), output.dtype()).strides};
      graph_.outputs[i] = trace_.append(make_node(convert_operator(), arguments)).results[0];
    }
  }

  void add_guards() {
    std::vector<Node> checks;
    const ShapeEnv& shapes = trace_.shapes;
    for (const SymBool& guard : shapes.guards()) {
      checks.push_back(make_check(guard, Fault::Shape, "an assumption of the trace"));
      checks.back().location = shapes.guard_origins()[checks.size() - 1].location;
    }
    graph_.nodes.insert(graph_.nodes.begin(), checks.begin(), checks.end());
  }

  Trace& trace_;
  const fx::TraceOptions& options_;
  Tracer tracer_;
  Graph graph_;
  Tensors arguments_;
  /// For each name of a Dim, its symbol and its value.
  std::map<std::string, std::pair<SymInt, SymInt>> dims_;
  /// The storage of the first input or result whose value lies in each value's memory.
  ValueMap<const Storage*> owners_;
};

}  // namespace

fx::Graph trace_tensor_function(const fx::TensorFunction& function, const Tensors& examples,
                                const fx::TraceOptions& options) {
  if (std::max(options.shapes.size(), options.names.size()) > examples.size()) {
    fail<ValueError>("the options have {} shapes and {} names, but there are {} examples",
                     options.shapes.size(), options.names.size(), examples.size());
  }
  std::vector<ValueSpec> specs;
  for (const Tensor& example : examples)
    specs.push_back({type_of(example), example.requires_grad()});
  Graph graph;
  trace_until_settled(
      [&](Trace& trace) { graph = GraphMaker(trace, options).make(function, specs); });
  return graph_from(graph);
}

void fail_example_count(size_t count) {
  fail<ValueError>("the traced function does not take {} tensors", count);
}

}  // namespace detail

Tensor fx::fake(const Shape& sizes, DType dtype) {
  const Type type(dtype, sizes);
  return detail::make_fake({dtype, sizes, type.strides()});
}

Tensor fx::fake_like(const Tensor& tensor) {
  return detail::make_fake(without_offset(detail::type_of(tensor)));
}

fx::Function fx::wrap(const std::string& name, Function function) {
  return [name, callee = Argument(std::move(function))](const Arguments& arguments) {
    detail::Tracer* tracer = detail::Tracer::current();
    if (tracer == nullptr) return callee.function()(arguments);
    return detail::as_arguments(tracer->record_call(name, callee, arguments));
  };
}

}  // namespace taper
