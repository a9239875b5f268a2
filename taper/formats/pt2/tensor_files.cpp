#include "taper/formats/pt2/tensor_files.h"

#include <set>

#include "taper/formats/io/npy.h"
#include "taper/formats/io/safetensors_header.h"
#include "taper/formats/io/shard_index.h"
#include "taper/formats/pt2/archive.h"
#include "taper/formats/pt2/pickle.h"
#include "taper/formats/pt2/reading.h"
#include "taper/formats/pt2/storages.h"
#include "taper/nn/state_names.h"

namespace taper {
namespace detail::pt2 {
namespace {

using SavedTensors = std::vector<SavedTensor>;

SavedTensors listed(const StateDict& tensors) {
  SavedTensors saved;
  for (const auto& [name, tensor] : tensors) saved.push_back({name, tensor});
  return saved;
}

SavedTensors without_gradients(const Pickle& pickle) {
  SavedTensors saved = pickle.saved_tensors();
  for (const SavedTensor& one : saved) {
    if (one.tensor.defined()) one.tensor.requires_grad_(false);
  }
  return saved;
}

SavedTensors read_torch_archive(const Zip& zip) {
  refuse_compiled_model(zip);
  if (!zip.folder_of("data.pkl"))
    fail<IoError>("it is not from torch.save. For a .pt2 file, call load_exported.");
  return without_gradients(Pickle(zip));
}

SavedTensors read_npy(const InputFile& file) {
  const std::optional<Tensor> array = parse_npy(read_bytes(file, {0, file.size()}));
  if (!array) fail<IoError>("it holds text. Save an array of numbers.");
  return {{"", *array}};
}

SavedTensors read_archive(const Zip& zip) {
  constexpr std::string_view suffix = ".npy";
  const std::vector<std::string> entries = zip.find([&](std::string_view name) {
    return name.ends_with(suffix) && !name.starts_with("__MACOSX/");
  });
  if (entries.empty()) return read_torch_archive(zip);
  SavedTensors saved;
  for (const std::string& entry : entries) {
    const std::string name = entry.substr(0, entry.size() - suffix.size());
    const Tensor bytes = read_bytes(zip, entry);
    try {
      if (const std::optional<Tensor> array = parse_npy(bytes)) saved.push_back({name, *array});
    } catch (const IoError& error) {
      fail<IoError>("the array {:.200?}: {}", name, error.what());
    }
  }
  return saved;
}

/// The contents tell the format, since ".pt", ".bin" and ".ckpt" are used for anything.
SavedTensors read_one_file(const std::filesystem::path& path) {
  const InputFile file(path);
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 9));
  if (start.starts_with(npy_magic)) return reading("", path, [&] { return read_npy(file); });
  if (Pickle::is_legacy(file))
    return reading("", path, [&] { return without_gradients(Pickle(file)); });
  // The length of a safetensors header can begin as any other format does.
  if (!starts_as_safetensors(start) && (start.starts_with("PK") || start.starts_with('\x80')))
    return reading("", path, [&] { return read_archive(Zip(path)); });
  try {
    return listed(load_safetensors(path).tensors);
  } catch (const IoError& error) {
    if (starts_as_safetensors(start)) throw;
    fail<IoError>("{}\nTensors must come from safetensors, torch.save, numpy.save or numpy.savez.",
                  error.what());
  }
}

StateDict readable_tensors(const std::filesystem::path& path, const SavedTensors& saved) {
  return reading("", path, [&] { return Pickle::by_name(saved); });
}

SavedTensors read_any_file(const std::filesystem::path& path) {
  if (path.extension() != ".json") return read_one_file(path);
  return listed(load_shards(path, [](const std::filesystem::path& shard) {
    return readable_tensors(shard, read_one_file(shard));
  }));
}

}  // namespace
}  // namespace detail::pt2

namespace pt2 = detail::pt2;

StateDict load_torch_tensors(const std::filesystem::path& path) {
  return pt2::reading("", path, [&] {
    const detail::InputFile file(path);
    return pt2::Pickle::by_name(pt2::Pickle::is_legacy(file)
                                    ? pt2::without_gradients(pt2::Pickle(file))
                                    : pt2::read_torch_archive(pt2::Zip(path)));
  });
}

StateDict load_tensors(const std::filesystem::path& path) {
  return pt2::readable_tensors(path, pt2::read_any_file(path));
}

IncompatibleKeys load_weights(const std::filesystem::path& path, const nn::Module& module,
                              const LoadOptions& options) {
  pt2::SavedTensors saved = pt2::read_any_file(path);
  StateDict all;
  for (const pt2::SavedTensor& one : saved) all.emplace(one.name, one.tensor);
  const detail::NameMatch match = detail::match_names(module.state_dict(), all, options);

  std::set<std::string_view> used;
  for (const auto& [name, saved_name] : match.saved_as) used.insert(saved_name);
  std::set<size_t> containers;
  for (const pt2::SavedTensor& one : saved) {
    if (used.contains(one.name)) containers.insert(one.container);
  }
  // A tensor among the weights that the module lacks shows that they are another model's.
  std::erase_if(saved, [&](const pt2::SavedTensor& one) {
    const bool is_among_weights = used.empty() || containers.contains(one.container);
    return !used.contains(one.name) && !(is_among_weights && match.unexpected.contains(one.name));
  });
  return module.load_state_dict(pt2::readable_tensors(path, saved),
                                {.prefix = match.prefix, .strict = options.strict});
}

}  // namespace taper
