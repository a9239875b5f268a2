#pragma once

// Hashes that tell whether two runs had the same files or tensors. They are stored in checkpoints,
// so they must not change between versions.

#include <taper/taper.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace cli {

std::string digest_of_text(std::string_view text);
std::string digest_of_file(const std::filesystem::path& path);
/// Of the names, dtypes, sizes and elements.
std::string digest_of_tensors(const taper::StateDict& tensors);

}  // namespace cli
