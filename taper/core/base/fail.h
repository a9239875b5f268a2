#pragma once

// Formatting and throwing, for Taper's own sources. No public header includes this one.

#include <fmt/format.h>

#include <concepts>
#include <source_location>
#include <string>
#include <string_view>

#include "taper/core/base/error.h"
#include "taper/core/base/export.h"

namespace taper {

/// Lets fmt print every type of this namespace that has a `to_string`.
template <class T>
  requires requires(const T& value) {
    { to_string(value) } -> std::same_as<std::string>;
  }
std::string format_as(const T& value) {
  return to_string(value);
}

namespace detail {

template <std::derived_from<Error> E, class... Args>
[[noreturn, gnu::cold]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::vformat(format.get(), fmt::make_format_args(args...)));
}

[[noreturn]] TAPER_API void broken_invariant(
    std::string_view expectation, std::source_location where = std::source_location::current());

/// Checks an invariant, in release builds too. `expectation` completes "expected that ...".
inline void ensure(bool holds, std::string_view expectation,
                   std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]] {
    broken_invariant(expectation, where);
  }
}

}  // namespace detail
}  // namespace taper
