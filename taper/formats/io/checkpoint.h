#pragma once

// All that a training run needs to go on exactly as if it had not stopped, in one safetensors file:
// tensors named "model.NAME", "optimizer.NAME" and "extra.OBJECT.NAME", and the random generator's
// state.

#include <filesystem>
#include <map>
#include <string>

#include "taper/core/base/export.h"
#include "taper/formats/io/safetensors.h"
#include "taper/nn/module.h"
#include "taper/optim/optimizer.h"

TAPER_API_BEGIN

namespace taper {

/// The state dicts of further objects, such as a data loader or a scheduler, by any names. Their
/// tensors share those objects' memory, so loading into them restores the objects.
using ExtraState = std::map<std::string, StateDict>;

/// `metadata` is for the caller's own state, such as the step. An earlier checkpoint at `path`
/// stays whole until the new one is.
void save_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                     const optim::Optimizer& optimizer, const Metadata& metadata = {},
                     const ExtraState& extra = {});

/// Restores the model, the optimizer, `extra` and the generator, and returns the metadata. If the
/// file does not fit them or has a newer format, it throws and changes nothing.
Metadata load_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                         const optim::Optimizer& optimizer, const ExtraState& extra = {});

}  // namespace taper

TAPER_API_END
