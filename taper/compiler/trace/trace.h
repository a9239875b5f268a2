#pragma once

#include <functional>
#include <map>
#include <unordered_set>

#include "taper/autograd/saved_tensor.h"
#include "taper/compiler/graph/recording.h"
#include "taper/compiler/trace/inputs.h"
#include "taper/compiler/trace/modules.h"
#include "taper/core/base/mutex.h"
#include "taper/core/base/trace_context.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/generator.h"
#include "taper/core/tensor/possible_aliases.h"
#include "taper/runtime/environment.h"

namespace taper::detail {

/// How the toolkit takes part in a trace.
class TraceExtension {
 public:
  TraceExtension() = default;
  TraceExtension(const TraceExtension&) = delete;
  TraceExtension& operator=(const TraceExtension&) = delete;
  virtual ~TraceExtension() = default;

  /// Sees each node before it is recorded.
  virtual void annotate(Node& node) = 0;
  /// Gives the key of a random operator, in place of the trace's own seed and counter symbols.
  virtual Draw next_draw(int64_t count) = 0;
  virtual bool is_leaf(const nn::Module& module, const std::string& path) = 0;
  virtual Tensors call_leaf(const nn::Module& module, const ModuleFunction& function,
                            const Tensors& arguments) = 0;
};

/// One run of a function on proxies: the nodes it recorded, the inputs it met and what it assumed.
///
/// The proxies keep their autograd history, so a trace can be reopened later to record backward
/// passes of any order, exactly as eager mode would run them.
class Trace final : Capture, DrawSource, Interceptor {
 public:
  /// Starts with the guards of `outer`.
  explicit Trace(WholeStorages whole_storages, const ShapeEnv& outer = ShapeEnv());

  /// Until the end of the scope, this thread's operators are recorded here. One thread at a time.
  class Session {
   public:
    explicit Session(Trace& trace);

   private:
    ScopedValue<TraceContext> context_;
    ScopedValue<DispatchState> dispatch_;
    ModeScope functionalize_;
    ModeScope record_;
  };

  /// The trace that this thread is in, or null.
  static Trace* current() { return static_cast<Trace*>(Capture::current()); }

  // These must be called inside a Session.

  /// A symbol for a scalar argument.
  Scalar run_time_scalar(const Scalar& value, const ScalarDynamism& spec);
  /// A proxy's present value as a dense graph value of `type`, fit to be a graph's output.
  Tensor output_value(const Tensor& proxy, const TensorType& type);
  /// The same for all that a proxy's storage holds.
  Tensor storage_value(const Tensor& proxy);

  /// Records a node as made here and now. Throws TraceError if it reads a symbol that has outlived
  /// its region.
  const Node& append(Node node);

  /// What the inputs' buffers hold now, where that has changed.
  std::vector<Graph::Write> writes() const;

  void assume(const void* key, Assumption assumption);
  /// Ends the function's part of the trace: ties each captured input to the variables that it was
  /// read from, and forgets what was assumed of the function's own temporary objects.
  void follow(const CapturedVariables& variables);

  Recording recording;
  ShapeEnv shapes;
  std::vector<Scalar> symbols;
  ArgumentSymbols argument_symbols{symbols, shapes};
  PossibleAliases possible_aliases;
  Functionalizer functionalizer;
  Inputs inputs;
  std::vector<Assumption> assumptions;
  /// The positions in `symbols` of the scalar arguments.
  std::vector<size_t> scalar_arguments;
  /// The position of the generator's seed, followed by its counter, if anything draws.
  std::optional<size_t> seed_symbol;
  int64_t draw_count = 0;
  /// For each region, two sequence numbers between which lie those of its history. See region.h.
  std::vector<std::pair<uint64_t, uint64_t>> nested_histories;
  /// The origin that new nodes get. Null outside any submodule.
  std::shared_ptr<const fx::Origin> origin;
  /// The source location that they get, while the node of another graph runs.
  const SourceLocation* location = nullptr;
  /// The first path under which each real tensor was read from a module.
  ValueMap<std::string> attribute_paths;
  /// Whether every node gets a location, which takes a walk of the stack.
  bool records_locations = false;
  TraceExtension* extension = nullptr;
  /// Held to reopen a trace that threads share.
  Mutex mutex;

 private:
  const Tensor& proxy_for(const Tensor& real) override;
  Draw next(int64_t count) override;
  bool keeps(const Operator& op, Arguments arguments) const override;
  Results intercept(const Operator& op, Arguments arguments) override;

  Node make_item(Arguments arguments);
  std::shared_ptr<const fx::Origin> origin_of_next_node();
  Tensor with_type(const std::function<Tensor()>& value, const TensorType& type);

  std::unordered_set<const void*> assumed_;
  /// The origin of the history made from each sequence number on.
  std::map<uint64_t, std::shared_ptr<const fx::Origin>> origins_by_sequence_ = {{0, nullptr}};
};

/// Calls `run` in a session of a new trace. If the inputs turn out to need their whole storages, or
/// a possible alias to matter, starts over, so `run` may be called several times. See
/// docs/aliasing.md.
std::shared_ptr<Trace> trace_until_settled(const std::function<void(Trace&)>& run);

}  // namespace taper::detail
