#pragma once

// Weights and data as PyTorch and NumPy save them. Nothing in a file is ever executed. Each
// function throws IoError with the cause and the cure. See docs/modules.md.

#include <filesystem>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper {

/// Loads the tensors that `torch.save` wrote, and skips all else. Those inside containers and other
/// objects have names such as "model.fc.weight". A tensor of a kind that Taper lacks is an error.
StateDict load_torch_tensors(const std::filesystem::path& path);

/// Loads a file from `torch.save`, `numpy.save` or `numpy.savez`, a safetensors file, or a ".json"
/// index of shards. A lone tensor or array has the empty name.
StateDict load_tensors(const std::filesystem::path& path);

/// Loads the module's state from any such file, as `load_state_dict` finds it. Whatever the file
/// keeps in other containers than the weights is skipped, even tensors of kinds that Taper lacks.
IncompatibleKeys load_weights(const std::filesystem::path& path, const nn::Module& module,
                              const LoadOptions& options = {});

}  // namespace taper

TAPER_API_END
