#pragma once

// Finding operators by name, and matching arguments with their parameters.

#include <string_view>
#include <vector>

#include "taper/compiler/fx/argument.h"
#include "taper/core/base/export.h"
#include "taper/core/tensor/schema.h"

TAPER_API_BEGIN

namespace taper::fx {

/// The schemas that a name stands for; none if it is unknown. "aten::max" stands for all its
/// overloads, and "aten::max.dim" and "aten::max.default" for one each. Without a namespace, a name
/// is looked up in "aten" and then in "prims".
std::vector<Schema> overloads(std::string_view op);

struct NormalizedCall {
  Schema schema;
  /// One for each parameter, in order and by name, with defaults filled in.
  Keywords arguments;
};

/// Chooses the overload that takes the arguments with the fewest conversions, and then defaults.
/// Throws ValueError, listing the candidates, if none fits or several tie.
NormalizedCall normalize(std::string_view op, const Arguments& arguments,
                         const Keywords& keywords = {});
NormalizedCall normalize(const std::vector<Schema>& candidates, const Arguments& arguments,
                         const Keywords& keywords = {});

}  // namespace taper::fx

TAPER_API_END
