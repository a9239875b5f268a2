#include "taper/nn/thin_layers.h"

#include "taper/core/base/fail.h"
#include "taper/ops/nn/ctc_loss.h"
#include "taper/ops/nn/fractional_pooling.h"
#include "taper/ops/nn/multilabel_loss.h"
#include "taper/ops/nn/unpooling.h"
#include "taper/ops/random/distributions.h"

namespace taper::nn {
namespace {

/// A pair of widths for each of `rank` dimensions.
Shape sides(const Dims& widths, int64_t rank) {
  if (widths.size() == 1) return Shape(2 * rank, widths.front());
  if (std::ssize(widths) != 2 * rank) {
    detail::fail<ValueError>("a layer that pads {} dimensions needs 1 or {} widths, not {}.", rank,
                             2 * rank, to_string(widths));
  }
  return {widths.begin(), widths.end()};
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists of parameters.
#define TAPER_THIN_LAYER(Name, parameters, result, ...) \
  Name::Name parameters                                 \
      : ThinLayer([=]([[maybe_unused]] const Module& self, __VA_ARGS__) { return result; }) {}
// NOLINTEND(bugprone-macro-parentheses)
#define TAPER_LAYER(...) TAPER_THIN_LAYER(__VA_ARGS__, const Tensor& x)
#define TAPER_LAYER_OF_2(...) TAPER_THIN_LAYER(__VA_ARGS__, const Tensor& x, const Tensor& y)
#define TAPER_LAYER_OF_3(...) \
  TAPER_THIN_LAYER(__VA_ARGS__, const Tensor& x, const Tensor& y, const Tensor& z)
#define TAPER_LAYER_OF_4(...) \
  TAPER_THIN_LAYER(__VA_ARGS__, const Tensor& x, const Tensor& y, const Tensor& z, const Tensor& w)
#define TAPER_OR(...)
#include "taper/nn/thin_layer_list.h"

}  // namespace taper::nn
