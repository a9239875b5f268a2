#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace taper::detail::cpu {

/// Enough for any vector of constants, and it keeps a loop's place within its cache line.
inline constexpr size_t code_alignment = 64;

/// Copies position-independent code into executable memory, which lasts while the result does.
/// Small pieces share their pages, and no page is ever both writable and executable. Any thread
/// may call this.
std::shared_ptr<const std::byte> map_code(std::string_view code);

}  // namespace taper::detail::cpu
