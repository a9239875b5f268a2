// Names what loading and calling a saved program takes, so that the link fails if the build has
// picked none of the library's objects. See ../CMakeLists.txt.

#include "taper/backends/cpu/loader/machine_code.h"
#include "taper/runtime/saved_program.h"

extern "C" void use_the_runtime(const char* bytes) {
  taper::detail::cpu::load_object(bytes);
  taper::detail::runtime::LoadedProgram(bytes).call({});
}
