// Derives from an operator the one that computes it for a whole batch. That takes the batch of each
// tensor, and then a number by which its rules find the original, since a lowering is no closure.

#include <algorithm>
#include <map>

#include "taper/autograd/engine.h"
#include "taper/autograd/transforms/batch_level.h"
#include "taper/core/base/mutex.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/support.h"

namespace taper::detail {
namespace {

struct Derivation {
  const Operator* original;
  Randomness randomness;
  const Operator* derived;
};

Arguments without_number(Arguments arguments) { return arguments.first(arguments.size() - 1); }

SymInt batch_size_of(Arguments batches) {
  std::optional<SymInt> size;
  for_each_tensor(batches, [&](const Tensor& batch) { size = size.value_or(batch.size(0)); });
  ensure(size.has_value(), "a batched call has a tensor");
  return size.value_or(0);
}

/// The arguments for one sample, with fake tensors.
struct SampleArguments {
  explicit SampleArguments(Arguments derived)
      : list(map_tensors(without_number(derived), [&](const Tensor& batch) {
          batches.push_back(batch);
          return samples.emplace_back(make_fake(sample_type(type_of(batch))));
        })) {}

  Tensor batch_of(const Tensor& sample) const { return replaced({sample}, samples, batches)[0]; }

  Tensors batches;
  Tensors samples;
  ArgumentList list;
};

/// Shows a lowering the loops of one sample.
class SampleLowering final : public Lowering {
 public:
  SampleLowering(Lowering& loop, std::shared_ptr<const SampleArguments> arguments, SymInt sample)
      : loop_(loop),
        arguments_(std::move(arguments)),
        sample_(std::move(sample)),
        result_(sample_type(loop.result_type())) {}

  loop::Builder& builder() override { return loop_.builder(); }
  const TensorType& result_type() const override { return result_; }

  Expr load(const Tensor& tensor, const Index& at) override {
    return loop_.load(arguments_->batch_of(tensor), joined({sample_}, at));
  }

  void check(const Expr& condition, const CheckError& error, const Expr& first,
             const Expr& second) override {
    loop_.check(condition, error, first, second);
  }

  SymInt reduction_axis(const SymInt& extent) override { return loop_.reduction_axis(extent); }
  Expr reduce(loop::Reduction reduction, const Expr& value) override {
    return loop_.reduce(reduction, value);
  }
  Expr scan(loop::Reduction reduction, const Expr& value) override {
    return loop_.scan(reduction, value);
  }

  void start_from(const Tensor& base) override { loop_.start_from(arguments_->batch_of(base)); }

  void write(const Nest& nest, std::function<Store(Lowering&, const Index&)> element) override {
    Nest whole = nest;
    whole.extents = joined({loop_.result_type().sizes[0]}, nest.extents);
    for (int64_t& dim : whole.serial) ++dim;
    loop_.write(whole, [arguments = arguments_, element = std::move(element)](Lowering& inner,
                                                                              const Index& at) {
      SampleLowering sample(inner, arguments, at[0]);
      Store store = element(sample, {at.begin() + 1, at.end()});
      store.at = joined({at[0]}, store.at);
      return store;
    });
  }

 private:
  Lowering& loop_;
  std::shared_ptr<const SampleArguments> arguments_;
  SymInt sample_;
  TensorType result_;
};

/// A level for tensors that all have a batch.
class OwnLevel {
 public:
  OwnLevel(const SymInt& size, Randomness randomness)
      : level(std::make_shared<BatchLevel>(size, randomness)) {}

  ArgumentList wrap(Arguments batches) const {
    return map_tensors(batches, [&](const Tensor& batch) { return level->wrap(batch); });
  }
  Results wrap(Results batches) const {
    for (Tensor& batch : batches) {
      if (batch.defined()) batch = level->wrap(batch);
    }
    return batches;
  }

  /// The batches of what `action` gives inside the level.
  Results run(const std::function<Results()>& action) const {
    Results results = [&] {
      const ModeScope inside(Slot::Subclass, *level);
      return action();
    }();
    for (Tensor& result : results) result = level->batch_of(result);
    return results;
  }

  std::shared_ptr<BatchLevel> level;
};

/// Records a gradient rule of samples as one of batches.
class SampleTape final : public Tape {
 public:
  SampleTape(Tape& tape, const OwnLevel& own, const Operator& op)
      : tape_(tape), level_(*own.level), op_(op), results_(own.wrap(tape.results())) {}

  const Results& results() const override { return results_; }

  bool needs(const Operand& input) const override {
    return input.is_tensor() && tape_.needs(level_.unwrap(input.tensor()));
  }

  void gradients(const Results& inputs, Rule rule, ArgumentList saved) override {
    Results batches;
    std::vector<TensorType> types;
    for (const Tensor& input : inputs) {
      batches.push_back(level_.batch_of(input));
      types.push_back(input.defined() ? type_of(input) : TensorType());
    }
    const auto for_batches = [rule = std::move(rule), types, size = level_.size, op = &op_](
                                 const Results& grads, std::span<const bool> needed,
                                 Arguments values) {
      const OwnLevel own(size, Randomness::Same);
      return own.run([&] {
        Results gradients = rule(own.wrap(grads), needed, own.wrap(values));
        for (size_t i = 0; i < gradients.size(); ++i) {
          gradients[i] = needed[i] && gradients[i].defined()
                             ? fit_gradient(std::move(gradients[i]), types[i], op->schema.name)
                             : Tensor();
        }
        return gradients;
      });
    };
    tape_.gradients(batches, for_batches,
                    map_tensors(saved, [&](const Tensor& x) { return level_.batch_of(x); }));
  }

 private:
  Tape& tape_;
  const BatchLevel& level_;
  const Operator& op_;
  Results results_;
};

class Derivations {
 public:
  static Derivations& instance() {
    static Derivations derivations;
    return derivations;
  }

  /// The operator, and the number that it takes.
  std::pair<const Operator*, int64_t> find(const Operator& op, Randomness randomness) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = numbers_.try_emplace({&op, randomness}, std::ssize(all_));
    if (is_new) all_.push_back({&op, randomness, &derive(op)});
    return {all_[entry->second].derived, entry->second};
  }

 private:
  static Derivation of(Arguments arguments) {
    Derivations& self = instance();
    const std::scoped_lock lock(self.mutex_);
    return self.all_.at(unbox<int64_t>(arguments.back()));
  }

  static TensorTypes infer(Arguments arguments) {
    const Operator& op = *of(arguments).original;
    const SampleArguments sample(arguments);
    const Tensor& first = sample.batches.front();
    TensorTypes types = op.infer(sample.list);
    for (TensorType& type : types) {
      type.strides =
          joined({op.form == Form::View ? first.stride(0) : numel(type.sizes)}, type.strides);
      type.sizes = joined({first.size(0)}, type.sizes);
      check_sizes(type.sizes);
    }
    return types;
  }

  static Expr lower(Lowering& loop, const Index& at, Arguments arguments) {
    const auto sample = std::make_shared<const SampleArguments>(arguments);
    SampleLowering one(loop, sample, at[0]);
    return of(arguments).original->lower(one, {at.begin() + 1, at.end()}, sample->list);
  }

  static void lower_writes(Lowering& loop, Arguments arguments) {
    const auto sample = std::make_shared<const SampleArguments>(arguments);
    SampleLowering one(loop, sample, 0);
    of(arguments).original->lower_writes(one, sample->list);
  }

  static Results body(Arguments arguments) {
    const Derivation derivation = of(arguments);
    const OwnLevel own(batch_size_of(arguments), derivation.randomness);
    // The call may have come as far as a trace. If it has a gradient rule, autograd has seen it.
    Slot& first_slot = dispatch_state().first_slot;
    const ScopedValue entry(first_slot, std::min(first_slot, Slot::Subclass));
    const GradMode mode(is_grad_enabled() && derivation.original->vjp == nullptr);
    Results results =
        own.run([&] { return derivation.original->body(own.wrap(without_number(arguments))); });
    // A result that all samples share must not share their memory.
    for (Tensor& result : results) {
      if (result.defined() && always(result.stride(0) == 0)) result = clone(result);
    }
    return results;
  }

  static void vjp(Tape& tape, Arguments arguments) {
    const Operator& op = *of(arguments).original;
    const OwnLevel own(batch_size_of(arguments), Randomness::Same);
    SampleTape samples(tape, own, op);
    const ModeScope inside(Slot::Subclass, *own.level);
    op.vjp(samples, own.wrap(without_number(arguments)));
  }

  static const Operator& derive(const Operator& op) {
    Schema schema = op.schema;
    schema.name_space = "prims";
    schema.name = "batched_" + schema.name;
    schema.parameters.push_back({.name = fmt::format("derivation{}", schema.parameters.size()),
                                 .type = {.kind = Schema::Kind::Int}});
    Operator& derived = new_operator(std::move(schema));
    derived.form = op.form;
    derived.is_check = op.is_check;
    derived.detaches = op.detaches;
    if (op.form == Form::Composite) {
      derived.body = body;
    } else {
      derived.infer = infer;
    }
    if (op.lower != nullptr) derived.lower = lower;
    if (op.lower_writes != nullptr) derived.lower_writes = lower_writes;
    if (op.vjp != nullptr) derived.vjp = vjp;
    return derived;
  }

  Mutex mutex_;
  std::vector<Derivation> all_;
  std::map<std::pair<const Operator*, Randomness>, int64_t> numbers_;
};

}  // namespace

Results run_derived(const BatchLevel& level, const Operator& op, Arguments arguments) {
  // Only a body can draw.
  const Randomness randomness = op.form == Form::Composite ? level.randomness : Randomness::Same;
  const auto [derived, number] = Derivations::instance().find(op, randomness);
  ArgumentList batches = map_tensors(arguments, [&](const Tensor& x) { return level.batch_of(x); });
  batches.push_back(number);
  return dispatch(*derived, batches);
}

}  // namespace taper::detail
