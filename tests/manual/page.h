#pragma once

#include <string>

namespace manual {

/// The block of text in docs/PAGE that begins with `start`, without its last line break. Throws if
/// there is none.
std::string shown_in(const std::string& page, const std::string& start);

std::string file_text(const std::string& path);

}  // namespace manual
