#pragma once

#include <string>
#include <string_view>

namespace taper::detail {

/// `text` with each control character spelled out, as in "\x1b", so that a name from the user's
/// model can neither break a line nor steer a terminal.
inline std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      shown += {'\\', 'x', digits[code / 16], digits[code % 16]};
    } else {
      shown += letter;
    }
  }
  return shown;
}

}  // namespace taper::detail
