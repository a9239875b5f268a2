#pragma once

#include "tests/compiler/programs/program.h"

namespace taper::test {

/// Drops calls, results and steps for as long as the program still `fails`.
Program shrink(Program program, const std::function<bool(const Program&)>& fails);

}  // namespace taper::test
