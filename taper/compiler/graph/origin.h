#pragma once

#include <map>
#include <string>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::fx {

using Tags = std::map<std::string, std::string>;

/// Where a node came from. Passes hand it on to the nodes that take its place.
struct Origin {
  /// The innermost module that was running, as in "blocks.0.qkv".
  std::string module_path;
  /// As in "model.cpp:41". Empty if the traced code has no debug information (-g1 is enough).
  std::string location;
  /// The user's own.
  Tags tags;
};

}  // namespace taper::fx

TAPER_API_END
