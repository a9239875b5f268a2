#pragma once

#include "tests/compiler/programs/program.h"

namespace taper::test {

/// The same program for the same seed. Most run to their end without an error.
Program generate_program(uint64_t seed);

}  // namespace taper::test
