#pragma once

#include <functional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

using TensorFunction = std::function<Tensors(const Tensors&)>;

struct GradcheckOptions {
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
};

/// Compares the Jacobian from autograd with central differences, for each floating output and each
/// input that requires a gradient; those must be float64. Throws AutogradError at the first
/// element that differs. The inputs are not changed.
void gradcheck(const TensorFunction& function, const Tensors& inputs,
               const GradcheckOptions& options = {});

/// The same for the function's gradient, with respect to the inputs and to the outputs' gradients.
void gradgradcheck(const TensorFunction& function, const Tensors& inputs,
                   const GradcheckOptions& options = {});

}  // namespace taper

TAPER_API_END
