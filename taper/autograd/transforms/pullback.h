#pragma once

// What the derivatives of whole functions share.

#include <functional>
#include <optional>

#include "taper/autograd/derivatives.h"

namespace taper::detail {

using TensorsFunction = std::function<Tensors(const Tensors&)>;

/// Whether results get a history: as asked, or without a choice if they depend on a tensor that
/// requires a gradient.
using GraphChoice = std::optional<CreateGraph>;

/// One call of a function, of which gradients are then taken. What does not depend on something has
/// a derivative of zero.
class Pullback {
 public:
  Pullback(const TensorsFunction& function, const Tensors& inputs, GraphChoice choice);

  Tensors outputs() const;
  /// The inputs' gradients, for one weight per output.
  Tensors operator()(const Tensors& weights) const { return pull_back(outputs_, weights); }
  /// Of the only output, which must have one element. `caller` is for the message.
  Tensors gradients(std::string_view caller) const;
  /// Entry `[o][i]` has the sizes of output `o` followed by those of input `i`.
  std::vector<Tensors> jacobians() const;

 private:
  Tensors pull_back(const Tensors& outputs, const Tensors& weights) const;
  /// The derivatives of `count` elements of an output from `first` on, as rows.
  Tensors rows_at_once(const Tensor& output, const SymInt& first, const SymInt& count) const;
  Tensors rows_in_batches(const Tensor& output) const;
  Tensors rows_one_by_one(const Tensor& output) const;

  Tensors variables_;
  Tensors outputs_;
  bool keeps_history_ = false;
};

JvpResult run_jvp(const TensorsFunction& function, const Tensors& inputs, const Tensors& tangents,
                  GraphChoice choice);

/// The rows from `first` on of the identity matrix for the elements of `model`, each with its
/// sizes.
Tensor basis_rows(const Tensor& model, const SymInt& first, const SymInt& count);

}  // namespace taper::detail
