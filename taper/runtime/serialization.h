#pragma once

// The bytes of a Program. See saved_program.h.

#include <string>
#include <string_view>
#include <vector>

#include "taper/runtime/program.h"

namespace taper::detail::runtime {

/// Throws ValueError. `part` completes "cannot save a program that has ...".
[[noreturn]] void refuse_to_save(std::string_view part);

std::string write_program(const Program& program, const std::vector<std::string>& captured_names);

/// Also loads its kernels.
void read_program(std::string_view bytes, Program& program,
                  std::vector<std::string>& captured_names);

}  // namespace taper::detail::runtime
