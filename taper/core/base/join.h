#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace taper::detail {

/// In place of fmt::join, whose header makes it ambiguous how to format a Shape.
inline std::string join(const std::vector<std::string>& texts, std::string_view separator = ", ") {
  std::string joined;
  for (const std::string& text : texts) {
    if (&text != texts.data()) joined += separator;
    joined += text;
  }
  return joined;
}

}  // namespace taper::detail
