#include "examples/gpt/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cwchar>
#include <cwctype>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <system_error>

namespace gpt {
namespace {

namespace fs = std::filesystem;

/// The validation tenth must hold one window and its last target.
constexpr size_t shortest_text = 10 * (context + 1);

std::string read_bytes(const fs::path& path) {
  try {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::system_error(errno, std::generic_category());
    return {std::istreambuf_iterator<char>(file), {}};
  } catch (const std::system_error& error) {
    throw std::runtime_error(
        fmt::format("cannot read {:?}: {}", path.string(), error.code().message()));
  }
}

std::string without_carriage_returns(std::string text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\r\n") != 0) text[kept++] = text[i];
  }
  text.resize(kept);
  return text;
}

}  // namespace

fs::path project_root() { return TAPER_SOURCE_DIR; }

std::string read_text(const fs::path& path) {
  std::string text = without_carriage_returns(read_bytes(path));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw std::runtime_error(
        fmt::format("{:?} is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`", path.string()));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.size() < shortest_text) {
    throw std::runtime_error(fmt::format(
        "{:?} is {}; training needs at least {} bytes", path.string(),
        text.empty() ? "empty" : fmt::format("too short at {} bytes", text.size()), shortest_text));
  }
  return text;
}

std::string read_own_sources() {
  std::vector<fs::path> sources;
  for (const fs::path& path : fs::recursive_directory_iterator(project_root() / "taper")) {
    if (path.extension() == ".h" || path.extension() == ".cpp") sources.push_back(path);
  }
  std::sort(sources.begin(), sources.end());
  std::string text;
  for (const fs::path& path : sources) text += read_bytes(path);
  return text;
}

Split::Split(std::string_view text)
    : training(text.substr(0, text.size() - (text.size() / 10))),
      validation(text.substr(training.size())) {}

Tensor windows(std::string_view text, const std::vector<int64_t>& starts) {
  std::vector<int64_t> tokens;
  for (const int64_t start : starts) {
    for (const char byte : text.substr(start, context))
      tokens.push_back(static_cast<uint8_t>(byte));
  }
  return taper::tensor(tokens, taper::Shape{starts.size(), context});
}

Batch random_batch(std::string_view text, int64_t rows, int64_t rank, int64_t ranks) {
  const auto draw_starts = [&] {
    const taper::DefaultDevice on_cpu(taper::Device::Cpu);
    return taper::randint(std::ssize(text) - context, {ranks, rows})[rank].to_vector<int64_t>();
  };
  return {text, draw_starts()};
}

std::vector<Batch> even_batches(std::string_view text, int64_t limit) {
  const int64_t last_start = std::ssize(text) - context - 1;
  const int64_t count = std::min((last_start / (batch_size * context)) + 1, limit);
  std::vector<Batch> batches;
  for (int64_t batch = 0; batch < count; ++batch) {
    std::vector<int64_t> starts(batch_size);
    for (int64_t row = 0; row < batch_size; ++row) {
      starts[row] = last_start * ((batch * batch_size) + row) / ((count * batch_size) - 1);
    }
    batches.emplace_back(text, starts);
  }
  return batches;
}

std::string printable(std::string_view bytes) {
  std::string shown;
  while (!bytes.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    const size_t length = std::mbrtowc(&character, bytes.data(), bytes.size(), &state);
    const bool is_character = length >= 1 && length <= bytes.size();
    const bool is_safe = is_character && (std::iswprint(static_cast<wint_t>(character)) != 0 ||
                                          character == L'\n' || character == L'\t');
    shown += is_safe ? bytes.substr(0, length) : "?";
    bytes.remove_prefix(is_character ? length : 1);
  }
  return shown;
}

}  // namespace gpt
