#include "taper/compiler/aot/pipeline.h"

#include <algorithm>

#include "taper/compiler/aot/emit.h"
#include "taper/compiler/aot/fold.h"
#include "taper/compiler/aot/journal.h"
#include "taper/compiler/aot/user_graph.h"
#include "taper/compiler/fx/state.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/schedule/rows/sparse.h"
#include "taper/compiler/trace/inputs.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/log.h"
#include "taper/core/tensor/real_mode.h"

namespace taper::detail {

void Journal::lap(std::string_view stage) {
  const double start = std::exchange(lap_start, seconds_now());
  if (stage.empty()) return;
  auto known = std::ranges::find_if(stage_seconds, [&](auto& one) { return one.first == stage; });
  if (known == stage_seconds.end()) known = stage_seconds.emplace(known, stage, 0);
  known->second += lap_start - start;
}

Pipeline::Pipeline(const CompileOptions& options, fx::Compiler backward_backend)
    : label(options.label),
      passes_(options.passes),
      backend_(options.backend),
      backward_backend_(std::move(backward_backend)),
      stop_after_(options.stop_after),
      freezes_(options.freeze) {
  if (!backward_backend_) backward_backend_ = backend_;
  for (size_t i = 0; i < passes_.size(); ++i) {
    if (!passes_[i]) fail<ValueError>("passes[{}] of the options is an empty function", i);
  }
}

std::string Pipeline::subject() const { return label.empty() ? "a compiled function" : label; }

bool Pipeline::is_watched() const { return journal != nullptr || is_logged(LogTopic::Graphs); }

bool Pipeline::freezes(const Source& source) const {
  if (source.kind == Source::Kind::Captured) return freezes_;
  return source.kind == Source::Kind::Argument &&
         std::ranges::find(weight_arguments_, source.index) != weight_arguments_.end();
}

void Pipeline::lap(std::string_view stage) const {
  if (journal != nullptr) journal->lap(stage);
}

void Pipeline::show(const std::string& title, const Graph& graph) const {
  if (!is_watched()) return;
  Graph shown = graph;
  const std::vector<Scalar> read = free_symbols(graph);
  const SymbolSet needed(read.begin(), read.end());
  std::erase_if(shown.symbols, [&](const Scalar& symbol) { return !needed.contains(symbol); });
  std::string text = to_string(shown, WithOrigins::Yes);
  if (is_logged(LogTopic::Graphs)) write_log(LogTopic::Graphs, subject() + ": " + title, text);
  if (journal != nullptr) journal->graphs.push_back({title, graph.nodes.size(), std::move(text)});
  lap({});
}

runtime::SegmentedProgram Pipeline::compile(const Graph& graph, const ShapeEnv& shapes,
                                            Direction direction, const ValueSet& weights) const {
  // A backward pass compiles inside its trace, which must not see what the user's passes compute.
  const RealMode real;

  const std::string title = direction == Direction::Forward ? "forward" : "backward";
  show(title, graph);
  const bool is_cut = std::ranges::any_of(graph.nodes, is_control);
  int count = 0;
  return compile_segments(graph, [&](const Graph& segment) {
    return compile_segment(segment, shapes, direction, weights,
                           is_cut ? fmt::format("{}, segment {}", title, ++count) : title);
  });
}

std::unique_ptr<Executable> Pipeline::compile_segment(const Graph& segment, const ShapeEnv& shapes,
                                                      Direction direction, const ValueSet& weights,
                                                      const std::string& title) const {
  const fx::Compiler& backend = direction == Direction::Forward ? backend_ : backward_backend_;
  const bool stops_early = stop_after_ < CompileStage::Fusion;
  if (!stops_early && passes_.empty() && !backend) return make_kernels(segment, weights, title);

  const UserGraph user(segment);
  fx::Graph graph = user.graph();
  if (stops_early) return user.running(graph);
  for (size_t i = 0; i < passes_.size(); ++i) {
    graph = passes_[i](graph);
    user.check(graph, fmt::format("passes[{}]", i));
    lap("Passes");
    show(fmt::format("{} after passes[{}]", title, i), *ir_of(graph));
  }
  if (!backend) {
    return user.lowering(graph, shapes, [pipeline = *this, title](const Graph& lowered) {
      pipeline.lap("Passes");
      return pipeline.make_kernels(lowered, {}, title);
    });
  }
  std::unique_ptr<Executable> executable = user.running(backend(graph));
  lap("Back end");
  return executable;
}

std::unique_ptr<Executable> Pipeline::make_kernels(const Graph& segment, const ValueSet& weights,
                                                   const std::string& title) const {
  const Engine engine =
      stop_after_ == CompileStage::Fusion ? Engine::Interpreter : current_engine();
  const std::optional<FoldedGraph> cut = fold_frozen(segment, weights);
  const Graph& graph = cut ? cut->rest : segment;
  schedule::Plan plan = plan_for(graph, engine);
  std::vector<size_t> frozen;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (i >= segment.inputs.size() || weights.contains(key_of(graph.inputs[i])))
      frozen.push_back(i);
  }
  schedule::add_sparse_forms(plan, frozen);
  lap("Fusion and memory plan");
  if (is_logged(LogTopic::Kernels))
    write_log(LogTopic::Kernels, subject() + ": " + title, to_string(plan));
  runtime::CompiledGraph compiled = emit(plan, engine);
  compiled.frozen_inputs = std::move(frozen);
  if (cut) {
    compiled.folded = {emit(plan_for(cut->folded, engine), engine)};
    compiled.folded_inputs = cut->positions;
  }
  auto program = std::make_unique<runtime::Executor>(std::move(compiled));
  lap("Code generation");
  if (journal != nullptr)
    journal->plans.push_back({title, std::move(plan), program->graph().labels});
  return program;
}

}  // namespace taper::detail
