#include "tests/backends/cuda/simulator/ptx/lexer.h"

#include <algorithm>
#include <cctype>

#include "tests/backends/cuda/simulator/error.h"

namespace simulator {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$';
}

size_t word_length(std::string_view text) {
  size_t length = 1;
  while (length < text.size()) {
    if (text.substr(length).starts_with("::")) {
      length += 2;
    } else if (is_in_word(text[length]) || (text[length] == '.' && is_digit(text[0]))) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

size_t length_through(std::string_view text, std::string_view closer, int line) {
  size_t at = text.find(closer, closer.size());
  if (at == std::string_view::npos) refuse("line ", line, ": missing ", closer);
  return at + closer.size();
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  using enum Token::Kind;
  std::vector<Token> tokens;
  int line = 1;
  while (!text.empty()) {
    char first = text[0];
    size_t length = 1;
    if (text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (text.starts_with("/*")) {
      length = length_through(text, "*/", line);
    } else if (first == '"') {
      length = length_through(text, "\"", line);
      tokens.push_back({String, text.substr(0, length), line});
    } else if (first == '.' || first == '%' || is_in_word(first)) {
      length = word_length(text);
      Token::Kind kind = first == '.' ? Directive : is_digit(first) ? Number : Name;
      tokens.push_back({kind, text.substr(0, length), line});
    } else if (!std::isspace(static_cast<unsigned char>(first))) {
      tokens.push_back({Punctuation, text.substr(0, 1), line});
    }
    line += std::count(text.begin(), text.begin() + length, '\n');
    text.remove_prefix(length);
  }
  tokens.push_back({End, "the end", line});
  return tokens;
}

}  // namespace simulator
