// Runs compiled graphs and their backward passes, without the GIL.

#include "bindings.h"
#include "taper/autograd/engine.h"
#include "taper/backends/cpu/threads.h"
#include "taper/compiler/aot/compile.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/generator.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/formats/aten/imported_graph.h"

namespace taper::python {
namespace {

using detail::Edge;
using detail::Flat;
using detail::FlatReader;
using detail::FlatValues;

/// For each dimension: a name and its least value, if the size may change.
using Marks = std::vector<std::optional<std::pair<std::string, int64_t>>>;

/// Tracing failed, so nothing has been written.
struct NotTraceable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Takes a seed from PyTorch's generator, and only if something is drawn.
class SeededDraws final : public detail::DrawSource {
 public:
  explicit SeededDraws(nb::handle generator) : generator_(generator) {}

  detail::Draw next(int64_t count) override {
    if (!seed_) {
      const nb::gil_scoped_acquire gil;
      seed_ = nb::cast<int64_t>(generator_.attr("draw_seed")());
    }
    return {*seed_, std::exchange(draws_, draws_ + count)};
  }

  void report() const {
    if (!seed_) return;
    const nb::gil_scoped_acquire gil;
    generator_.attr("note_draws")(*seed_, draws_);
  }

 private:
  nb::handle generator_;
  std::optional<int64_t> seed_;
  int64_t draws_ = 0;
};

using SavedValues = std::vector<SavedValue>;

constexpr std::string_view saver_name = "a compiled graph";

Tensor take_saved(SavedValue& value) {
  Tensor taken = value.kept->unpack(saver_name);
  value.kept->release();
  value.storage.reset();
  return taken;
}

/// Runs `action` with PyTorch's threads and generator. Returns what it saved for a backward pass.
template <class Action>
SavedValues run_for_pytorch(int threads, nb::handle generator, const Action& action) {
  SavedValues saved;
  const nb::gil_scoped_release released;
  const detail::SavedValueKeeper note = [&](const Tensor& value) -> std::function<Tensor()> {
    const detail::ScopedValue<const detail::SavedValueKeeper*> directly(
        detail::current_saved_value_keeper(), nullptr);
    saved.push_back({value.impl().storage, std::make_shared<detail::SavedTensor>(value)});
    return [kept = saved.back().kept] { return kept->unpack(saver_name); };
  };
  const detail::ScopedValue keeper(detail::current_saved_value_keeper(), &note);
  SeededDraws draws(generator);
  const detail::ScopedValue<detail::DrawSource*> source(detail::DrawSource::current(), &draws);
  set_num_threads(threads);
  action();
  draws.report();
  return saved;
}

// A flat list holds tensors and numbers, each with a constant that says which.

void add_value(FlatValues& flat, const aten::Value& value) {
  const auto* tensor = value.get_if<Tensor>();
  flat.constants.push_back(tensor != nullptr ? 1 : 0);
  if (tensor != nullptr) {
    flat.tensors.push_back(*tensor);
  } else {
    flat.scalars.push_back(value.number());
  }
  flat.parameter_ends.push_back(flat.counts());
}

aten::Values read_values(const FlatValues& flat) {
  aten::Values values;
  FlatReader reader{flat};
  for (const int64_t is_tensor : flat.constants) {
    values.push_back(is_tensor != 0 ? aten::Value{flat.tensors[reader.tensor++]}
                                    : aten::Value{Flat<Scalar>::read(reader)});
  }
  return values;
}

nb::object object_from(const aten::Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) return nb::cast(*tensor, nb::rv_policy::copy);
  const Scalar& number = value.number();
  if (number.dtype() == DType::Bool) return nb::cast(number.to_bool().value());
  if (number.dtype() == DType::Int64) return nb::cast(number.to_int().value());
  return nb::cast(number.to_float().value());
}

CompileOptions options_for(const aten::Graph& graph, const std::vector<Marks>& marks) {
  CompileOptions options{.names = graph.inputs};
  for (const Marks& of_input : marks) {
    std::vector<Dim>& dims = options.shapes.emplace_back();
    for (const auto& mark : of_input) dims.push_back(mark ? Dim(mark->first, mark->second) : Dim());
  }
  return options;
}

class CompiledGraph {
 public:
  CompiledGraph(const aten::Graph& graph, const std::vector<Marks>& marks, bool grad_enabled)
      : graph_(graph),
        programs_(options_for(graph, marks), graph.inputs.size()),
        grad_enabled_(grad_enabled) {}

  std::pair<nb::list, SavedValues> run(const nb::list& inputs, int threads, nb::handle generator) {
    FlatValues arguments;
    for (const nb::handle input : inputs) add_value(arguments, value_from(input));
    FlatValues results;
    SavedValues saved = run_for_pytorch(threads, generator, [&] { results = call(arguments); });
    nb::list outputs;
    for (const aten::Value& value : read_values(results)) outputs.append(object_from(value));
    return {std::move(outputs), std::move(saved)};
  }

  void take_as_weights(std::vector<size_t> positions) {
    programs_.take_as_weights(std::move(positions));
  }

  int64_t compile_count() const { return programs_.size(); }

 private:
  FlatValues call(const FlatValues& arguments) {
    const GradMode mode(grad_enabled_);
    bool is_unfinished_trace = false;
    try {
      return programs_.call(arguments, [&](const FlatValues& inputs) {
        is_unfinished_trace = detail::dispatch_state().has_modes();
        FlatValues results;
        for (const aten::Value& value : graph_(read_values(inputs))) add_value(results, value);
        is_unfinished_trace = false;
        return results;
      });
    } catch (const Error& error) {
      if (is_unfinished_trace) throw NotTraceable(error.what());
      throw;
    }
  }

  aten::ImportedGraph graph_;
  detail::ProgramCache programs_;
  bool grad_enabled_;
};

std::pair<std::vector<std::optional<Tensor>>, SavedValues> gradients_of(
    const std::vector<Edge>& roots, const Tensors& seeds, const std::vector<Edge>& targets,
    bool retain_graph, bool create_graph, int threads, nb::handle generator) {
  const detail::BackwardPass pass{.roots = {roots.begin(), roots.end()},
                                  .seeds = seeds,
                                  .targets = detail::Edges(targets.begin(), targets.end()),
                                  .retain_graph = retain_graph,
                                  .create_graph = create_graph};
  std::vector<std::optional<Tensor>> gradients;
  SavedValues saved = run_for_pytorch(threads, generator, [&] {
    for (const Tensor& gradient : run_backward(pass)) {
      gradients.push_back(gradient.defined() ? std::optional(gradient) : std::nullopt);
    }
  });
  return {std::move(gradients), std::move(saved)};
}

}  // namespace

void bind_programs(nb::module_& module) {
  const nb::exception<NotTraceable> error(module, "NotTraceableError", PyExc_RuntimeError);
  nb::class_<SavedValue>(module, "SavedValue")
      .def("take", take_saved)
      .def("put",
           [](SavedValue& value, const Tensor& tensor) {
             value.storage = tensor.impl().storage;
             *value.kept = detail::SavedTensor(tensor);
           })
      .def_prop_ro("memory_id",
                   [](const SavedValue& value) {
                     return reinterpret_cast<uintptr_t>(value.storage.lock().get());
                   })
      .def_prop_ro("memory_size", [](const SavedValue& value) {
        const auto storage = value.storage.lock();
        return storage != nullptr ? storage->bytes.value() : 0;
      });
  nb::class_<CompiledGraph>(module, "CompiledGraph")
      .def(nb::init<const aten::Graph&, const std::vector<Marks>&, bool>())
      .def("run", &CompiledGraph::run)
      .def("take_as_weights", &CompiledGraph::take_as_weights,
           nb::call_guard<nb::gil_scoped_release>())
      .def("compile_count", &CompiledGraph::compile_count,
           nb::call_guard<nb::gil_scoped_release>());
  module.def("gradients", gradients_of);
}

}  // namespace taper::python
