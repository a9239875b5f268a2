#include "examples/gpt/checkpoint.h"

#include <fmt/format.h>
#include <unistd.h>

#include <stdexcept>

namespace gpt {
namespace {

namespace fs = std::filesystem;

/// The first of "run.1.safetensors", "run.2.safetensors", ... that is free.
fs::path numbered(const fs::path& path) {
  for (int64_t number = 1;; ++number) {
    fs::path name = path.parent_path() /
                    fmt::format("{}.{}{}", path.stem().string(), number, path.extension().string());
    if (!fs::exists(fs::symlink_status(name))) return name;
  }
}

}  // namespace

void prepare_checkpoint(const Options& options) {
  const auto refuse = [&](std::string_view reason) {
    throw std::runtime_error(
        fmt::format("cannot write the checkpoint {:?}: {}", options.checkpoint.string(), reason));
  };
  const fs::path path = fs::current_path() / options.checkpoint;
  std::error_code error;
  const bool is_sharded = options.parallel != Parallel::None;
  const fs::path folder = is_sharded ? path : path.parent_path();
  if (!is_sharded && (!path.has_filename() || fs::is_directory(path, error)))
    refuse("it is a folder");
  if (is_sharded && fs::is_regular_file(path, error)) refuse("--parallel needs a folder");
  fs::create_directories(folder, error);
  if (error) refuse(error.message());
  // Only now does a path such as "new/../text" lead anywhere.
  const fs::path file = is_sharded ? folder / "index.safetensors" : path;
  if (options.file && fs::equivalent(file, *options.file, error)) refuse("it is the text itself");
  if (access(folder.c_str(), W_OK) != 0) refuse("its folder is read-only");
  if (fs::exists(file, error) && access(file.c_str(), W_OK) != 0) refuse("it is read-only");
}

void keep_earlier_checkpoint(const Options& options) {
  const fs::path& path = options.checkpoint;
  const bool is_sharded = options.parallel != Parallel::None;
  if (!fs::is_regular_file(is_sharded ? path / "index.safetensors" : path)) return;
  const fs::path kept = numbered(is_sharded ? path / "earlier" : path);
  if (is_sharded) {
    fs::create_directory(kept);
    for (const fs::path& file : fs::directory_iterator(path)) {
      const std::string name = file.filename();
      if (name == "index.safetensors" || name.starts_with("shard-")) fs::copy(file, kept / name);
    }
  } else {
    fs::copy_file(path, kept);
  }
  fmt::print("kept the checkpoint of an earlier run as {}\n", kept.string());
}

}  // namespace gpt
