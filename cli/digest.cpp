#include "cli/digest.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "taper/formats/io/file.h"

namespace cli {

std::string digest_of_text(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

std::string digest_of_file(const std::filesystem::path& path) {
  constexpr uint64_t piece = uint64_t{1} << 20;
  const taper::detail::InputFile file(path);
  std::string pieces;
  for (uint64_t at = 0; at < file.size(); at += piece)
    pieces += digest_of_text(file.read(at, std::min(piece, file.size() - at)));
  return digest_of_text(pieces);
}

std::string digest_of_tensors(const taper::StateDict& tensors) {
  std::string all;
  for (const auto& [name, tensor] : tensors) {
    const taper::Tensor dense =
        resolve_neg(resolve_conj(tensor.detach())).to(taper::Device::Cpu).contiguous();
    const auto bytes = static_cast<size_t>(dense.numel().value() * itemsize(dense.dtype()));
    all += fmt::format("{} {}{} {}\n", name, to_string(dense.dtype()), to_string(dense.sizes()),
                       digest_of_text({static_cast<const char*>(dense.data_ptr()), bytes}));
  }
  return digest_of_text(all);
}

}  // namespace cli
