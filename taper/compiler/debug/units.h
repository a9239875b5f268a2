#pragma once

// Quantities and lists in few characters.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace taper::detail {

/// With three digits, as in "12.3 ms" and "4.00 MiB".
std::string format_seconds(double seconds);
std::string format_bytes(int64_t bytes);

/// As in "1 node" and "2 nodes".
std::string counted(size_t count, std::string_view noun);

/// As in "blocks.0.up +3".
std::string first_and_count(const std::vector<std::string>& names);

/// `text` in at most `width` characters, ending in "..." if it is cut.
std::string shortened(std::string_view text, size_t width);

}  // namespace taper::detail
