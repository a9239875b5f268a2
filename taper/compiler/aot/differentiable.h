#pragma once

#include <map>
#include <memory>

#include "taper/compiler/aot/partition.h"
#include "taper/compiler/aot/pipeline.h"
#include "taper/compiler/aot/tangent_spec.h"
#include "taper/compiler/trace/trace.h"
#include "taper/runtime/forward_pass.h"

namespace taper::detail {

/// The joint graph's backward half, from all outputs of a traced function to all its inputs. It
/// decides what is saved. Each backward pass that really runs uses a part of it.
struct Joint {
  /// In the trace's own history.
  Edges input_edges;
  Edges output_edges;
  BackwardSection section;
  int64_t forward_draws = 0;
  /// One for each output edge.
  std::vector<TangentSpec> tangents;
};

/// Needs a session of `trace`. `outputs` are the proxies that have `output_edges`.
Joint trace_joint(Trace& trace, Edges input_edges, Edges output_edges, const Tensors& outputs);

/// A compiled forward pass, and the backward passes that have been asked of it so far.
///
/// Each backward pass is traced from the history that the trace kept, for just the outputs that
/// have a gradient and the inputs that need one, so it computes what eager mode would. Under
/// `create_graph` it is itself a DifferentiableProgram of the saved values and the tangents, whose
/// history leads to the original inputs. That gives derivatives of any order.
class DifferentiableProgram final : public runtime::GradNodeFactory,
                                    public std::enable_shared_from_this<DifferentiableProgram> {
 public:
  struct Forward {
    /// Everything but the nodes, which are cut from the trace's recording.
    Graph graph;
    /// Positions in the recording. See `Recording::effects`.
    std::vector<size_t> effects;
    /// The inputs and outputs that eager mode would have saved too. Any other may be changed before
    /// the backward pass, so it is saved as a copy.
    ValueSet shareable;
    /// Where its own nodes start in the recording. Earlier ones that it needs are recomputed.
    size_t begin = 0;
    /// Whether it is a forward or a backward pass of the user's function.
    Direction direction = Direction::Forward;
  };

  /// It may run only where the guards of `shapes` hold.
  DifferentiableProgram(std::shared_ptr<Trace> trace, const ShapeEnv& shapes, Forward forward,
                        Joint joint, std::shared_ptr<const Pipeline> pipeline);

  std::shared_ptr<const runtime::ForwardPass> forward_pass() const { return pass_; }
  Trace& trace() const { return *trace_; }

  /// The symbols that a run is given, then those that it reads from tensors.
  const std::vector<Scalar>& symbols() const { return symbols_; }

  /// Inputs that it does not use may be passed undefined.
  bool uses_input(size_t input) const { return is_used_[input]; }

  /// Takes one real edge per input edge of the joint. The caller adds one result per output edge.
  std::shared_ptr<GradNode> make_node(const Results& saved, Edges inputs,
                                      std::span<const Word> symbols) override;

  /// Runs it, and then a backward pass from all outputs to all inputs, whose gradients it drops.
  void profile_run(std::span<const Tensor> inputs, std::span<const Word> symbols, Journal& journal);

 private:
  class CompiledNode;
  struct Backward;

  enum class Tangent : uint8_t { Absent, Plain, WithHistory };

  /// Which outputs have a gradient, which inputs need one, and whether it is to have a history.
  struct Request {
    std::vector<Tangent> tangents;
    /// See FlatTangents.
    std::vector<bool> is_plain;
    std::vector<bool> needed;
    bool create_graph = false;

    auto operator<=>(const Request&) const = default;
  };

  using Saved = runtime::ForwardPass::Saved;
  using Run = runtime::ForwardPass::Run;

  void show_traced(const Forward& forward) const;
  void plan_saving(Graph& forward, const ValueSet& shareable);
  void name_saved(const Graph& forward);
  void drop_unused_inputs(Graph& forward);
  const Backward& backward_for(const Request& request, std::span<const Word> symbols);
  std::shared_ptr<const Backward> compile_backward(const Request& request,
                                                   std::span<const Word> symbols);

  std::shared_ptr<Trace> trace_;
  std::shared_ptr<const Pipeline> pipeline_;
  ShapeEnv shapes_;
  Joint joint_;
  /// For the tangents that are wrappers.
  std::optional<Evaluator> tangent_evaluator_;
  Tensors saved_values_;
  /// For the inputs of backward graphs: the saved values, then all tangents.
  std::vector<std::string> backward_names_;
  std::vector<bool> is_used_;
  std::shared_ptr<runtime::ForwardPass> pass_ = std::make_shared<runtime::ForwardPass>();
  std::vector<Scalar> symbols_;
  /// The passes for one request differ in their guards. Guarded by the trace's mutex.
  std::multimap<Request, std::shared_ptr<const Backward>> backwards_;
};

}  // namespace taper::detail
