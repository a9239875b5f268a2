#include "cli/loss.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace cli {
namespace {

bool is_loss_function(const taper::OperatorCall& call) {
  const std::string_view name = call.name();
  if (name == "pow") {
    const auto exponent = call.get<taper::Operand>("exponent");
    return !exponent.is_tensor() && exponent.scalar().to_float().value() == 2;
  }
  return name.find("_loss") != std::string_view::npos || name.starts_with("binary_cross_entropy") ||
         name == "kl_div" || name == "square" || name == "abs";
}

/// Whether it gives losses if its operands that have gradients are losses.
bool keeps_losses(const taper::OperatorCall& call) {
  static const std::set<std::string_view> names = {
      "add",     "mul",     "div",   "sum",        "mean",        "sqrt",  "to",      "clone",
      "reshape", "flatten", "stack", "contiguous", "masked_fill", "where", "squeeze", "cat"};
  return call.is_view() || names.contains(call.name());
}

/// Notes which tensors hold the unreduced results of loss functions, weighted or added up.
class LossWatch {
 public:
  bool holds_losses(const Tensor& x) const { return losses_.contains(x.handle()); }

  Tensors run(const taper::OperatorCall& call) {
    const auto is_loss_or_factor = [&](const Tensor& x) {
      return !x.requires_grad() || holds_losses(x);
    };
    const bool gives_losses =
        is_loss_function(call) ||
        (keeps_losses(call) && std::ranges::all_of(call.tensors(), is_loss_or_factor));
    Tensors results = call.run();
    for (const Tensor& result : results) {
      if (!result.defined()) continue;
      if (gives_losses && result.requires_grad()) {
        losses_.insert(result.handle());
      } else {
        losses_.erase(result.handle());  // An in-place operator may have changed it.
      }
    }
    return results;
  }

 private:
  std::set<std::weak_ptr<const void>, std::owner_less<>> losses_;
};

}  // namespace

Tensor loss_of(const std::function<Tensors()>& call_model, const std::vector<std::string>& names,
               int64_t batch_size) {
  LossWatch watch;
  const Tensors outputs = [&] {
    const taper::FunctionMode mode(
        [&](const taper::OperatorCall& call) { return watch.run(call); });
    return call_model();
  }();
  const auto is_number = [&](const Tensor& x) {
    return x.defined() && (x.dim() == 0 || (batch_size > 1 && x.numel() == 1));
  };
  const Tensor& first = objective_of(outputs);
  if (is_number(first) || watch.holds_losses(first)) return first.mean();

  const size_t number = std::ranges::find_if(outputs, is_number) - outputs.begin();
  throw taper::ShapeError(fmt::format(
      "the model's first output is {}{} and does not come from a loss function, so minimizing it "
      "would not train the model. Export a module that returns its loss first, as one number.{}",
      to_string(first.dtype()), to_string(first.sizes()),
      number < outputs.size() ? fmt::format(" Is that its output {:?}?", names[number]) : ""));
}

}  // namespace cli
