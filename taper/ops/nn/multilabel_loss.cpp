#include "taper/ops/nn/multilabel_loss.h"

#include "taper/ops/catalog.h"
#include "taper/ops/named_call.h"
#include "taper/ops/nn/loss_reduction.h"

namespace taper {
using namespace detail;
namespace {

/// The loss, and ones at the wanted classes.
Tensors multilabel_margins(const Tensor& x, const Tensor& target, LossReduction reduction) {
  check_floating(x);
  check_rank(x, "the input", 0, 2);
  const Tensor scores = with_rank(widen(x), 2);
  const Tensor listed = with_rank(target, 2);
  if (!expect_equal(listed.sizes(), scores.sizes())) {
    fail<ShapeError>("the target {} must have the sizes of the input {}.", target.sizes(),
                     x.sizes());
  }
  const Tensor is_listed = cumsum(listed == -1, 1) == 0;
  const Tensor classes = where(is_listed, listed, 0);
  const Tensor is_wanted =
      scatter_add(zeros(scores.sizes(), DType::Int64), 1, classes, to(is_listed, DType::Int64)) > 0;
  const Tensor shortfalls =
      relu(1 - unsqueeze(gather(scores, 1, classes), 2) + unsqueeze(scores, 1));
  const Tensor counts = unsqueeze(is_listed, 2) & ~unsqueeze(is_wanted, 1);
  const Tensor losses = sum(where(counts, shortfalls, 0), {1, 2}) / scores.size(1);
  return {to(reduce_losses(x.dim() == 2 ? losses : squeeze(losses, 0), reduction), x.dtype()),
          reshape(to(is_wanted, x.dtype()), target.sizes())};
}

}  // namespace

Tensor multilabel_margin_loss(const Tensor& x, const Tensor& target, LossReduction reduction) {
  return call_aten("multilabel_margin_loss", {x, target, reduction})[0];
}

void detail::register_multilabel_loss(Registry& registry) {
  Catalog catalog(registry);
  catalog.add(
      "aten::multilabel_margin_loss_forward(Tensor self, Tensor target, int reduction) "
      "-> (Tensor output, Tensor is_target)",
      multilabel_margins, {.autocast = CastPolicy::Widen});
  catalog.add("aten::multilabel_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
              [](const Tensor& x, const Tensor& target, LossReduction reduction) {
                return multilabel_margins(x, target, reduction).front();
              },
              {.autocast = CastPolicy::Widen});
}

}  // namespace taper
