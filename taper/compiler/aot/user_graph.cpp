#include "taper/compiler/aot/user_graph.h"

#include <list>

#include "taper/compiler/fx/abstract_eval.h"
#include "taper/compiler/fx/building.h"
#include "taper/compiler/fx/interpreter.h"
#include "taper/compiler/fx/state.h"
#include "taper/compiler/fx/symbol_values.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/tighten.h"
#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/trace/trace.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/view/copy.h"
#include "taper/runtime/type_formula.h"

namespace taper::detail {
namespace {

void check_handed_back(const Tensor& actual, const TensorType& expected, size_t position,
                       std::string_view author) {
  if (actual.defined() && actual.dtype() == expected.dtype && actual.sizes() == expected.sizes)
    return;
  fail<ValueError>("{} gave {} as output {}, which must be {}{}", author,
                   actual.defined() ? fmt::format("{}{}", actual.dtype(), actual.sizes())
                                    : "an undefined tensor",
                   position, expected.dtype, expected.sizes);
}

class BackendFunction final : public Executable {
 public:
  BackendFunction(UserGraph::Signature signature, fx::TensorFunction function)
      : signature_(std::move(signature)),
        function_(std::move(function)),
        evaluator_(signature_.symbols) {
    for (const TensorType& type : signature_.results)
      results_.push_back(runtime::TypeFormula::of(type, evaluator_));
  }

  Results run(std::span<const Tensor> inputs, std::span<const Word> symbols) const override {
    const NoGrad no_grad;
    const std::vector<TensorType> types = result_types(symbols);
    Tensors results = function_(arguments_for(inputs, symbols));
    if (results.size() != types.size()) {
      fail<ValueError>("a back end gave {} outputs for a graph that has {}", results.size(),
                       types.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      check_handed_back(results[i], types[i], i, "a back end");
      if (!is_fresh(results[i], types[i]))
        results[i] = copy_(allocate_tensor(types[i]), results[i]);
    }
    const size_t count = signature_.output_count();
    for (size_t i = count; i < results.size(); ++i)
      overwrite(inputs[signature_.written_inputs[i - count]], results[i]);
    Results outputs;
    for (size_t i = 0; i < count; ++i) outputs.push_back(shallow_alias(results[i]));
    for (const Tensor& output : outputs) output.impl().storage->version = 0;
    return outputs;
  }

 private:
  Tensors arguments_for(std::span<const Tensor> inputs, std::span<const Word> symbols) const {
    Tensors arguments;
    for (const Tensor& input : inputs) arguments.push_back(shallow_alias(input));
    for (const size_t position : signature_.symbol_inputs) {
      const DType dtype = signature_.symbols[position].dtype();
      arguments.push_back(full({}, Scalar(dtype, SymValue(symbols[position])), dtype));
    }
    return arguments;
  }

  std::vector<TensorType> result_types(std::span<const Word> symbols) const {
    const Words values = runtime::evaluate_slots(evaluator_.formulas(), symbols);
    std::vector<TensorType> types;
    for (const runtime::TypeFormula& result : results_) types.push_back(result.evaluate(values));
    return types;
  }

  /// Whether the tensor has exactly the memory of a new one, and nobody else can reach that.
  static bool is_fresh(const Tensor& tensor, const TensorType& type) {
    const TensorImpl& impl = tensor.impl();
    return tensor.handle().use_count() == 1 && impl.storage.use_count() == 1 &&
           !impl.storage->is_borrowed && impl.type.device == type.device &&
           identical(impl.type, type) &&
           (impl.storage->bytes == numel(type.sizes) * itemsize(type.dtype)).value();
  }

  /// Through a storage of its own, since counting versions is the caller's job.
  static void overwrite(const Tensor& input, const Tensor& value) {
    auto storage = std::make_shared<Storage>();
    storage->data = input.impl().storage->data;
    storage->bytes = input.impl().storage->bytes;
    storage->device = input.device();
    storage->is_borrowed = true;
    copy_(make_tensor(type_of(input), std::move(storage)), value);
  }

  UserGraph::Signature signature_;
  fx::TensorFunction function_;
  Evaluator evaluator_;
  std::vector<runtime::TypeFormula> results_;
};

/// One trace of an edited graph, compiled.
class LoweredGraph {
 public:
  LoweredGraph(const UserGraph::Signature& signature, const fx::Graph& edited,
               const ShapeEnv& shapes, const SegmentCompiler& compile) {
    Trace trace({}, shapes);
    Graph graph = record(trace, signature, edited);
    verify(graph);
    program_ = compile_segments(tighten(graph, trace.shapes), compile);
    guards_ = runtime::Expressions::of(
        signature.symbols, std::span(trace.shapes.guards()).subspan(shapes.guards().size()));
  }

  bool fits(std::span<const Word> symbols) const { return guards_.all_hold(symbols); }

  Results run(std::span<const Tensor> inputs, std::span<const Word> symbols) const {
    SmallVector<Tensor, 8> arguments(attributes_.begin(), attributes_.end());
    for (const Tensor& input : inputs) arguments.push_back(input);
    for (const size_t position : written_attributes_)
      ++attributes_[position].impl().storage->version;
    Words values(symbols.begin(), symbols.end());
    if (draw_count_) {
      const Draw first = next_draw(*draw_count_);
      values.push_back(first.seed.value());
      values.push_back(first.counter.value());
    }
    return program_.run(arguments, values);
  }

 private:
  Graph record(Trace& trace, const UserGraph::Signature& signature, const fx::Graph& edited) {
    const NoGrad no_grad;
    const Trace::Session session(trace);
    fx::Arguments arguments;
    Tensors values;
    for (const TensorType& type : signature.inputs) {
      arguments.emplace_back(proxy_for_operand(trace, {type}));
      values.push_back(trace.functionalizer.storage_of(arguments.back().tensor())->value);
    }
    for (const size_t position : signature.symbol_inputs)
      arguments.emplace_back(signature.symbols[position]);
    const fx::Arguments results = OriginKeeper(edited, trace).run(arguments);
    for (size_t i = 0; i < values.size(); ++i) {
      if (arguments[i].tensor().impl().storage->version != 0)
        fail<ValueError>("after the passes, the graph changes its input {} in place", i);
    }

    Graph graph{.symbols = signature.symbols};
    Tensors outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      check_handed_back(results[i].tensor(), signature.results[i], i, "the passes");
      outputs.push_back(trace.output_value(results[i].tensor(), signature.results[i]));
    }
    add_attributes(trace, graph);
    const size_t count = signature.output_count();
    graph.outputs.assign(outputs.begin(), outputs.begin() + static_cast<ptrdiff_t>(count));
    for (size_t i = count; i < outputs.size(); ++i)
      graph.writes.push_back(
          {attributes_.size() + signature.written_inputs[i - count], outputs[i]});
    graph.inputs.insert(graph.inputs.end(), values.begin(), values.end());
    graph.symbols.insert(graph.symbols.end(), trace.symbols.begin(), trace.symbols.end());
    if (trace.seed_symbol) draw_count_ = trace.draw_count;
    graph.nodes = trace.recording.cut(graph, trace.recording.effects());
    return graph;
  }

  /// The tensors that the passes have added become the first inputs.
  void add_attributes(const Trace& trace, Graph& graph) {
    if (trace.inputs.storages_for_retry())
      fail<ValueError>("after the passes, the graph writes to an attribute that overlaps another");
    graph.writes = trace.writes();
    for (const Graph::Write& write : graph.writes) written_attributes_.push_back(write.input);
    for (const InputBuffer& buffer : trace.inputs.buffers) {
      const TensorImpl& real = *trace.inputs.tensors[buffer.input].real.handle();
      graph.inputs.push_back(buffer.value);
      attributes_.push_back(make_tensor(real.type, real.storage));
    }
  }

  /// Hands each node's origin on to the primitives that it becomes.
  class OriginKeeper final : public fx::Interpreter {
   public:
    OriginKeeper(const fx::Graph& graph, Trace& trace) : Interpreter(graph), trace_(trace) {}

   private:
    fx::Arguments run_node(const fx::Node& node, const fx::Arguments& arguments) override {
      const ScopedValue origin(trace_.origin, std::make_shared<const fx::Origin>(node.origin()));
      return Interpreter::run_node(node, arguments);
    }

    Trace& trace_;
  };

  Tensors attributes_;
  std::vector<size_t> written_attributes_;
  std::optional<int64_t> draw_count_;
  runtime::SegmentedProgram program_;
  runtime::Expressions guards_;
};

class EditedGraph final : public Executable {
 public:
  EditedGraph(UserGraph::Signature signature, const fx::Graph& edited, const ShapeEnv& shapes,
              SegmentCompiler compile)
      : signature_(std::move(signature)),
        edited_(edited.clone()),
        shapes_(shapes),
        compile_(std::move(compile)),
        first_(signature_, edited_, shapes_, compile_) {}

  Results run(std::span<const Tensor> inputs, std::span<const Word> symbols) const override {
    return (first_.fits(symbols) ? first_ : another_for(symbols)).run(inputs, symbols);
  }

 private:
  const LoweredGraph& another_for(std::span<const Word> symbols) const {
    const std::scoped_lock lock(mutex_);
    for (const LoweredGraph& known : others_) {
      if (known.fits(symbols)) return known;
    }
    ShapeEnv shapes(shapes_);
    for (size_t i = 0; i < symbols.size(); ++i) {
      const Scalar& symbol = signature_.symbols[i];
      shapes.set_value(symbol, {symbol.dtype(), SymValue(symbols[i])});
    }
    return others_.emplace_back(signature_, edited_, shapes, compile_);
  }

  UserGraph::Signature signature_;
  fx::Graph edited_;
  ShapeEnv shapes_;
  SegmentCompiler compile_;
  LoweredGraph first_;
  mutable Mutex mutex_;
  mutable std::list<LoweredGraph> others_;
};

}  // namespace

UserGraph::UserGraph(const Graph& segment) : segment_(segment), signature_{segment.symbols} {
  const std::vector<Scalar> read = free_symbols(segment);
  SymbolSet missing(read.begin(), read.end());
  for (const Tensor& input : segment.inputs) {
    for (const SymInt& size : signature_.inputs.emplace_back(type_of(input)).sizes) {
      if (const std::optional<Scalar> symbol = symbol_given_by(size)) missing.erase(*symbol);
    }
  }
  for (size_t i = 0; i < segment.symbols.size(); ++i) {
    if (missing.erase(segment.symbols[i]) != 0) signature_.symbol_inputs.push_back(i);
  }
  for (const Tensor& output : segment.outputs) {
    const TensorType& type = type_of(output);
    signature_.results.push_back(without_offset(type));
  }
  for (const Graph::Write& write : segment.writes) {
    signature_.results.push_back(on_device(schedule::dense_like(signature_.inputs[write.input]),
                                           signature_.inputs[write.input].device));
    signature_.written_inputs.push_back(write.input);
  }
}

fx::Graph UserGraph::graph() const {
  Graph pure = segment_;
  pure.symbols.clear();  // A graph declares those that it reads.
  for (const Graph::Write& write : std::exchange(pure.writes, {}))
    pure.outputs.push_back(write.value);
  pure.labels.resize(pure.inputs.size(), {"input"});
  for (const size_t position : signature_.symbol_inputs) {
    const Scalar& symbol = signature_.symbols[position];
    pure.inputs.push_back(make_fake({}));
    pure.labels.push_back(symbol_input_label(taper::to_string(symbol), symbol));
  }
  return graph_from(pure);
}

void UserGraph::check(const fx::Graph& edited, const std::string& author) const {
  try {
    edited.verify();
  } catch (const Error& error) {
    fail<ValueError>("{} returned a malformed graph: {}", author, error.what());
  }
  const size_t inputs = signature_.inputs.size() + signature_.symbol_inputs.size();
  if (edited.inputs().size() != inputs || edited.outputs().size() != signature_.results.size()) {
    fail<ValueError>("{} returned a graph with {} inputs and {} outputs for one with {} and {}",
                     author, edited.inputs().size(), edited.outputs().size(), inputs,
                     signature_.results.size());
  }
}

std::unique_ptr<Executable> UserGraph::running(fx::TensorFunction function) const {
  if (!function) fail<ValueError>("a back end returned an empty function");
  return std::make_unique<BackendFunction>(signature_, std::move(function));
}

std::unique_ptr<Executable> UserGraph::lowering(const fx::Graph& edited, const ShapeEnv& shapes,
                                                SegmentCompiler compile) const {
  return std::make_unique<EditedGraph>(signature_, edited, shapes, std::move(compile));
}

}  // namespace taper::detail
