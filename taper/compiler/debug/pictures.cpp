#include "taper/compiler/debug/pictures.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "taper/compiler/debug/units.h"

namespace taper::detail {
namespace {

constexpr double picture_width = 1180;
constexpr double row_height = 30;
constexpr double letter_width = 6.7;  // Of the 11-pixel monospace font.

// The columns of the steps' picture, from the right.
constexpr double bar_width = 70;
constexpr double bar_left = picture_width - bar_width - 8;
constexpr double modules_left = bar_left - 300;
constexpr double sizes_left = modules_left - 270;
constexpr double widest_gutter = 150;

size_t letters_in(double width) { return static_cast<size_t>(width / letter_width); }

/// A lane for each step's line, such that lines in one lane do not meet. Short lines lie innermost.
std::vector<size_t> assign_lanes(const std::vector<MeasuredPlan::Step>& steps) {
  const auto end_of = [&](size_t i) {
    return steps[i].readers.empty() ? i : steps[i].readers.back();
  };
  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return end_of(i) - i; });

  std::vector<std::map<size_t, size_t>> taken;  // For each lane, its lines' ends by their starts.
  std::vector<size_t> lanes(steps.size());
  for (const size_t i : order) {
    if (steps[i].readers.empty()) continue;
    const auto lane = std::ranges::find_if(taken, [&](const auto& lines) {
      const auto next = lines.lower_bound(end_of(i));
      return next == lines.begin() || std::prev(next)->second <= i;
    });
    lanes[i] = lane - taken.begin();
    (lane == taken.end() ? taken.emplace_back() : *lane).emplace(i, end_of(i));
  }
  return lanes;
}

class StepsPicture {
 public:
  explicit StepsPicture(const MeasuredPlan& plan) : plan_(plan), lanes_(assign_lanes(plan.steps)) {
    const auto lane_count = static_cast<double>(std::ranges::max(lanes_) + 1);
    lane_pitch_ = std::min(7.0, widest_gutter / lane_count);
    box_left_ = 58 + (lane_pitch_ * lane_count);
    longest_ = std::ranges::max_element(plan.steps, {}, &MeasuredPlan::Step::seconds)->seconds;
  }

  Markup draw(const std::string& prefix) {
    svg_.add(R"(<svg class="steps" viewBox="0 0 {} {}">)", picture_width,
             row_height * static_cast<double>(plan_.steps.size()));
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      svg_.add(R"svg(<g id="{}-{}" transform="translate(0 {})">)svg", prefix, i + 1,
               row_height * static_cast<double>(i));
      draw_columns(i);
      draw_line(i);
      draw_box(plan_.steps[i].label);
      svg_.add("</g>\n");
    }
    return std::move(svg_.add("</svg>"));
  }

 private:
  void draw_columns(size_t position) {
    const auto& [label, seconds, readers] = plan_.steps[position];
    std::string tip = fmt::format("{}\n{}", name_of(label), sizes_of(label));
    for (const std::string& path : label.modules) tip += "\nin " + path;
    svg_.add(R"(<title>{}</title><rect class="row" width="{}" height="{}"/>)", tip, picture_width,
             row_height);
    svg_.add(R"(<text class="dim end" x="38" y="19">{}</text>)", position + 1);
    svg_.add(R"(<text x="{}" y="19">{}</text>)", sizes_left,
             shortened(sizes_of(label), letters_in(modules_left - sizes_left - 10)));
    svg_.add(R"(<text class="dim" x="{}" y="19">{}</text>)", modules_left,
             shortened(first_and_count(label.modules), letters_in(bar_left - modules_left - 65)));
    if (!plan_.has_run || longest_ <= 0) return;
    svg_.add(R"(<text class="end" x="{}" y="19">{}</text>)", bar_left - 6, format_seconds(seconds));
    svg_.add(R"(<rect class="bar" x="{}" y="10" width="{:.1f}" height="10"/>)", bar_left,
             std::max(bar_width * seconds / longest_, 0.5));
  }

  /// It leaves the lower half of a box, and enters the upper half of each reader's.
  void draw_line(size_t position) {
    const std::vector<size_t>& readers = plan_.steps[position].readers;
    if (readers.empty()) return;
    const double lane = box_left_ - 12 - (lane_pitch_ * static_cast<double>(lanes_[position]));
    std::string path = fmt::format("M{:.1f} 20H{:.1f}", box_left_, lane);
    for (const size_t reader : readers) {
      const double y = (row_height * static_cast<double>(reader - position)) + 11;
      path += fmt::format("V{0}H{1:.1f}l-4 -2.5m0 5l4 -2.5M{2:.1f} {0}", y, box_left_, lane);
    }
    svg_.add(R"(<path d="{}"/>)", path);
  }

  void draw_box(const StepLabel& label) {
    constexpr double padding = 4;
    const double last_left = sizes_left - 50;  // Leaves room to say how many more there are.
    Markup chips;
    double x = box_left_ + padding;
    for (size_t i = 0; i < label.operators.size(); ++i) {
      std::string name = shortened(label.operators[i], 40);
      const auto width = [&] {
        return (letter_width * static_cast<double>(name.size())) + (2 * padding);
      };
      const bool is_full = i > 0 && x + width() > last_left;
      if (is_full) name = fmt::format("+{}", label.operators.size() - i);
      chips.add(R"(<rect class="chip" x="{:.1f}" y="6" width="{:.1f}" height="18" rx="3"/>)", x,
                width());
      chips.add(R"(<text x="{:.1f}" y="19">{}</text>)", x + padding, name);
      x += width() + padding;
      if (is_full) break;
    }
    svg_.add(R"(<rect class="{}" x="{:.1f}" y="3" width="{:.1f}" height="24" rx="5"/>{})",
             label.is_call ? "call" : "kernel", box_left_, x - box_left_, chips);
  }

  const MeasuredPlan& plan_;
  std::vector<size_t> lanes_;
  double lane_pitch_ = 0;
  double box_left_ = 0;
  double longest_ = 0;
  Markup svg_;
};

}  // namespace

Markup draw_steps(const MeasuredPlan& plan, const std::string& prefix) {
  return plan.steps.empty() ? Markup() : StepsPicture(plan).draw(prefix);
}

Markup draw_arena(const MeasuredPlan& plan, const std::string& prefix) {
  if (plan.blocks.empty() || plan.arena_bytes == 0) return {};
  constexpr double left = 76;
  constexpr double top = 12;
  constexpr double width = picture_width - left - 12;
  const double height = std::clamp(30.0 * static_cast<double>(plan.blocks.size()), 60.0, 300.0);
  const double per_step = width / static_cast<double>(plan.steps.size());
  const double per_byte = height / static_cast<double>(plan.arena_bytes);

  Markup svg;
  svg.add(R"(<svg class="arena" viewBox="0 0 {} {}">)", picture_width, top + height + 26);
  for (const int64_t bytes : {int64_t{0}, plan.arena_bytes / 2, plan.arena_bytes}) {
    const double y = top + height - (per_byte * static_cast<double>(bytes));
    svg.add(R"(<path d="M{} {:.1f}h{}"/>)", left - 4, y, width + 4);
    svg.add(R"(<text class="dim end" x="{}" y="{:.1f}">{}</text>)", left - 8, y + 4,
            format_bytes(bytes));
  }
  for (size_t step = 0; step < plan.steps.size(); step += (plan.steps.size() + 11) / 12) {
    svg.add(R"(<text class="dim" x="{:.1f}" y="{}">{}{}</text>)",
            left + (per_step * static_cast<double>(step)), top + height + 17,
            step == 0 ? "step " : "", step + 1);
  }
  for (const MeasuredPlan::Block& block : plan.blocks) {
    const StepLabel& maker = plan.steps[block.first_step].label;
    svg.add(R"(<a href="#{}-{}"><title>{}, {}
from {}
steps {} to {}</title>)",
            prefix, block.first_step + 1, block.type, format_bytes(block.bytes), name_of(maker),
            block.first_step + 1, block.last_step + 1);
    svg.add(R"(<rect class="{}" x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"/></a>)",
            maker.is_call ? "call" : "kernel",
            left + (per_step * static_cast<double>(block.first_step)),
            top + height - (per_byte * static_cast<double>(block.offset + block.bytes)),
            per_step * static_cast<double>(block.last_step - block.first_step + 1),
            std::max(per_byte * static_cast<double>(block.bytes), 0.3));
  }
  return std::move(svg.add("</svg>"));
}

}  // namespace taper::detail
