#include "cli/destination.h"

#include <fmt/format.h>

#include "taper/formats/io/file.h"
#include "taper/formats/io/safetensors_header.h"
#include "taper/formats/io/shard_index.h"

namespace cli {
namespace {

using std::filesystem::path;

/// Follows links, also one to a file that does not exist yet.
path resolved(const path& name) {
  constexpr int most_links = 40;
  std::error_code error;
  path target = std::filesystem::absolute(name, error);
  for (int links = 0; links < most_links && std::filesystem::is_symlink(target, error); ++links)
    target = target.parent_path() / std::filesystem::read_symlink(target, error);
  const path canonical = std::filesystem::weakly_canonical(target, error);
  return error ? target : canonical;
}

/// Training may go on from its own output, and so replace it by more of the same.
bool is_output_of_training(const path& file) {
  const taper::Metadata metadata = metadata_or_none(file);
  return metadata.contains("format") && metadata.contains("step");
}

std::vector<path> sources_of(const Options& options) {
  const bool trains = options.command == Command::Train;
  std::vector<path> sources = {options.model};
  for (const std::optional<path>& file :
       {options.inputs, trains ? std::optional(options.train.data) : std::nullopt,
        options.weights}) {
    if (!file) continue;
    sources.push_back(*file);
    if (file->extension() != ".json") continue;
    for (const auto& [shard, names] : taper::detail::read_shard_index(*file))
      sources.push_back(shard);
  }
  if (!trains || !options.weights) return sources;
  if (are_one_file(*options.weights, *options.out) && is_output_of_training(*options.weights)) {
    // Once, since the same file may also be the data.
    sources.pop_back();
    return sources;
  }
  sources.push_back(checkpoint_beside(*options.weights, false));
  std::error_code missing;
  for (const auto& entry :
       std::filesystem::directory_iterator(checkpoint_beside(*options.weights, true), missing))
    sources.push_back(entry.path());
  return sources;
}

}  // namespace

bool are_one_file(const path& a, const path& b) {
  std::error_code missing;
  return resolved(a) == resolved(b) || std::filesystem::equivalent(a, b, missing);
}

void check_destination(const path& file, const Options& options) {
  for (const path& source : sources_of(options)) {
    if (!are_one_file(file, source)) continue;
    throw taper::IoError(fmt::format(
        "writing {} would replace a file that is read. Choose another path.", file.string()));
  }
  const taper::detail::AtomicFile trial(file);
}

path checkpoint_beside(const path& weights, bool is_sharded) {
  return resolved(weights) += is_sharded ? ".shards" : ".resume";
}

taper::Metadata metadata_or_none(const path& file) try {
  return taper::detail::read_safetensors_metadata(file);
} catch (const taper::IoError&) {
  return {};
}

}  // namespace cli
