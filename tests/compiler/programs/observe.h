#pragma once

// Runs a program, and records everything that its caller could see.

#include "tests/compiler/programs/program.h"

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
  /// Whether a gradient has been given a history. Compiled code may multiply its sums term by term.
  bool follows_create_graph = false;
};

/// The calls whose sizes no earlier call had.
struct ResizedCalls {
  int64_t all = 0;
  /// Those that needed no new program, and those of them with a size that had become 0 or 1.
  int64_t reusing = 0;
  int64_t reusing_at_0_or_1 = 0;
};

struct History {
  enum class Ending : uint8_t {
    Finished,
    Error,
    VersionCheck,  // A backward pass outside the function met a tensor that had changed.
    Refusal,       // The transform threw TraceError for something that its manual rules out.
    Fault,         // An error that no program should cause.
  };

  std::vector<Snapshot> snapshots;
  Ending ending = Ending::Finished;
  std::string error;
  /// The coarsest dtype of the floats that may have been rounded. Only an eager run sees them all.
  std::optional<DType> rounded;
  ResizedCalls resized_calls;
  /// How many snapshots precede the first `resize_` of an empty tensor that has an offset.
  size_t before_resizing_empty = SIZE_MAX;
};

enum class Way : uint8_t { Eager, Compiled, Functionalized };

History observe(const Program& program, Way way);

/// Whether, after so many snapshots of an eager run, a backward pass from all of the caller's
/// tensors to all leaves would end in a version check.
bool whole_backward_fails(const Program& program, size_t snapshots);

}  // namespace taper::test
