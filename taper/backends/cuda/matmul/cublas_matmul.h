#pragma once

#include "taper/backends/cuda/matmul/product.h"

namespace taper::detail::cuda {

/// Opens cuBLASLt on first use.
bool has_cublas();

/// Returns false if cuBLASLt is absent or has no kernel for the product, whose batch must have one
/// dimension at most.
bool try_cublas(const Product& product);

}  // namespace taper::detail::cuda
