#pragma once

// The C++ functions that call operators by name, and those of torch.nn.functional that are made of
// several operators. No definition of an operator includes these, so a body may have its operator's
// name.

#include "taper/ops/functions/activation.h"
#include "taper/ops/functions/creation.h"
#include "taper/ops/functions/indexing.h"
#include "taper/ops/functions/layers.h"
#include "taper/ops/functions/loss.h"
#include "taper/ops/functions/pointwise.h"
#include "taper/ops/functions/products.h"
#include "taper/ops/functions/reduction.h"
#include "taper/ops/functions/shapes.h"
#include "taper/ops/functions/spatial.h"
#include "taper/ops/functions/special.h"
#include "taper/ops/ops.h"
