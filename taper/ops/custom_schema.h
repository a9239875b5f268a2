#pragma once

#include <optional>

#include "taper/core/tensor/schema.h"
#include "taper/ops/custom.h"

namespace taper::detail {

struct CustomSchema {
  Schema schema;
  /// Nothing for a list of any length.
  std::optional<size_t> result_count;
};

/// Throws ValueError unless the schema prints and parses back, and fits the C++ signature.
CustomSchema read_custom_schema(const CustomDefinition& definition);

}  // namespace taper::detail
