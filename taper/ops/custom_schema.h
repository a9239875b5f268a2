#pragma once

#include "taper/core/tensor/schema.h"
#include "taper/ops/custom.h"

namespace taper::detail {

/// Throws ValueError unless the schema prints and parses back, and fits the C++ signature.
Schema read_custom_schema(const CustomDefinition& definition);

}  // namespace taper::detail
