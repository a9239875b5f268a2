// Hands calls to the user's subclasses and modes, and checks what they return.

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/modes.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/subclass_state.h"

namespace taper {
namespace detail {
namespace {

OperatorCall call_of(const Operator& op, Arguments arguments) {
  return {op, {arguments.begin(), arguments.end()}};
}

/// Turns a handler that calls itself for ever into an error.
class HandlerDepth {
 public:
  explicit HandlerDepth(const Subclass& subclass) {
    if (depth >= deepest) {
      fail<ValueError>("{} handles calls {} deep. Does it run a call without unwrapping it?",
                       subclass.name(), deepest);
    }
    ++depth;
  }
  HandlerDepth(const HandlerDepth&) = delete;
  HandlerDepth& operator=(const HandlerDepth&) = delete;
  ~HandlerDepth() { --depth; }

 private:
  static constexpr int deepest = 64;
  static inline thread_local int depth = 0;
};

/// The state in `slot` of the first argument whose subclass accepts those of all the others.
template <class State>
std::shared_ptr<State> choose_state(Slot slot, const Operator& op, Arguments arguments) {
  SmallVector<const std::shared_ptr<Interceptor>*, 4> states;
  for_each_tensor(arguments, [&](const Tensor& tensor) {
    if (const auto& state = tensor.impl().interceptor(slot)) states.push_back(&state);
  });
  const auto subclass_in = [](const std::shared_ptr<Interceptor>* state) -> const Subclass& {
    return *static_cast<State&>(**state).subclass;
  };
  const auto rival_of = [&](const Subclass& own) {
    return std::ranges::find_if(states, [&](const auto* state) {
      const Subclass& other = subclass_in(state);
      return typeid(own) != typeid(other) && !own.accepts(other);
    });
  };
  for (const auto* state : states) {
    if (rival_of(subclass_in(state)) == states.end())
      return std::static_pointer_cast<State>(*state);
  }
  const Subclass& first = subclass_in(states.front());
  fail<ValueError>("{} and {} are unrelated subclasses, and neither accepts the other in {}",
                   first.name(), subclass_in(*rival_of(first)).name(), op.schema.qualified_name());
}

/// How many tensors the operator returns. Nothing for a list.
std::optional<size_t> result_count(const Schema& schema) {
  if (!schema.result_count()) return std::nullopt;
  return std::ranges::count_if(schema.returns, [](const Schema::Return& result) {
    return result.type.is(Schema::Kind::Tensor);
  });
}

/// `source` is null for a mode.
std::string culprit_name(const Subclass* source) {
  return source != nullptr ? source->name() : "a mode";
}

Results checked_results(Tensors given, const Operator& op, const Subclass* source) {
  const std::optional<size_t> count = result_count(op.schema);
  if (count && *count != given.size()) {
    fail<ValueError>("{} returned {} results for {}, which has {}", culprit_name(source),
                     given.size(), op.schema.qualified_name(), *count);
  }
  if (count == 1 && !given.front().defined()) {
    fail<ValueError>("{} returned an undefined tensor for {}", culprit_name(source),
                     op.schema.qualified_name());
  }
  return {std::make_move_iterator(given.begin()), std::make_move_iterator(given.end())};
}

bool is_among(const Tensor& tensor, Arguments arguments) {
  bool found = false;
  for_each_tensor(arguments, [&](const Tensor& argument) { found |= argument.is_same(tensor); });
  return found;
}

bool is_only_handle(const Tensor& tensor) {
  return tensor.handle().use_count() == 1 && &tensor.impl() == tensor.handle().get();
}

/// Makes a primitive's results tensors of their own, to which autograd may give a history.
Results primitive_results(Tensors given, const Operator& op, const TensorTypes& types,
                          const Subclass* source) {
  Results results = checked_results(std::move(given), op, source);
  if (results.size() != types.size()) {
    fail<ValueError>("{} returned {} results for {}, which has {}", culprit_name(source),
                     results.size(), op.schema.qualified_name(), types.size());
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Tensor& result = results[i];
    TensorImpl& impl = result.impl();
    if (impl.type.dtype != types[i].dtype || !expect_equal(impl.type.sizes, types[i].sizes)) {
      fail<ValueError>("{} returned {}{} for {}, which gives {}{}", culprit_name(source),
                       impl.type.dtype, impl.type.sizes, op.schema.qualified_name(), types[i].dtype,
                       types[i].sizes);
    }
    if (!is_only_handle(result) || impl.base.defined() ||
        impl.interceptor(Slot::Autograd) != nullptr)
      result = shallow_alias(result);
  }
  return results;
}

[[noreturn]] void fail_for_unhandled(const Subclass& subclass, const Operator& op) {
  fail<ValueError>("{} does not handle {}", subclass.name(), op.schema.qualified_name());
}

void mutate_with_wrappers(const Operator& op, Arguments arguments) {
  TensorImpl& self = arguments[0].tensor().impl();
  if (op.traits.kind == OpKind::SetLayout) {
    self.interceptor(Slot::Subclass) = arguments[1].tensor().impl().interceptor(Slot::Subclass);
    return op.run({}, arguments);
  }
  if (inner_of(self) == nullptr) {
    ArgumentList plain(arguments.begin(), arguments.end());
    plain[1] = plain_values_of(arguments[1].tensor());
    dispatch(op, plain);
    return;
  }
  const auto subclass = choose_state<InnerTensors>(Slot::Subclass, op, arguments)->subclass;
  const HandlerDepth depth(*subclass);
  if (!subclass->dispatch(call_of(op, arguments))) fail_for_unhandled(*subclass, op);
  if (op.traits.kind == OpKind::Write) {
    ++self.storage->version;
  } else {
    self.storage->bytes = arguments[1].scalar().to_int();
  }
}

}  // namespace

bool InnerTensors::keeps(const Operator& op, Arguments arguments) const {
  return device_keeps(op, arguments);
}

Results InnerTensors::intercept(const Operator& op, Arguments arguments) {
  if (op.form == Form::Mutation) {
    mutate_with_wrappers(op, arguments);
    return {arguments[0].tensor()};
  }
  const auto handler = choose_state<InnerTensors>(Slot::Subclass, op, arguments)->subclass;
  const TensorTypes types = op.infer(arguments);
  const HandlerDepth depth(*handler);
  std::optional<Tensors> given = handler->dispatch(call_of(op, arguments));
  if (!given && op.form == Form::Composite) return op.body(arguments);
  if (!given) fail_for_unhandled(*handler, op);
  Results results = primitive_results(std::move(*given), op, types, handler.get());
  if (op.form == Form::View && inner_of(results.front()) != nullptr) {
    TensorImpl& view = results.front().impl();
    view.type = types.front();
    view.storage = arguments[0].tensor().impl().storage;
  }
  return results;
}

std::optional<Results> rewrite_for_wrappers(const Operator& op, Arguments arguments) {
  if (op.form == Form::Mutation) return std::nullopt;
  const auto handler = choose_state<InnerTensors>(Slot::Subclass, op, arguments)->subclass;
  Slot& first_slot = dispatch_state().first_slot;
  // Below autograd, a custom Function must record no history either.
  const GradMode mode(is_grad_enabled() && first_slot <= Slot::Autograd);
  const ScopedValue entry(first_slot, std::max(first_slot, Slot::Autograd));
  const HandlerDepth depth(*handler);
  std::optional<Tensors> given = handler->rewrite(call_of(op, arguments));
  if (!given) return std::nullopt;
  Results results = checked_results(std::move(*given), op, handler.get());
  for (const Tensor& result : results) {
    if (!result.defined() || !result.impl().base.defined()) continue;
    bool aliases_argument = false;
    for_each_tensor(arguments,
                    [&](const Tensor& x) { aliases_argument |= share_elements(x, result); });
    if (aliases_argument || !is_only_handle(result)) continue;
    // A view of a temporary is simply the result, and may be changed in place.
    result.impl().forget_base();
  }
  return results;
}

Results OverrideState::intercept(const Operator& op, Arguments arguments) {
  const auto state = choose_state<OverrideState>(Slot::Override, op, arguments);
  const FunctionOverride& handler = *state->subclass;
  const ScopedValue unseen(dispatch_state().first_slot, Slot::Autocast);
  Results results = checked_results(handler.intercept(call_of(op, arguments)), op, &handler);
  for (Tensor& result : results) {
    if (!result.defined() || override_in(result.impl()) != nullptr) continue;
    if (!is_only_handle(result)) {
      if (is_among(result, arguments)) continue;
      result = with_override(result, nullptr);
    }
    result.impl().interceptor(Slot::Override) = state;
  }
  return results;
}

class HandlerMode final : public Interceptor {
 public:
  HandlerMode(Slot slot, CallHandler handler)
      : slot_(slot), handler_(std::move(handler)), scope_(slot, *this) {
    if (!handler_) fail<ValueError>("a mode needs a handler, but this one is empty");
  }

  bool keeps(const Operator& op, Arguments arguments) const override {
    return slot_ == Slot::Override || device_keeps(op, arguments);
  }

  Results intercept(const Operator& op, Arguments arguments) override {
    if (slot_ == Slot::Override || op.form == Form::Mutation)
      return checked_results(handler_(call_of(op, arguments)), op, nullptr);
    const TensorTypes types = op.infer(arguments);
    return primitive_results(handler_(call_of(op, arguments)), op, types, nullptr);
  }

 private:
  Slot slot_;
  CallHandler handler_;
  ModeScope scope_;
};

}  // namespace detail

FunctionMode::FunctionMode(CallHandler handler)
    : mode_(std::make_unique<detail::HandlerMode>(detail::Slot::Override, std::move(handler))) {}

FunctionMode::~FunctionMode() = default;

DispatchMode::DispatchMode(CallHandler handler)
    : mode_(std::make_unique<detail::HandlerMode>(detail::Slot::Subclass, std::move(handler))) {}

DispatchMode::~DispatchMode() = default;

}  // namespace taper
