#include "taper/compiler/debug/profile.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ostream>

#include "taper/compiler/debug/units.h"
#include "taper/compiler/trace/assume.h"
#include "taper/core/base/printable.h"
#include "taper/runtime/timeline.h"

namespace taper {
namespace {

using detail::current_timeline;
using detail::seconds_now;
using detail::TimedRun;
using detail::Timeline;

std::vector<Profile::Event> events_of(const Timeline& timeline) {
  const int64_t thread = gettid();
  // A loop runs the same steps on the same sizes again and again.
  std::map<std::pair<const void*, std::vector<detail::Word>>, std::vector<Profile::Event>> named;
  std::vector<Profile::Event> events;
  for (const TimedRun& run : timeline) {
    std::vector<Profile::Event>& steps = named[{run.labels.get(), run.symbols}];
    for (size_t step = 0; step < run.step_count(); ++step) {
      if (step == steps.size()) {
        const detail::StepLabel label = label_in(run, step);
        steps.push_back({name_of(label), sizes_of(label), label.modules, !label.is_call});
      }
      Profile::Event& event = events.emplace_back(steps[step]);
      event.start_seconds = run.times[step];
      event.seconds = run.seconds_of(step);
      event.thread = thread;
    }
  }
  return events;
}

struct ProfileRow {
  std::string name;
  std::string sizes;
  std::vector<std::string> modules;
  size_t calls = 0;
  double seconds = 0;
};

std::vector<ProfileRow> rows_of(const Profile& profile) {
  std::map<std::pair<std::string_view, std::string_view>, size_t> positions;
  std::vector<ProfileRow> rows;
  for (const Profile::Event& event : profile.events) {
    const auto [position, is_new] = positions.try_emplace({event.name, event.sizes}, rows.size());
    if (is_new) rows.push_back({event.name, event.sizes});
    ProfileRow& row = rows[position->second];
    ++row.calls;
    row.seconds += event.seconds;
    for (const std::string& path : event.modules) {
      if (std::ranges::count(row.modules, path) == 0) row.modules.push_back(path);
    }
  }
  std::ranges::stable_sort(rows, std::greater(), &ProfileRow::seconds);
  return rows;
}

}  // namespace

Profile profile(const std::function<void()>& work) {
  detail::refuse_while_tracing("profile");
  Timeline timeline;
  Profile result;
  {
    const detail::ScopedValue recording(current_timeline(), &timeline);
    const double start = seconds_now();
    work();
    result.seconds = seconds_now() - start;
  }
  result.events = events_of(timeline);
  if (Timeline* outer = current_timeline())
    outer->insert(outer->end(), timeline.begin(), timeline.end());
  return result;
}

std::string to_string(const Profile& profile, size_t max_rows) {
  using detail::format_seconds;
  constexpr size_t widest = 44;
  std::vector<ProfileRow> rows = rows_of(profile);
  double total = 0;
  for (const ProfileRow& row : rows) total += row.seconds;
  if (rows.size() > max_rows) {
    ProfileRow rest{fmt::format("({} more)", rows.size() - max_rows)};
    for (; rows.size() > max_rows; rows.pop_back()) {
      rest.calls += rows.back().calls;
      rest.seconds += rows.back().seconds;
    }
    rows.push_back(std::move(rest));
  }

  size_t name_width = std::string_view("operators").size();
  size_t sizes_width = std::string_view("sizes").size();
  for (ProfileRow& row : rows) {
    row.name = detail::shortened(detail::printable(row.name), widest);
    row.sizes = detail::shortened(detail::printable(row.sizes), widest);
    name_width = std::max(name_width, row.name.size());
    sizes_width = std::max(sizes_width, row.sizes.size());
  }
  std::string text;
  const auto add_line = [&](const auto&... cells) {
    text += fmt::format("{2:>9} {3:>6} {4:>6} {5:>9}  {6:<{0}}  {7:<{1}}  {8}", name_width,
                        sizes_width, cells...);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  };
  add_line("total", "share", "calls", "each", "operators", "sizes", "modules");
  for (const ProfileRow& row : rows) {
    add_line(format_seconds(row.seconds),
             fmt::format("{:.1f}%", total > 0 ? 100 * row.seconds / total : 0), row.calls,
             format_seconds(row.seconds / static_cast<double>(row.calls)), row.name, row.sizes,
             detail::printable(detail::first_and_count(row.modules)));
  }
  return text + fmt::format("{} in {}, of {} in all\n", format_seconds(total),
                            detail::counted(profile.events.size(), "call"),
                            format_seconds(profile.seconds));
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  return out << to_string(profile);
}

std::string chrome_trace(const Profile& profile) {
  using nlohmann::json;
  const int64_t process = getpid();
  json events = json::array();
  for (const Profile::Event& event : profile.events) {
    events.push_back({{"name", event.name},
                      {"cat", event.is_generated ? "kernel" : "call"},
                      {"ph", "X"},
                      {"ts", event.start_seconds * 1e6},
                      {"dur", event.seconds * 1e6},
                      {"pid", process},
                      {"tid", event.thread},
                      {"args", {{"sizes", event.sizes}, {"modules", event.modules}}}});
  }
  return json{{"traceEvents", std::move(events)}}.dump(-1, ' ', /*ensure_ascii=*/true,
                                                       json::error_handler_t::replace);
}

}  // namespace taper
