#pragma once

// Text in and out of the model.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "examples/gpt/model.h"

namespace gpt {

/// The folder that this example was built from.
std::filesystem::path project_root();

/// A file's bytes without a byte-order mark, and with CRLF as LF. Throws if there are too few.
std::string read_text(const std::filesystem::path& path);
/// Taper's C++ sources, one after the other.
std::string read_own_sources();

/// Nine tenths of a text to train on, and the last tenth to measure on.
struct Split {
  explicit Split(std::string_view text);

  std::string_view training;
  std::string_view validation;
};

/// The `context` bytes from each of `starts`, as int64 [starts, context].
Tensor windows(std::string_view text, const std::vector<int64_t>& starts);

struct Batch {
  Batch(std::string_view text, const std::vector<int64_t>& starts)
      : tokens(windows(text, starts)), targets(windows(text.substr(1), starts)) {}

  Tensor tokens;
  /// The byte after each token.
  Tensor targets;
};

/// One of `ranks` parts of a batch, which is drawn with Taper's generator. A checkpoint holds that.
Batch random_batch(std::string_view text, int64_t rows, int64_t rank, int64_t ranks);
/// At most `limit` batches, spread evenly over the text.
std::vector<Batch> even_batches(std::string_view text, int64_t limit);

/// Replaces control characters other than newline and tab, and whatever is not a character in the
/// C library's current locale, by '?'.
std::string printable(std::string_view bytes);

}  // namespace gpt
