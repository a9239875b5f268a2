#pragma once

// What checkpoints hold, whether in one file or in shards. `path` is for messages.

#include <cstdint>

#include "taper/formats/io/checkpoint.h"

namespace taper::detail {

/// "model.NAME" and "optimizer.NAME". The tensors share their owners' memory.
StateDict joint_state(const nn::Module& model, const optim::Optimizer& optimizer);
/// Copies `stored` into `target`, or throws and changes nothing.
void restore_joint_state(const std::filesystem::path& path, const StateDict& target,
                         const StateDict& stored);

/// `own`, and the caller's entries under keys that cannot clash with those.
Metadata with_user_metadata(Metadata own, const Metadata& user);
Metadata user_metadata(const Metadata& stored);

/// These throw IoError.
uint64_t checkpoint_number(const std::filesystem::path& path, const Metadata& stored,
                           const char* key);
void expect_checkpoint_format(const std::filesystem::path& path, const Metadata& stored,
                              const char* key, uint64_t newest);

}  // namespace taper::detail
