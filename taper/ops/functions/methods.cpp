// Tensor's methods that forward to operators.

#include "taper/core/base/fail.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/functions/functions.h"

namespace taper {
namespace {

const Tensor& assignable(const Tensor& temporary) {
  const detail::TensorImpl& impl = temporary.impl();
  if (temporary.handle().use_count() == 1 && impl.storage.use_count() == 1 &&
      !impl.storage->is_borrowed) {
    detail::fail<ValueError>(
        "the left side of this assignment is a new tensor and not a view, so the write would be "
        "lost. To assign through indices or a mask, use index_put_.");
  }
  return temporary;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment): copy_ does.
const Tensor& Tensor::operator=(const Tensor& source) && { return assignable(*this).copy_(source); }
const Tensor& Tensor::operator=(const Scalar& value) && { return assignable(*this).fill_(value); }

Tensor Tensor::operator[](const SymInt& index) const { return taper::select(*this, 0, index); }

#define TAPER_METHOD(Result, name, parameters, ...) \
  Result Tensor::name parameters const { return taper::name(*this __VA_OPT__(, ) __VA_ARGS__); }
#define TAPER_OR(...)
#include "taper/core/tensor/method_list.h"

}  // namespace taper
