#pragma once

// Small files in PyTorch's formats, written by hand. The tests in tests/exported use real ones.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace taper::test {

using ZipEntries = std::map<std::string, std::string>;

/// Without compression or checksums, so that a changed byte reaches the readers behind the archive.
std::string zipped(const ZipEntries& entries);
void write_bytes(const std::filesystem::path& path, std::string_view bytes);

/// `dropout(w * x ** 3).sum()` for float32 vectors of any size. `w` is 2, and has the names "a.w"
/// and "b.w". The sample input is [1, 2].
ZipEntries cubic_model(bool training);

/// The instructions that push a float32 vector from the storage "0".
std::string pickled_vector(char offset, char size, char stride);
/// What `torch.save` would write around these instructions. The storage "0" holds [1, 2].
std::string torch_file(std::string_view instructions);

}  // namespace taper::test
