#include "taper/compiler/debug/markup.h"

#include <optional>

#include "taper/core/base/printable.h"

namespace taper::detail {
namespace {

constexpr size_t direction_control_bytes = 3;

/// The code of the character that starts `text`, if it would reorder the page's own words after it.
std::optional<int> direction_control(std::string_view text) {
  if (text.size() < direction_control_bytes || text[0] != '\xe2') return std::nullopt;
  const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
  if (!continues(text[1]) || !continues(text[2])) return std::nullopt;
  const int code = 0x2000 | ((text[1] & 0x3f) << 6) | (text[2] & 0x3f);
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return reorders ? std::optional(code) : std::nullopt;
}

}  // namespace

std::string Markup::escaped(std::string_view text) {
  std::string safe;
  for (size_t i = 0; i < text.size(); ++i) {
    if (const std::optional<int> code = direction_control(text.substr(i))) {
      safe += fmt::format("\\u{:x}", *code);
      i += direction_control_bytes - 1;
      continue;
    }
    const char letter = text[i];
    switch (letter) {
      case '&': safe += "&amp;"; break;
      case '<': safe += "&lt;"; break;
      case '>': safe += "&gt;"; break;
      case '"': safe += "&quot;"; break;
      case '\'': safe += "&#39;"; break;
      case '\n': safe += letter; break;
      default: safe += printable({&letter, 1});
    }
  }
  return safe;
}

}  // namespace taper::detail
