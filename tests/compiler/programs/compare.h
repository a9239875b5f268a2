#pragma once

#include "tests/compiler/programs/observe.h"

namespace taper::test {

struct Verdict {
  /// Empty if compiled code did what eager code did.
  std::string difference;
  /// How the comparison ended, if not by a difference.
  History::Ending ending = History::Ending::Finished;
  /// Some value was only close, in a way that a sum in another order explains.
  bool used_tolerance = false;
  /// A higher derivative differs in 16-bit floats, but not where float32 takes their place.
  bool rounds_at_other_steps = false;
  ResizedCalls resized_calls;
};

/// Runs the program both ways. Values must have equal bits, except that all NaNs are alike.
Verdict compare_with_eager(const Program& program, Way way);

}  // namespace taper::test
