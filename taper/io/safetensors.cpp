#include "taper/io/safetensors.h"

#include <algorithm>
#include <bit>

#include "taper/base/fail.h"
#include "taper/io/file.h"
#include "taper/io/safetensors_header.h"
#include "taper/io/shard_index.h"
#include "taper/ops/creation.h"
#include "taper/trace/assume.h"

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
    return "it is a ZIP archive, as torch.save writes; save it with safetensors.torch.save_file";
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

Safetensors load_shards(const std::filesystem::path& index) {
  Safetensors all;
  for (const auto& [path, names] : detail::read_shard_index(index)) {
    Safetensors shard = load_one_file(path);
    for (const std::string& name : names) {
      if (shard.tensors.contains(name)) continue;
      fail<IoError>("{} lacks {:.200?}, which {} puts there. Copy or download both again.",
                    path.string(), name, index.string());
    }
    all.tensors.merge(shard.tensors);
    if (!shard.tensors.empty()) {
      fail<IoError>("{:.200?} is in {} and in another shard. Copy or download them again.",
                    shard.tensors.begin()->first, path.string());
    }
    all.metadata.merge(shard.metadata);
  }
  return all;
}

}  // namespace

Safetensors load_safetensors(const std::filesystem::path& path) {
  detail::refuse_while_tracing("reading a file");
  const DefaultDevice on_cpu(Device::Cpu);
  return path.extension() == ".json" ? load_shards(path) : load_one_file(path);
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
    const Tensor dense = tensors.at(stored.name).detach().to(Device::Cpu).contiguous();
    file.write(dense.data_ptr(), stored.end - stored.begin);
  }
  file.commit();
}

}  // namespace taper
