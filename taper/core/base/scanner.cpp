#include "taper/core/base/scanner.h"

#include <algorithm>
#include <charconv>

#include "taper/core/base/fail.h"

namespace taper::detail {
namespace {

// <cctype> would follow the locale.
bool is_in_word(char c, std::string_view others = "") {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         others.find(c) != std::string_view::npos;
}

}  // namespace

char Scanner::peek() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  if (rest_.starts_with('#')) rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  return rest_.empty() ? '\n' : rest_.front();
}

bool Scanner::accept(std::string_view token) {
  peek();
  if (!rest_.starts_with(token)) return false;
  if (is_in_word(token.back()) && rest_.size() > token.size() && is_in_word(rest_[token.size()]))
    return false;
  rest_.remove_prefix(token.size());
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail_expected(quote(token));
}

std::string_view Scanner::word(std::string_view others) {
  peek();
  size_t length = 0;
  while (length < rest_.size() && is_in_word(rest_[length], others)) ++length;
  const std::string_view taken = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return taken;
}

std::string Scanner::quoted() {
  if (!accept("\"")) fail_expected("a text in quotes");
  std::string text;
  while (!rest_.empty() && rest_.front() != '\n') {
    const char next = rest_.front();
    rest_.remove_prefix(1);
    if (next == '"') return text;
    text += next == '\\' ? escaped() : next;
  }
  fail<ValueError>("the quotes are not closed");
}

char Scanner::escaped() {
  if (rest_.starts_with('"') || rest_.starts_with('\\') || rest_.starts_with('n')) {
    const char next = rest_.front();
    rest_.remove_prefix(1);
    return next == 'n' ? '\n' : next;
  }
  unsigned char byte = 0;
  if (rest_.size() < 3 || rest_.front() != 'x' ||
      std::from_chars(&rest_[1], &rest_[2] + 1, byte, 16).ptr != &rest_[2] + 1) {
    fail<ValueError>(R"(the only escapes are \", \\, \n and \x with two digits)");
  }
  rest_.remove_prefix(3);
  return static_cast<char>(byte);
}

std::string Scanner::name(std::string_view others) {
  if (peek() == '"') return quoted();
  const std::string_view taken = word(others);
  if (taken.empty()) fail_expected("a name");
  return std::string(taken);
}

void Scanner::end_line() {
  if (peek() != '\n') fail_expected("the end of the line");
  while (peek() == '\n' && !rest_.empty()) {
    rest_.remove_prefix(1);
    ++line_;
  }
}

void Scanner::fail_expected(std::string_view what) {
  constexpr size_t shown = 24;
  const std::string found = at_end() ? "the end of the text"
                            : peek() == '\n'
                                ? "the end of the line"
                                : quote(rest_.substr(0, std::min(rest_.find('\n'), shown)));
  fail<ValueError>("expected {}, but found {}", what, found);
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') {
      quoted += {'\\', c == '\n' ? 'n' : c};
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      quoted += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

std::string quote_unless_word(std::string_view text, std::string_view others) {
  const bool is_word =
      !text.empty() && std::ranges::all_of(text, [&](char c) { return is_in_word(c, others); });
  return is_word ? std::string(text) : quote(text);
}

}  // namespace taper::detail
