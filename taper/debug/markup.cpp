#include "taper/debug/markup.h"

#include "taper/base/printable.h"

namespace taper::detail {

std::string Markup::escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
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
