#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"
#include "taper/nn/state_dict.h"

TAPER_API_BEGIN

namespace taper::optim {

/// Parameters that share their hyperparameters.
template <class Options>
struct ParameterGroup {
  Tensors parameters;
  Options options;
};

/// Updates parameters from their gradients.
///
/// All that changes during training, the learning rate and step counts included, is in tensors that
/// the constructor allocates. So `zero_grad()` and `step()` may be part of a compiled function, and
/// nothing that an optimizer does makes it recompile. Other hyperparameters are fixed. Replacing
/// the optimizer compiles such a function again.
class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient. The state of the others stays as it is.
  void step() const;
  /// The same, but nothing changes if the one element of `skip` is nonzero. Compiled and lazy code
  /// decide that without reading it.
  void step_unless(const Tensor& skip) const;
  /// Makes every gradient undefined.
  void zero_grad() const;

  /// Those of all groups, in order.
  Tensors parameters() const;

  size_t group_count() const { return groups_.size(); }
  /// The rate that a group was constructed with.
  double initial_lr(size_t group = 0) const { return group_at(group).initial_lr; }
  /// A group's learning rate, as float64 without dimensions. Compiled code may write to it.
  const Tensor& lr(size_t group = 0) const { return group_at(group).lr; }
  /// These throw TraceError inside `compile`, where the number would be compiled in.
  void set_lr(double lr) const;
  void set_lr(size_t group, double lr) const;

  /// "param_groups.G.lr", "state.P.NAME" where P counts parameters through all groups, and
  /// "state.NAME" for what belongs to all of them. The tensors share the optimizer's memory.
  StateDict state_dict() const;
  /// Copies the values in. Unless all names and sizes agree, it throws and changes nothing.
  void load_state_dict(const StateDict& state) const;

 protected:
  /// A parameter and what the optimizer remembers about it.
  struct Entry {
    Tensor parameter;
    size_t group = 0;
    StateDict state;
  };

  /// `name` starts error messages.
  explicit Optimizer(std::string name);

  /// For constructors. Each of `like_parameter` names a state tensor that starts as zeros like the
  /// parameter. If `counts_steps`, "step" is the number of updates so far, the running one
  /// included.
  void add_group(const Tensors& parameters, double lr,
                 const std::vector<std::string>& like_parameter, bool counts_steps);
  /// For state that belongs to all parameters together.
  void set_shared_state(StateDict state) { shared_state_ = std::move(state); }
  const StateDict& shared_state() const { return shared_state_; }
  void expect_parameters() const;
  /// Throws unless 0 <= value < limit.
  void expect_in_range(std::string_view hyperparameter, double value, double limit) const;
  void expect_nonnegative(std::string_view hyperparameter, double value) const;

  /// Changes the parameter and its state in place. Grad mode is off.
  virtual void update(const Entry& entry, const Tensor& grad) const = 0;
  /// `grad + weight_decay * parameter`.
  static Tensor with_weight_decay(const Tensor& grad, const Tensor& parameter, double weight_decay);

 private:
  struct Group {
    double initial_lr = 0;
    Tensor lr;
  };

  /// These make the program being traced depend on this very optimizer.
  const std::vector<Entry>& entries() const;
  const Group& group_at(size_t group) const;
  void expect_state_fits(size_t index) const;
  /// Updates the entry, unless the bool `skip` holds or its gradient turns out not to exist.
  void advance(const Entry& entry, Tensor skip = {}) const;

  std::string name_;
  std::vector<Group> groups_;
  std::vector<Entry> entries_;
  StateDict shared_state_;
  detail::Watchable watchable_;
};

}  // namespace taper::optim

TAPER_API_END
