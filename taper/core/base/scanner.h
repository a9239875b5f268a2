#pragma once

#include <string>
#include <string_view>

namespace taper::detail {

/// A position in a text of lines. Each call first skips spaces and `#` comments, but not the end of
/// a line. A copy looks ahead. Failures are ValueErrors, to which the caller adds `line()`.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  int line() const { return line_; }
  /// The next character, or a line break at the end of the text.
  char peek();

  /// Takes `token` if it comes next. One that ends in a letter must end a word.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  bool sees(std::string_view token) const { return Scanner(*this).accept(token); }

  /// Takes a run, maybe empty, of letters, digits, underscores and `others`.
  std::string_view word(std::string_view others = "");
  /// Takes what `quote` gives.
  std::string quoted();
  /// Takes what `quote_unless_word` gives.
  std::string name(std::string_view others = "");

  /// Takes the end of the line, and the empty lines after it.
  void end_line();
  bool at_end() { return peek() == '\n' && rest_.empty(); }

  /// Throws "expected ..., but found ...".
  [[noreturn]] void fail_expected(std::string_view what);

 private:
  char escaped();

  std::string_view rest_;
  int line_ = 1;
};

/// `text` in double quotes, with escapes for quotes, backslashes and control characters.
std::string quote(std::string_view text);
std::string quote_unless_word(std::string_view text, std::string_view others = "");

}  // namespace taper::detail
