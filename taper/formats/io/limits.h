#pragma once

// What a file may ask of a reader, so that a small one cannot take long or fill the memory.
// docs/limits.md lists these.

#include <cstdint>
#include <string_view>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {

struct Limit {
  uint64_t most;
  std::string_view unit;

  /// Throws an IoError, to which the caller adds the path.
  void check(uint64_t count) const {
    if (count > most) fail<IoError>("it is over the limit of {} {}.", most, unit);
  }
};

namespace limits {

inline constexpr Limit file_bytes = {uint64_t{1} << 40, "bytes in a file"};
inline constexpr Limit description_bytes = {uint64_t{128} << 20,
                                            "bytes in a graph, a pickle or a list of contents"};
inline constexpr Limit json_values = {10'000'000, "values in a JSON text"};
inline constexpr Limit json_nesting = {512, "levels of nesting in a JSON text"};
inline constexpr Limit nesting = {32, "levels of nested subgraphs or containers"};
inline constexpr Limit nodes = {1'000'000, "nodes"};
/// Each makes at most one object, and a tensor takes about thirty.
inline constexpr Limit pickle_instructions = {4'000'000, "instructions in a pickle"};
inline constexpr Limit name_bytes = {1000, "bytes in the name of a weight, an input or an output"};
inline constexpr Limit rank = {max_rank, "dimensions in a tensor"};

}  // namespace limits
}  // namespace taper::detail
