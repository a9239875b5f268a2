#pragma once

#include <cstdint>
#include <string_view>

namespace taper::detail::cpu {

inline constexpr int cache_line = 64;

/// The instruction sets that kernels are generated for: levels 2, 3 and 4 of x86-64.
enum class Isa : uint8_t { Sse, Avx2, Avx512 };

/// The widest set that this CPU runs, narrowed by TAPER_CPU ("sse", "avx2" or "avx512").
Isa selected_isa();

std::string_view name_of(Isa isa);

constexpr int register_bytes(Isa isa) { return 16 << static_cast<int>(isa); }

}  // namespace taper::detail::cpu
