#pragma once

#include <functional>
#include <span>
#include <utility>

#include "taper/core/tensor/argument.h"

namespace taper::detail {

/// What a gradient rule describes itself to. Autograd implements it.
///
///     tape.gradient(a, [](const Tensor& grad, const Operand& b) { return grad * b; }, b);
///
/// Tensors that a rule needs are listed after it and never captured: the tape then checks that
/// they have not changed, frees them after use, and gives them a history for higher derivatives.
/// The tape sums a gradient over broadcast dimensions and casts it to its input's dtype. An
/// undefined gradient means that none flows.
class Tape {
 public:
  /// Maps the results' gradients, of which some may be undefined, to one gradient per input.
  /// `needed` tells which inputs the caller wants.
  using Rule =
      std::function<Results(const Results& grads, std::span<const bool> needed, Arguments saved)>;

  virtual ~Tape() = default;

  virtual const Results& results() const = 0;
  const Tensor& result() const { return results().front(); }

  /// Whether `input` is a tensor that requires a gradient.
  virtual bool needs(const Operand& input) const = 0;

  /// Records one rule for several inputs. Does nothing if none of them needs a gradient.
  virtual void gradients(const Results& inputs, Rule rule, ArgumentList saved) = 0;

  /// Records `rule(grad, saved...)` as the gradient of `input` from the first result.
  template <class Function, class... Saved>
  void gradient(const Operand& input, Function rule, const Saved&... saved) {
    if (!needs(input)) return;
    gradients(
        {input.tensor()},
        [rule = std::move(rule)](const Results& grads, std::span<const bool>, Arguments values) {
          return Results{
              apply<Saved...>(rule, grads[0], values, std::index_sequence_for<Saved...>())};
        },
        {Argument(saved)...});
  }

 protected:
  Tape() = default;
  Tape(const Tape&) = default;
  Tape& operator=(const Tape&) = default;

 private:
  template <class... Saved, class Function, size_t... I>
  static Tensor apply(const Function& rule, const Tensor& grad, [[maybe_unused]] Arguments values,
                      std::index_sequence<I...> /*positions*/) {
    return grad.defined() ? rule(grad, unbox<Saved>(values[I])...) : Tensor();
  }
};

}  // namespace taper::detail
