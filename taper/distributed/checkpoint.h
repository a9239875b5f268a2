#pragma once

// A checkpoint as a folder, in which each rank writes its own shards. Every rank of the world calls
// these, and sees the same folder. An error on one rank is thrown on all.

#include <filesystem>

#include "taper/core/base/export.h"
#include "taper/formats/io/checkpoint.h"

TAPER_API_BEGIN

namespace taper::distributed {

/// An earlier checkpoint in `folder` stays whole until the new one is. Of replicated parameters,
/// and of the metadata, the first rank's are saved. Each rank keeps its own buffers.
void save_sharded_checkpoint(const std::filesystem::path& folder, const nn::Module& model,
                             const optim::Optimizer& optimizer, const Metadata& metadata = {});

/// Restores the model, the optimizer and the generator, whatever the number of ranks and the
/// placements were and are. If the checkpoint does not fit, it throws and changes nothing.
Metadata load_sharded_checkpoint(const std::filesystem::path& folder, const nn::Module& model,
                                 const optim::Optimizer& optimizer);

}  // namespace taper::distributed

TAPER_API_END
