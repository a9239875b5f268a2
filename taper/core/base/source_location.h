#pragma once

#include <string>
#include <vector>

namespace taper::detail {

/// The line of the user's program that led to a point in Taper. Holds only return addresses.
class SourceLocation {
 public:
  /// Walks the stack, which takes microseconds: call it while tracing, never on the eager path.
  static SourceLocation capture();

  const std::vector<void*>& return_addresses() const { return return_addresses_; }

 private:
  std::vector<void*> return_addresses_;
};

/// `file:line` of the innermost call that is neither Taper's nor the standard library's. Empty if
/// that code has no debug information (-g1 is enough). The first call reads the program's file.
std::string to_string(const SourceLocation& location);

}  // namespace taper::detail
