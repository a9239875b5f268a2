#pragma once

#include <span>
#include <string_view>

namespace taper::detail::cpu {

inline constexpr int cache_line = 64;

/// An instruction set that kernels are generated for. Code asks for a feature, never for a name.
struct Isa {
  /// As in TAPER_CPU.
  std::string_view name;
  std::string_view llvm_cpu;
  /// Beyond those of `llvm_cpu`.
  std::string_view llvm_features;

  // Of the vector registers.
  int register_bytes = 0;
  int register_count = 0;

  bool has_fma = false;
  /// Conversions between float16 and float32.
  bool has_f16c = false;
  /// Mask registers, with which a masked load or store costs no more than a plain one.
  bool has_masks = false;
  /// AVX-512's multiplication by a power of two.
  bool has_scalef = false;
};

inline constexpr Isa isa_sse = {
    .name = "sse", .llvm_cpu = "x86-64-v2", .register_bytes = 16, .register_count = 16};

inline constexpr Isa isa_avx2 = {
    .name = "avx2",
    .llvm_cpu = "x86-64-v3",
    // Otherwise LLVM expands each gather into a branch per lane.
    .llvm_features = "+fast-gather",
    .register_bytes = 32,
    .register_count = 16,
    .has_fma = true,
    .has_f16c = true,
};

inline constexpr Isa isa_avx512 = {
    .name = "avx512",
    .llvm_cpu = "x86-64-v4",
    .register_bytes = 64,
    .register_count = 32,
    .has_fma = true,
    .has_f16c = true,
    .has_masks = true,
    .has_scalef = true,
};

/// The sets that this CPU runs and TAPER_CPU allows, the best first. There is at least one.
std::span<const Isa> usable_isas();

inline const Isa& selected_isa() { return usable_isas().front(); }

}  // namespace taper::detail::cpu
