#pragma once

// The safetensors format, which PyTorch and most other frameworks read and write.

#include <filesystem>
#include <map>
#include <string>

#include "taper/core/base/export.h"
#include "taper/nn/state_dict.h"

TAPER_API_BEGIN

namespace taper {

/// Free-form text, in UTF-8.
using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  StateDict tensors;
  Metadata metadata;
};

/// Throws IoError, with the reason, for anything but a whole and consistent file. A path that ends
/// in ".json" is an index of shards, as Hugging Face's `model.safetensors.index.json` is.
Safetensors load_safetensors(const std::filesystem::path& path);

/// Saves each tensor's values, whatever its strides; tensors that share memory load as separate
/// ones, and a wrapper subclass as its plain values. If the file is read-only or writing fails, as
/// on a full disk, it throws IoError and an earlier file stays whole.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const Metadata& metadata = {});

}  // namespace taper

TAPER_API_END
