#pragma once

#include "tests/programs/observe.h"

namespace taper::test {

struct Verdict {
  /// Empty if compiled code did what eager code did.
  std::string difference;
  /// How the comparison ended, if not by a difference.
  History::Ending ending = History::Ending::Finished;
  /// Some value was only close, after a sum of rounded floats.
  bool used_tolerance = false;
  /// Of the compiled run. See History.
  int64_t resized_calls = 0;
  int64_t reusing_calls = 0;
};

/// Runs the program both ways. Values must have equal bits, except that all NaNs are alike.
Verdict compare_with_eager(const Program& program);

}  // namespace taper::test
