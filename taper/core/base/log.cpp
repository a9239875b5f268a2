#include "taper/core/base/log.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>

#include "taper/core/base/mutex.h"
#include "taper/core/base/printable.h"

namespace taper::detail {
namespace {

constexpr std::array<std::string_view, 5> topic_names = {"graphs", "guards", "recompiles",
                                                         "kernels", "fallbacks"};

std::string_view name_of(LogTopic topic) { return topic_names[static_cast<size_t>(topic)]; }

/// Removes and returns what comes before the first separator, and removes that too.
std::string_view take_until(std::string_view& text, std::string_view separators) {
  const std::string_view taken = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

void complain_once(std::string_view name) {
  static Mutex mutex;
  static std::set<std::string> known;
  const std::scoped_lock lock(mutex);
  if (!known.emplace(name).second) return;
  const std::string text = fmt::format("taper: TAPER_LOG has no topic {:?}. Its topics are {}.\n",
                                       name, fmt::join(topic_names, ", "));
  std::fputs(text.c_str(), stderr);
}

}  // namespace

bool is_logged(LogTopic topic) {
  const char* variable = std::getenv("TAPER_LOG");
  bool is_named = false;
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const std::string_view name = take_until(rest, ", ");
    is_named = is_named || name == name_of(topic);
    if (!name.empty() && std::ranges::count(topic_names, name) == 0) complain_once(name);
  }
  return is_named;
}

void write_log(LogTopic topic, std::string_view heading, std::string_view body) {
  std::string text = fmt::format("[taper {}] {}\n", name_of(topic), printable(heading));
  while (!body.empty()) text += fmt::format("  {}\n", printable(take_until(body, "\n")));
  std::fputs(text.c_str(), stderr);
}

}  // namespace taper::detail
