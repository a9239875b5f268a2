#include "taper/autograd/transforms/level.h"

#include <algorithm>

#include "taper/autograd/history.h"
#include "taper/core/base/fail.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/pointwise/logic.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::detail {
namespace {

const ModeScope*& subclass_modes() {
  return dispatch_state().modes[static_cast<size_t>(Slot::Subclass)];
}

/// That of the innermost level which `matches`, or null.
const ModeScope* find_level(const std::function<bool(const Level&)>& matches) {
  for (const ModeScope* scope = subclass_modes(); scope != nullptr; scope = scope->outer()) {
    const auto* level = dynamic_cast<const Level*>(&scope->mode());
    if (level != nullptr && matches(*level)) return scope;
  }
  return nullptr;
}

const ModeScope* scope_of(const Level& level) {
  return find_level([&](const Level& other) { return &other == &level; });
}

bool has_escaped(const Tensor& x) {
  const LevelWrapper* wrapper = LevelWrapper::of(x);
  return wrapper != nullptr && !wrapper->level->is_running();
}

/// A tensor that outlives forward mode is still its value, but one sample of a batch is nothing.
Tensor value_after_level(const Tensor& x) {
  if (!has_escaped(x)) return x;
  const Level& level = *LevelWrapper::of(x)->level;
  if (level.is_batching()) {
    fail<ValueError>(
        "a tensor escaped from vmap, and has no values outside it. Return it from the function "
        "instead of assigning it to a captured variable.");
  }
  return value_after_level(level.unwrap(x));
}

bool has_batch(const Tensor& x) {
  const LevelWrapper* wrapper = LevelWrapper::of(x);
  return wrapper != nullptr &&
         (wrapper->level->is_batching() || has_batch(wrapper->level->unwrap(x)));
}

const Storage* inner_overwritten(const Level& level, Arguments arguments) {
  const Storage* const outer = dispatch_state().overwritten;
  const Storage* inner = outer;
  for_each_tensor(arguments, [&](const Tensor& x) {
    if (x.impl().storage.get() == outer) inner = level.unwrap(x).impl().storage.get();
  });
  return inner;
}

/// The wrappers' history ends at a compiled cond, since only inner tensors leave its branches.
class BranchesInLevelNode final : public GradNode {
 public:
  std::string_view name() const override { return "cond"; }

  Results backward(const Results& /*grads*/, std::span<const bool> /*needed*/) override {
    fail<TraceError>(
        "a gradient that is taken inside vmap or jvp cannot pass through a compiled cond. Use "
        "where, or take the gradient outside.");
  }
};

}  // namespace

const LevelWrapper* LevelWrapper::of(const Tensor& x) {
  return x.defined() ? dynamic_cast<const LevelWrapper*>(wrapper_subclass_in(x.impl())) : nullptr;
}

std::string LevelWrapper::name() const { return fmt::format("a tensor inside {}", level->name()); }

bool LevelWrapper::equals(const Subclass& other) const {
  return level == static_cast<const LevelWrapper&>(other).level;
}

// A running level sees its calls first, so this is left with the wrappers that outlive theirs.
std::optional<Tensors> LevelWrapper::dispatch(const OperatorCall& call) const {
  return call.map(value_after_level).run();
}

std::optional<Tensors> LevelWrapper::rewrite(const OperatorCall& call) const {
  const Tensors tensors = call.tensors();
  if (std::ranges::any_of(tensors, has_escaped)) return call.map(value_after_level).run();
  // Each sample gets elements of its own, so that it may write to them.
  if (call.op().traits.kind != OpKind::FullLike || !has_batch(tensors.front())) return std::nullopt;
  const Tensor& x = tensors.front();
  const Tensor value =
      scalar_tensor(call.arguments()[1].scalar(),
                    unbox<std::optional<DType>>(call.arguments()[2]).value_or(x.dtype()));
  return Tensors{where(eq(x, x), value, value)};
}

Tensor LevelWrapper::plain_values(const Tensor& x) const {
  if (!level->is_batching()) return level->unwrap(x);
  fail<ValueError>(
      "the values of a tensor that vmap has batched cannot be read, since each sample has its "
      "own. Return the tensor, and read the result.");
}

Level* Level::innermost() {
  if (subclass_modes() == nullptr) return nullptr;
  const ModeScope* scope = find_level([](const Level&) { return true; });
  return scope != nullptr ? &static_cast<Level&>(scope->mode()) : nullptr;
}

bool Level::is_any_batching() { return find_level(&Level::is_batching) != nullptr; }

bool Level::is_any_forward() { return find_level(std::not_fn(&Level::is_batching)) != nullptr; }

bool Level::is_running() const { return scope_of(*this) != nullptr; }

bool Level::owns(const Tensor& x) const {
  const LevelWrapper* wrapper = LevelWrapper::of(x);
  return wrapper != nullptr && wrapper->level.get() == this;
}

bool Level::owns_any(Arguments arguments) const {
  bool found = false;
  for_each_tensor(arguments, [&](const Tensor& x) { found = found || owns(x); });
  return found;
}

Tensor Level::unwrap(const Tensor& x) const { return owns(x) ? inner_of(x)->tensors.front() : x; }

Tensor Level::outside(const std::function<Tensor()>& action) const {
  const Outside hidden(*this);
  return action();
}

Tensors Level::run_branches(const std::function<Tensors(const Branch&, const Branch&)>& choose,
                            const Branch& first, const Branch& second) {
  Edges histories;
  const auto lowered = [&](const Branch& branch) -> Branch {
    return [&] {
      Tensors results;
      {
        const ModeScope inside(Slot::Subclass, *this);
        results = branch();
      }
      for (const Tensor& result : results) {
        if (!result.defined()) fail<ValueError>("cond: the result of a branch is undefined");
        if (const Edge edge = history(result)) histories.push_back(edge);
      }
      return flatten(results);
    };
  };
  const Outside outside(*this);
  Tensors results = unflatten(choose(lowered(first), lowered(second)));
  if (histories.empty()) return results;
  const auto node = make_grad_node<BranchesInLevelNode>();
  node->inputs = std::move(histories);
  for (const Tensor& result : results) {
    if (is_differentiable(result.dtype())) set_history(result, add_result(node, type_of(result)));
  }
  return results;
}

Level::Outside::Outside(const Level& level) : modes_(subclass_modes(), scope_of(level)->outer()) {}

Level::InnerCalls::InnerCalls(const Level& level, Arguments arguments)
    : entry_(dispatch_state().first_slot, Slot::Autograd),
      overwritten_(dispatch_state().overwritten, inner_overwritten(level, arguments)) {}

Tensor Level::make_wrapper(const Tensor& inner, TensorType type, std::shared_ptr<Storage> storage,
                           std::shared_ptr<Tangent> tangent) const {
  if (storage == nullptr) {
    // A sample's storage ends with it, so that as_strided and resize_ do not reach the next one.
    storage = make_wrapper_storage(is_batching() ? (type.offset + span(type)) * itemsize(type.dtype)
                                                 : inner.impl().storage->bytes,
                                   {inner});
  }
  return assemble_wrapper(std::make_shared<LevelWrapper>(shared_from_this(), std::move(tangent)),
                          {inner}, std::move(type), std::move(storage));
}

void Level::change_layout(const Operator& op, Arguments arguments) {
  if (op.traits.kind == OpKind::GrowStorage) {
    fail<ValueError>(
        "a tensor cannot grow inside vmap or jvp. Give an out= tensor its sizes beforehand.");
  }
  arguments[0].tensor().impl().interceptor(Slot::Subclass) =
      arguments[1].tensor().impl().interceptor(Slot::Subclass);
  op.run({}, arguments);
}

Tensors replaced(Tensors tensors, const Tensors& from, const Tensors& to) {
  for (Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    const auto found =
        std::ranges::find_if(from, [&](const Tensor& x) { return x.is_same(tensor); });
    if (found != from.end()) tensor = to[found - from.begin()];
  }
  return tensors;
}

}  // namespace taper::detail
