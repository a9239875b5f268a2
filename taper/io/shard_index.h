#pragma once

// Hugging Face's `model.safetensors.index.json`, which says which file holds each tensor.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace taper::detail {

/// The names of the tensors in each file. Throws IoError unless all files lie beside the index.
std::map<std::filesystem::path, std::vector<std::string>> read_shard_index(
    const std::filesystem::path& path);

}  // namespace taper::detail
