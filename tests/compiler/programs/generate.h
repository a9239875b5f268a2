#pragma once

#include "tests/compiler/programs/program.h"

namespace taper::test {

/// Long axes reach vector loops, split reductions, libraries and threads.
enum class Axes : bool { Short, Long };

/// The same program for the same seed. Most run to their end without an error.
Program generate_program(uint64_t seed, Axes axes = Axes::Short);

}  // namespace taper::test
