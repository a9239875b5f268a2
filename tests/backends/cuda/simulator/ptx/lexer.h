#pragma once

#include <string_view>
#include <vector>

namespace simulator {

struct Token {
  /// A directive is any word after a dot, so `ld.global.f32` is a name and two directives.
  enum class Kind { Name, Directive, Number, String, Punctuation, End };

  Kind kind;
  std::string_view text;
  int line;
};

/// Splits PTX into tokens, without its comments. The last one is `End`.
std::vector<Token> tokenize(std::string_view text);

}  // namespace simulator
