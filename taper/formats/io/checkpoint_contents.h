#pragma once

// What checkpoints hold, whether in one file or in shards. `path` is for messages.

#include <cstdint>

#include "taper/core/base/export.h"
#include "taper/formats/io/checkpoint.h"

namespace taper::detail {

/// "model.NAME" and "optimizer.NAME". The tensors share their owners' memory.
TAPER_API StateDict joint_state(const nn::Module& model, const optim::Optimizer& optimizer);
/// Copies `stored` into `target`, or throws and changes nothing.
TAPER_API void restore_joint_state(const std::filesystem::path& path, const StateDict& target,
                                   const StateDict& stored);

/// `own`, and the caller's entries under keys that cannot clash with those.
TAPER_API Metadata with_user_metadata(Metadata own, const Metadata& user);
TAPER_API Metadata user_metadata(const Metadata& stored);

/// These throw IoError.
TAPER_API uint64_t checkpoint_number(const std::filesystem::path& path, const Metadata& stored,
                                     const char* key);
TAPER_API void expect_checkpoint_format(const std::filesystem::path& path, const Metadata& stored,
                                        const char* key, uint64_t newest);

}  // namespace taper::detail
