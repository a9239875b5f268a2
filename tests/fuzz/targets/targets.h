#pragma once

// A fuzz target for each of Taper's readers. See docs/testing.md.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace taper::test {

using Seeds = std::vector<std::string>;

struct FuzzTarget {
  const char* name;
  /// Reads the input, and uses all that it holds.
  void (*read)(std::string_view input);
  /// Inputs of which `read` takes nearly all without an error.
  Seeds (*seeds)();
};

const std::vector<FuzzTarget>& fuzz_targets();

extern const FuzzTarget graph_target;
extern const FuzzTarget npy_target;
extern const FuzzTarget pickle_target;
extern const FuzzTarget pt2_target;
extern const FuzzTarget safetensors_target;
extern const FuzzTarget sizes_target;

/// Whether `action` throws one of Taper's errors for bad input. Any other exception is a finding,
/// and passes through.
bool is_refused(const std::function<void()>& action);

/// The path of a file in memory that holds `bytes` until the next call.
std::filesystem::path file_with(std::string_view bytes);

}  // namespace taper::test
