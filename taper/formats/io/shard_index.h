#pragma once

// Hugging Face's `model.safetensors.index.json`, which says which file holds each tensor.

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/nn/state_dict.h"

namespace taper::detail {

/// The names of the tensors in each file. Throws IoError unless all files lie beside the index.
TAPER_API std::map<std::filesystem::path, std::vector<std::string>> read_shard_index(
    const std::filesystem::path& path);

/// The tensors of all those files, each of which `load` reads.
StateDict load_shards(const std::filesystem::path& index,
                      const std::function<StateDict(const std::filesystem::path&)>& load);

}  // namespace taper::detail
