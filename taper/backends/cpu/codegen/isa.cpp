#include "taper/backends/cpu/codegen/isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "taper/core/base/fail.h"

namespace taper::detail::cpu {
namespace {

// A CPU that runs one runs all that follow it.
constexpr std::array known_isas = {isa_avx512, isa_avx2, isa_sse};

std::span<const Isa> isas_from(std::string_view best) {
  return {std::ranges::find(known_isas, best, &Isa::name), known_isas.end()};
}

std::span<const Isa> isas_of_host() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) return isas_from(isa_avx512.name);
  if (__builtin_cpu_supports("x86-64-v3")) return isas_from(isa_avx2.name);
  if (__builtin_cpu_supports("x86-64-v2")) return isas_from(isa_sse.name);
  fail<Error>("Taper needs a CPU with SSE4.2. In a virtual machine, expose the host's CPU model.");
}

}  // namespace

std::span<const Isa> usable_isas() {
  const std::span<const Isa> host = isas_of_host();
  const char* limit = std::getenv("TAPER_CPU");
  if (limit == nullptr || *limit == '\0') return host;
  const std::span<const Isa> allowed = isas_from(limit);
  if (allowed.empty())
    fail<ValueError>("TAPER_CPU is \"{}\", but must be sse, avx2 or avx512.", limit);
  return allowed.size() < host.size() ? allowed : host;
}

}  // namespace taper::detail::cpu
