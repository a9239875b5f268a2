#pragma once

#include "taper/compiler/aot/build_segments.h"
#include "taper/compiler/aot/compile.h"
#include "taper/core/symbolic/shape_env.h"

namespace taper::detail {

struct Journal;
struct Source;

enum class Direction : bool { Forward, Backward };

/// Takes a function's graphs through the stages that its options choose, and reports those stages
/// to the logs and to `explain`.
class Pipeline {
 public:
  /// `backward_backend`, if there is one, replaces the options' for backward graphs.
  Pipeline(const CompileOptions& options, fx::Compiler backward_backend);

  /// What logs call the function.
  std::string subject() const;
  /// Whether a backward pass may compute values again that it could have saved.
  bool may_recompute() const { return stop_after_ != CompileStage::Tracing; }
  /// Whether `show` does anything.
  bool is_watched() const;
  /// Whether anyone sees the graphs, so that source lines are worth recording.
  bool reveals_graphs() const {
    return is_watched() || !passes_.empty() || backend_ || backward_backend_;
  }

  /// Whether to cache the packed copies of an input, provided that nothing writes to it.
  bool freezes(const Source& source) const;
  void take_as_weights(std::vector<size_t> arguments) { weight_arguments_ = std::move(arguments); }

  /// Ends the timing of a stage.
  void lap(std::string_view stage) const;
  /// Its own time counts towards no stage, so it should follow a `lap`.
  void show(const std::string& title, const Graph& graph) const;

  /// The result may run only where the guards of `shapes` hold. `weights` are the inputs that are
  /// frozen.
  runtime::SegmentedProgram compile(const Graph& graph, const ShapeEnv& shapes, Direction direction,
                                    const ValueSet& weights) const;

  std::string label;
  /// May be null.
  Journal* journal = nullptr;

 private:
  std::unique_ptr<Executable> compile_segment(const Graph& segment, const ShapeEnv& shapes,
                                              Direction direction, const ValueSet& weights,
                                              const std::string& title) const;
  std::unique_ptr<Executable> make_kernels(const Graph& segment, const ValueSet& weights,
                                           const std::string& title) const;

  std::vector<fx::Pass> passes_;
  fx::Compiler backend_;
  fx::Compiler backward_backend_;
  CompileStage stop_after_;
  bool freezes_;
  std::vector<size_t> weight_arguments_;
};

}  // namespace taper::detail
