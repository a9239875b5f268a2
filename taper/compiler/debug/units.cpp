#include "taper/compiler/debug/units.h"

#include <fmt/format.h>

#include <array>

namespace taper::detail {
namespace {

std::string three_digits(double value, std::string_view unit) {
  return fmt::format("{:.{}f} {}", value, int{value < 99.95} + int{value < 9.995}, unit);
}

}  // namespace

std::string format_seconds(double seconds) {
  if (seconds >= 1) return three_digits(seconds, "s");
  return seconds >= 1e-3 ? three_digits(seconds * 1e3, "ms") : three_digits(seconds * 1e6, "µs");
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return three_digits(amount, units[unit]);
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string first_and_count(const std::vector<std::string>& names) {
  if (names.size() <= 1) return names.empty() ? "" : names.front();
  return fmt::format("{} +{}", names.front(), names.size() - 1);
}

std::string shortened(std::string_view text, size_t width) {
  // A precision counts characters, so it never splits one of several bytes.
  std::string start = fmt::format("{:.{}}", text, width);
  return start.size() == text.size() ? start : fmt::format("{:.{}}...", text, width - 3);
}

}  // namespace taper::detail
