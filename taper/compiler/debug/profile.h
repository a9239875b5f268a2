#pragma once

// Where the time of a call goes. See docs/debugging.md.

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

struct Profile {
  /// One run of a kernel, or one call of a library or a custom operator.
  struct Event {
    /// The operators that it computes, as in "mul, add".
    std::string name;
    /// A call's operands, or the largest value that a kernel loops over, as in "float32[8, 4]".
    std::string sizes;
    /// The paths of the modules that the operators were traced in.
    std::vector<std::string> modules;
    bool is_generated = false;
    /// On the steady clock, which all threads share.
    double start_seconds = 0;
    double seconds = 0;
    /// The system's number for the thread that made the call.
    int64_t thread = 0;
  };

  /// In the order in which they ran.
  std::vector<Event> events;
  /// Of all the work, which includes any compiling.
  double seconds = 0;
};

/// Calls `work`, and times each kernel that this thread runs in it, eager or compiled. Other
/// threads are neither seen nor slowed, and may take profiles of their own.
Profile profile(const std::function<void()>& work);

/// A table with one row for each name and sizes, the most costly first.
std::string to_string(const Profile& profile, size_t max_rows = 20);
std::ostream& operator<<(std::ostream& out, const Profile& profile);

/// JSON in the Chrome trace format, for Perfetto or chrome://tracing.
std::string chrome_trace(const Profile& profile);

}  // namespace taper

TAPER_API_END
