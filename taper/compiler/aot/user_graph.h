#pragma once

#include "taper/compiler/aot/build_segments.h"
#include "taper/compiler/fx/graph.h"
#include "taper/core/symbolic/shape_env.h"

namespace taper::detail {

/// Converts a segment to the graph that the user's passes and back ends get, and makes what they
/// return executable.
///
/// They get a pure function of tensors. After the segment's inputs comes one for each symbol that
/// no size gives, and after its outputs comes the new value of each input that it writes.
class UserGraph {
 public:
  explicit UserGraph(const Graph& segment);

  /// Each call returns a new graph.
  fx::Graph graph() const;

  /// Throws ValueError, blaming `author`, if `edited` is malformed or has another signature.
  void check(const fx::Graph& edited, const std::string& author) const;

  /// Calls `function`, checks its results, and gives them the memory that the segment promises.
  std::unique_ptr<Executable> running(fx::TensorFunction function) const;

  /// Traces `edited`, which may hold any operator, down to primitives and compiles those. Sizes
  /// that fail the guards of that trace get another, so `compile` is kept.
  std::unique_ptr<Executable> lowering(const fx::Graph& edited, const ShapeEnv& shapes,
                                       SegmentCompiler compile) const;

  struct Signature {
    std::vector<Scalar> symbols;
    /// The positions among those of the ones that are inputs.
    std::vector<size_t> symbol_inputs;
    std::vector<TensorType> inputs;
    /// The outputs, then the written values.
    std::vector<TensorType> results;
    std::vector<size_t> written_inputs;

    size_t output_count() const { return results.size() - written_inputs.size(); }
  };

 private:
  const Graph& segment_;
  Signature signature_;
};

}  // namespace taper::detail
