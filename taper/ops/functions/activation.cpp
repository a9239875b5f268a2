#include "taper/ops/functions/activation.h"

#include <limits>

#include "taper/core/base/fail.h"
#include "taper/ops/ops.h"

namespace taper {

Tensor softsign(const Tensor& x) { return x / (abs(x) + 1); }

Tensor tanhshrink(const Tensor& x) { return x - tanh(x); }

Tensor softmin(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  return softmax(-x, dim, dtype);
}

Tensor gumbel_softmax(const Tensor& logits, double tau, bool hard, int64_t dim) {
  if (!(tau > 0)) detail::fail<ValueError>("gumbel_softmax: tau is {}, but must be positive.", tau);
  // A draw of zero would make the noise infinite.
  const Tensor draws =
      clamp(rand_like(logits, compute_dtype(logits.dtype())), std::numeric_limits<float>::min());
  Tensor soft = to(softmax((logits - log(-log(draws))) / tau, dim), logits.dtype());
  if (!hard) return soft;
  return scatter(zeros_like(soft), dim, argmax(soft, dim, KeepDim::Yes), 1) + (soft - detach(soft));
}

}  // namespace taper
