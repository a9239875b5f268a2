#pragma once

#include <string_view>

#include "taper/core/base/fail.h"

namespace taper::detail::pt2 {

/// Throws that the file is damaged in the way that `how` says. The caller adds the path.
[[noreturn]] inline void damaged(std::string_view how) {
  fail<IoError>("it is damaged: {}. Copy it again, or save it again from PyTorch.", how);
}

}  // namespace taper::detail::pt2
