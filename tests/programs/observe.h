#pragma once

// Runs a program, and records everything that its caller could see.

#include "tests/programs/program.h"

namespace taper::test {

struct TensorState {
  std::string name;
  /// Layout, aliasing and the like, which must be equal.
  std::string facts;
  DType dtype = DType::UInt8;
  /// The whole storage, or nothing if an earlier tensor has shown it.
  std::string bytes;
};

/// The caller's tensors after one statement.
struct Snapshot {
  std::string statement;
  std::vector<TensorState> tensors;
  /// Whether floats have been summed so far, in an order that compiling may change.
  bool follows_sum = false;
};

struct History {
  enum class Ending : uint8_t {
    Finished,
    Error,
    VersionCheck,  // A backward pass outside the function found a saved tensor changed.
    Refusal,       // A backward pass inside reached history made outside.
    Fault,         // An error that no program should cause.
  };

  std::vector<Snapshot> snapshots;
  Ending ending = Ending::Finished;
  std::string error;
  /// The coarsest dtype of the floats that may have been rounded. Only an eager run sees them all.
  std::optional<DType> rounded;
  /// The calls whose sizes no earlier call had, and those of them that needed no new program.
  int64_t resized_calls = 0;
  int64_t reusing_calls = 0;
};

History run_eagerly(const Program& program);
History run_compiled(const Program& program);

}  // namespace taper::test
