#pragma once

#include <map>

#include "taper/compiler/fx/abstract_eval.h"
#include "taper/compiler/fx/trace.h"
#include "taper/compiler/trace/trace.h"

namespace taper::detail {

/// Carries out TraceOptions on a trace, for as long as it lives.
///
/// A call that stays one node gets its types by abstract evaluation, and is opaque from then on:
/// its results have storages of their own and no gradient. `finish` throws if the traced function
/// could tell the difference.
class Tracer final : TraceExtension {
 public:
  Tracer(Trace& trace, const fx::TraceOptions& options);
  ~Tracer() override;

  /// The tracer of the trace that this thread is in, or null.
  static Tracer* current();

  /// The graph's value for a proxy or a captured tensor.
  Tensor value_of(const Tensor& tensor) const;

  /// Records a node that calls a function, which becomes an attribute with the name `name`.
  Tensors record_call(const std::string& name, const fx::Argument& callee,
                      const fx::Arguments& arguments);

  /// Adds the functions and objects to `graph` as attributes.
  void finish(Graph& graph) const;

 private:
  /// Sees the operators at one slot, to keep or decompose them.
  class Mode final : public Interceptor {
   public:
    Mode(Tracer& tracer, Slot slot) : tracer_(tracer), slot_(slot) {}

    bool keeps(const Operator& op, Arguments arguments) const override;
    Results intercept(const Operator& op, Arguments arguments) override;

   private:
    Tracer& tracer_;
    Slot slot_;
  };

  /// Two tensors that eager mode would have given one storage.
  struct HiddenAlias {
    std::string name;
    std::array<std::shared_ptr<FunctionalStorage>, 2> storages;
    uint64_t writes = 0;
  };

  void annotate(Node& node) override;
  Draw next_draw(int64_t count) override;
  bool is_leaf(const nn::Module& module, const std::string& path) override;
  Tensors call_leaf(const nn::Module& module, const ModuleFunction& function,
                    const Tensors& arguments) override;

  const fx::Function* decomposition_of(const Operator& op) const;
  Results decompose(const Operator& op, Arguments arguments);
  Tensor token_for(const std::string& name, const fx::Argument& object);
  /// `node` still has proxies among its arguments. `call` makes the call on other tensors in their
  /// place.
  Tensors record_opaque(const std::string& name, Node node, const fx::TensorFunction& call);
  AbstractResult evaluate_or_run(const std::string& name, const fx::TensorFunction& call,
                                 const Tensors& operands) const;
  void check_captured() const;

  Trace& trace_;
  const fx::TraceOptions& options_;
  std::unordered_set<const Operator*> kept_;
  std::unordered_map<const Operator*, const fx::Function*> decompositions_;
  std::unordered_set<const Operator*> being_decomposed_;

  // Composites lose their names at the autograd slot if they need a gradient, and those with a
  // gradient rule show their parts only after it.
  Mode above_autograd_{*this, Slot::Autograd};
  Mode below_autograd_{*this, Slot::Subclass};
  std::array<std::optional<ModeScope>, 2> scopes_;

  Tensors object_tokens_;
  std::vector<Label> object_labels_;
  std::unordered_map<const void*, Tensor> tokens_by_identity_;
  ValueSet is_object_;
  std::map<std::pair<const nn::Module*, size_t>, fx::Argument> leaves_;
  std::vector<HiddenAlias> hidden_aliases_;
  std::vector<std::pair<std::string, std::shared_ptr<FunctionalStorage>>> opaque_results_;
  /// The real storages that opaque calls meet: the name of one such call, and whether any writes.
  std::unordered_map<const Storage*, std::pair<std::string, bool>> hidden_captures_;
};

}  // namespace taper::detail
