#pragma once

// Where the commands write, and that they destroy nothing that they read.

#include <taper/taper.h>

#include <filesystem>

#include "cli/options.h"

namespace cli {

/// Finds an output path that cannot be written, or that holds a source, before the work and not
/// after.
void check_destination(const std::filesystem::path& file, const Options& options);

/// Whether writing to the two paths would write one file, whether or not that exists.
bool are_one_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// Where `taper train` keeps the checkpoint for a file of weights: a folder of shards, or a file.
std::filesystem::path checkpoint_beside(const std::filesystem::path& weights, bool is_sharded);

/// That of a safetensors file. It is empty for any other path.
taper::Metadata metadata_or_none(const std::filesystem::path& file);

}  // namespace cli
