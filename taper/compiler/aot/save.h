#pragma once

#include "taper/compiler/aot/specialization.h"
#include "taper/runtime/saved_program.h"

namespace taper::detail {

/// Saves the program that serves a call, and compiles it first if there is none. Nothing runs. See
/// `runtime::save_program` for `names`.
template <class Signature, class... Arguments>
runtime::SavedProgram save_compiled(const Compiled<Signature>& compiled,
                                    const runtime::NamedTensors& names,
                                    const Arguments&... arguments) {
  runtime::SavedProgram saved;
  const auto save = [&](const Specialization& found) {
    saved = runtime::save_program(found.program(), found.environment(), names);
  };
  CompiledAccess::with_program(save, compiled, arguments...);
  return saved;
}

}  // namespace taper::detail
