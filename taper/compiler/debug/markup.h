#pragma once

// HTML and SVG in which text stays text: only a literal in the source can open a tag.

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace taper::detail {

class Markup {
 public:
  Markup() = default;

  /// Appends `format` with its arguments, of which each that is not a number or Markup is escaped.
  template <size_t N, class... Args>
  Markup& add(const char (&format)[N], const Args&... args) {  // NOLINT(modernize-avoid-c-arrays)
    source_ += fmt::format(fmt::runtime(format), piece(args)...);
    return *this;
  }

  const std::string& source() const { return source_; }

 private:
  template <class T>
  static auto piece(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return value;
    } else if constexpr (std::is_same_v<T, Markup>) {
      return std::string_view(value.source_);
    } else {
      return escaped(value);
    }
  }

  static std::string escaped(std::string_view text);

  std::string source_;
};

}  // namespace taper::detail
