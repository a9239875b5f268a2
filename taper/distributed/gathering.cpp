#include "taper/distributed/gathering.h"

#include <algorithm>
#include <map>

#include "taper/autograd/engine.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/distributed/dtensor_parts.h"
#include "taper/distributed/gather_node.h"
#include "taper/ops/support.h"

namespace taper::detail {

/// One gathering of a unit in a forward pass, with what it takes to repeat it.
struct Gathering {
  Tensor start_again() const {
    Tensors values;
    for (const SavedTensor& shard : shards) values.push_back(shard.unpack("fully_shard"));
    return unit->start_gather(values);
  }

  std::shared_ptr<const ShardedUnit> unit;
  std::vector<SavedTensor> shards;
  /// It has expired if no backward pass can ask for it.
  std::weak_ptr<const Gathering> previous;
};

/// The whole tensors that are in memory.
class HeldUnits {
 public:
  const Tensors* find(const ShardedUnit& unit) const {
    const auto found = std::ranges::find(held_, &unit, &Held::first);
    return found != held_.end() ? &found->second : nullptr;
  }

  /// Frees those of all submodules but the one at `path`.
  void free_others(const std::string& path) {
    std::erase_if(held_, [&](const Held& held) {
      return !held.first->path.empty() && held.first->path != path;
    });
  }

  const Tensors& add(const ShardedUnit& unit, Tensors wholes) {
    return held_.emplace_back(&unit, std::move(wholes)).second;
  }

 private:
  using Held = std::pair<const ShardedUnit*, Tensors>;
  std::vector<Held> held_;
};

namespace {

/// A backward pass meets the units in reverse, so each also starts the one that came before it.
class Regathering final : public PassState {
 public:
  explicit Regathering(std::shared_ptr<const ShardedModel> model) : model_(std::move(model)) {}

  static Tensor whole(const std::shared_ptr<const ShardedModel>& model, const Gathering& gathering,
                      size_t position) {
    const NoGrad no_grad;
    gathering.shards[position].unpack("fully_shard");  // What is held may be of a later version.
    PassState& state =
        pass_state(model.get(), [&] { return std::make_unique<Regathering>(model); });
    return static_cast<Regathering&>(state).wholes_of(gathering)[position];
  }

 private:
  const Tensors& wholes_of(const Gathering& gathering) {
    const ShardedUnit& unit = *gathering.unit;
    if (const Tensors* wholes = held_.find(unit)) return *wholes;
    held_.free_others(unit.path);
    const Tensor gathered = next_unit_ == &unit ? next_ : gathering.start_again();
    const auto previous = gathering.previous.lock();
    next_unit_ = previous != nullptr ? previous->unit.get() : nullptr;
    next_ = previous != nullptr ? previous->start_again() : Tensor();
    return held_.add(unit, unit.finish_gather(gathered));
  }

  std::shared_ptr<const ShardedModel> model_;
  HeldUnits held_;
  const ShardedUnit* next_unit_ = nullptr;
  Tensor next_;
};

}  // namespace

class Gatherer final : public ParameterSubstitution {
 public:
  // Nodes that are made first run last in a backward pass. So only after all else do these hand
  // the shards of the gradients to `grad()`, which waits for them.
  explicit Gatherer(std::shared_ptr<const ShardedModel> model)
      : model_(std::move(model)), latest_(model_->units.size()) {
    const GradMode enabled(true);
    for (const ShardedUnit& unit : model_->units) {
      Tensors& shards = shards_.emplace_back();
      for (const Tensor& parameter : unit.parameters) {
        if (parameter.dtype() != unit.shard_dtype) {
          fail<DTypeError>(
              "a parameter has changed from {} to {}. Convert a model before fully_shard.",
              unit.shard_dtype, parameter.dtype());
        }
        shards.push_back(distributed::to_local(parameter));
      }
    }
  }

  bool replaces(const Tensor& x) const override {
    return model_->places.contains(x.handle().get());
  }

  Results intercept(const Operator& op, Arguments arguments) override {
    const ArgumentList replaced = map_tensors(
        arguments, [&](const Tensor& x) { return replaces(x) ? substitute_for(x) : x; });
    for (size_t i = 0; i < replaced.size(); ++i) {
      if (!op.schema.parameters[i].is_written) continue;
      for_each_tensor({&replaced[i], 1}, [&](const Tensor& x) {
        if (!origins_.contains(local_of(x).impl().storage)) return;
        fail<ValueError>(
            "cannot change a sharded parameter while its model is being called, since operators "
            "then get a gathered copy. Do it before or after the call.");
      });
    }
    return dispatch(op, replaced);
  }

  /// How to get a saved value back, if it is a view of a whole tensor that is to be freed.
  std::function<Tensor()> recipe_for(const Tensor& value) const {
    const auto subclass = dtensor_of(value);
    const Tensor local = local_of(value);
    const auto found = origins_.find(local.impl().storage);
    if (found == origins_.end() || found->second.gathering->unit->path.empty()) return {};
    return [model = model_, origin = found->second, subclass, outer = type_of(value),
            type = type_of(local)] {
      const NoGrad no_grad;
      const Tensor whole = Regathering::whole(model, *origin.gathering, origin.position);
      const Tensor part = detach(as_strided(whole, type.sizes, type.strides, type.offset));
      return subclass == nullptr
                 ? part
                 : wrap(subclass, {part}, {outer.dtype, outer.sizes, outer.strides});
    };
  }

  void end_forward_pass() { held_.free_others({}); }

 private:
  struct Origin {
    std::shared_ptr<const Gathering> gathering;
    size_t position = 0;
  };

  Tensor substitute_for(const Tensor& parameter) {
    const auto [index, position] = model_->places.at(parameter.handle().get());
    const ShardedUnit& unit = model_->units[index];
    // A later use in the same call may want a gradient, even if this one does not.
    const GradMode enabled(true);
    Tensor whole;
    if (backward_depth() > backward_depth_ && !unit.path.empty() && latest_[index] != nullptr) {
      // A checkpoint runs its function again, and only for the values that it saves.
      whole = detach(Regathering::whole(model_, *latest_[index], position));
      whole.requires_grad_(parameter.requires_grad());
    } else {
      const Tensors* wholes = held_.find(unit);
      whole = (wholes != nullptr ? *wholes : gather(index))[position];
    }
    const auto& inner = unit.inner_layouts[position];
    if (inner == nullptr) return whole;
    return distributed::from_local(whole, inner->mesh(), inner->placements(), parameter.sizes());
  }

  const Tensors& gather(size_t index) {
    const std::shared_ptr<const ShardedUnit> unit(model_, &model_->units[index]);
    const ScopedValue<const SavedValueKeeper*> directly(current_saved_value_keeper(), nullptr);
    const auto gathering = std::make_shared<const Gathering>(
        unit, std::vector<SavedTensor>(shards_[index].begin(), shards_[index].end()), last_);
    latest_[index] = gathering;
    if (!unit->path.empty()) {
      last_ = gathering;
      held_.free_others(unit->path);
    }
    const Tensors& wholes = held_.add(*unit, gather_with_history(unit, shards_[index]));
    for (size_t i = 0; i < wholes.size(); ++i) origins_[wholes[i].impl().storage] = {gathering, i};
    return wholes;
  }

  std::shared_ptr<const ShardedModel> model_;
  int backward_depth_ = backward_depth();
  std::vector<Tensors> shards_;  // For each unit, as is the next.
  std::vector<std::shared_ptr<const Gathering>> latest_;
  std::weak_ptr<const Gathering> last_;
  HeldUnits held_;
  std::map<std::weak_ptr<Storage>, Origin, std::owner_less<>> origins_;
};

GatheringScope::GatheringScope(std::shared_ptr<const ShardedModel> model)
    : gatherer_(std::make_shared<Gatherer>(std::move(model))),
      keeper_([this, outer = current_saved_value_keeper()](const Tensor& value) {
        std::function<Tensor()> recipe = gatherer_->recipe_for(value);
        return recipe || outer == nullptr ? recipe : (*outer)(value);
      }),
      keeping_(current_saved_value_keeper(), &keeper_),
      mode_(Slot::Override, *gatherer_) {}

GatheringScope::~GatheringScope() { gatherer_->end_forward_pass(); }

}  // namespace taper::detail
