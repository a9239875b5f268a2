#include "taper/ops/functions/reduction.h"

namespace taper {
namespace {

UniqueValues as_unique_values(const Tensors& results) {
  return {results[0], results[1], results[2]};
}

}  // namespace

UniqueValues unique(const Tensor& x, const UniqueOptions& options) {
  if (options.dim) {
    return as_unique_values(detail::call_named_all(
        "unique_dim", {x, *options.dim, true, options.return_inverse, options.return_counts}));
  }
  return as_unique_values(
      detail::call_named_all("_unique2", {x, true, options.return_inverse, options.return_counts}));
}

UniqueValues unique_consecutive(const Tensor& x, const UniqueOptions& options) {
  return as_unique_values(detail::call_named_all(
      "unique_consecutive", {x, options.return_inverse, options.return_counts, options.dim}));
}

}  // namespace taper
