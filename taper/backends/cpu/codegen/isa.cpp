#include "taper/backends/cpu/codegen/isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "taper/core/base/fail.h"

namespace taper::detail::cpu {
namespace {

constexpr std::array<std::string_view, 3> names = {"sse", "avx2", "avx512"};

Isa host_isa() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) return Isa::Avx512;
  if (__builtin_cpu_supports("x86-64-v3")) return Isa::Avx2;
  if (__builtin_cpu_supports("x86-64-v2")) return Isa::Sse;
  fail<Error>("Taper needs a CPU with SSE4.2. In a virtual machine, expose the host's CPU model.");
}

}  // namespace

Isa selected_isa() {
  const char* limit = std::getenv("TAPER_CPU");
  if (limit == nullptr || *limit == '\0') return host_isa();
  const auto* found = std::ranges::find(names, limit);
  if (found == names.end()) {
    fail<ValueError>("TAPER_CPU is \"{}\", but must be sse, avx2 or avx512.", limit);
  }
  return std::min(host_isa(), static_cast<Isa>(found - names.begin()));
}

std::string_view name_of(Isa isa) { return names.at(static_cast<size_t>(isa)); }

}  // namespace taper::detail::cpu
