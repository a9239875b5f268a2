#include "taper/formats/io/safetensors.h"

#include <algorithm>
#include <bit>

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/formats/io/file.h"
#include "taper/formats/io/safetensors_header.h"
#include "taper/formats/io/shard_index.h"
#include "taper/ops/creation/creation.h"

namespace taper {

using detail::fail;
using detail::SafetensorsHeader;
using detail::StoredTensor;

namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

[[noreturn]] void invalid(const std::filesystem::path& path, std::string_view reason) {
  fail<IoError>("{} is not a valid safetensors file: {}", path.string(), reason);
}

/// Says what a file is, given first bytes that are no header length.
std::string diagnose(uint64_t header_bytes, uint64_t file_bytes) {
  const std::string_view start(reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes);
  if (start.starts_with("PK\3\4")) {
    return "it is a ZIP archive, as torch.save and numpy.savez write; read it with load_tensors";
  }
  if (start == "version ") return "it is a Git LFS pointer; run `git lfs pull`";
  if (header_bytes > detail::max_safetensors_header_bytes) {
    return fmt::format("it announces a header of {} bytes, and the limit is {}", header_bytes,
                       detail::max_safetensors_header_bytes);
  }
  return fmt::format("it announces a header of {} bytes, but is truncated at {}", header_bytes,
                     file_bytes);
}

/// Also returns where the data starts.
std::pair<SafetensorsHeader, uint64_t> read_header(const detail::InputFile& file,
                                                   const std::filesystem::path& path) {
  uint64_t header_bytes = 0;
  if (file.size() < sizeof header_bytes) {
    invalid(path, fmt::format("it has only {} bytes", file.size()));
  }
  file.read(0, &header_bytes, sizeof header_bytes);
  const uint64_t rest = file.size() - sizeof header_bytes;
  if (header_bytes > std::min(rest, detail::max_safetensors_header_bytes)) {
    invalid(path, diagnose(header_bytes, file.size()));
  }
  const std::string text = file.read(sizeof header_bytes, header_bytes);
  try {
    return {detail::parse_safetensors_header(text, rest - header_bytes),
            sizeof header_bytes + header_bytes};
  } catch (const IoError& error) {
    invalid(path, error.what());
  }
}

/// Wider elements go first, so that each tensor is aligned for readers that map the file.
std::vector<StoredTensor> lay_out(const StateDict& tensors) {
  std::vector<StoredTensor> stored;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail<ValueError>("cannot save {:?}, an undefined tensor", name);
    stored.push_back({.name = name, .dtype = tensor.dtype(), .sizes = tensor.sizes()});
  }
  std::stable_sort(stored.begin(), stored.end(), [](const auto& a, const auto& b) {
    return itemsize(a.dtype) > itemsize(b.dtype);
  });
  uint64_t end = 0;
  for (StoredTensor& tensor : stored) {
    tensor.begin = end;
    end += static_cast<uint64_t>((numel(tensor.sizes) * itemsize(tensor.dtype)).value());
    tensor.end = end;
  }
  return stored;
}

/// A wrapper is saved as the values that it stands for.
Tensor values_to_save(const std::string& name, const Tensor& tensor) {
  Tensor values = tensor.detach();
  while (const auto subclass = wrapper_of(values)) {
    // Gathering it would wait for ranks that may not be saving.
    if (dynamic_cast<const detail::SpansRanks*>(subclass.get()) != nullptr) {
      fail<ValueError>(
          "cannot save {:?}, a {}. Save its full_tensor, or call save_sharded_checkpoint", name,
          subclass->name());
    }
    values = detail::plain_values_of(values);
  }
  if (detail::type_of(values).is_conjugate) values = values.clone();
  return values.to(tensor.dtype()).to(Device::Cpu).contiguous();
}

Safetensors load_one_file(const std::filesystem::path& path) {
  const detail::InputFile file(path);
  auto [header, data_start] = read_header(file, path);

  Safetensors contents{.metadata = std::move(header.metadata)};
  for (const StoredTensor& stored : header.tensors) {
    const Tensor tensor = empty(stored.sizes, stored.dtype);
    const size_t bytes = stored.end - stored.begin;
    auto* const data = static_cast<std::byte*>(tensor.data_ptr());
    const uint64_t start = data_start + stored.begin;
    detail::for_each_piece(
        bytes, [&](size_t at, size_t count) { file.read(start + at, data + at, count); });
    if (stored.dtype == DType::Bool && !detail::holds_only_bools(data, bytes)) {
      invalid(path, fmt::format("the bools of {:.200?} are not all 0 or 1", stored.name));
    }
    contents.tensors.emplace(stored.name, tensor);
  }
  return contents;
}

}  // namespace

Safetensors load_safetensors(const std::filesystem::path& path) {
  detail::refuse_while_tracing("reading a file");
  const DefaultDevice on_cpu(Device::Cpu);
  if (path.extension() != ".json") return load_one_file(path);
  Safetensors all;
  all.tensors = detail::load_shards(path, [&](const std::filesystem::path& shard) {
    Safetensors contents = load_one_file(shard);
    all.metadata.merge(contents.metadata);
    return std::move(contents.tensors);
  });
  return all;
}

Metadata detail::read_safetensors_metadata(const std::filesystem::path& path) {
  return read_header(InputFile(path), path).first.metadata;
}

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const Metadata& metadata) {
  detail::refuse_while_tracing("writing a file");
  const SafetensorsHeader header{lay_out(tensors), metadata};
  const std::string text = detail::format_safetensors_header(header);
  const uint64_t header_bytes = text.size();

  detail::AtomicFile file(path);
  file.write(&header_bytes, sizeof header_bytes);
  file.write(text.data(), text.size());
  for (const StoredTensor& stored : header.tensors) {
    const Tensor dense = values_to_save(stored.name, tensors.at(stored.name));
    file.write(dense.data_ptr(), stored.end - stored.begin);
  }
  file.commit();
}

}  // namespace taper
