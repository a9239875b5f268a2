#include "taper/compiler/debug/explain.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "taper/compiler/debug/page_style.h"
#include "taper/compiler/debug/pictures.h"
#include "taper/compiler/debug/units.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"

namespace taper::detail {
namespace {

int64_t bytes_in(const TensorType& type) {
  return numel(type.sizes).value() * itemsize(type.dtype);
}

std::string capitalized(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

/// A cell with a time, and one with a bar for its share of `most`.
Markup time_cells(double seconds, double most) {
  return Markup().add(
      R"(<td class="number">{}</td><td class="meter"><div style="width:{:.1f}%"></div></td>)",
      format_seconds(seconds), most > 0 ? 100 * seconds / most : 0);
}

class Page {
 public:
  explicit Page(const Journal& journal) : journal_(journal) {
    for (const Journal::Kernels& kernels : journal.plans)
      plans_.emplace_back(kernels, journal.profile_runs);
  }

  std::string write() {
    const std::string title = journal_.label.empty() ? "A compiled function" : journal_.label;
    // The page has no script and fetches nothing, and the policy holds it to that.
    html_.add(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title><style>{1}</style></head>
<body><nav><div><a href="#times">Times</a><a href="#kernels">Kernels</a>
<a href="#memory">Memory plan</a><a href="#saved">Saved for backward</a><a href="#guards">Guards</a>
<a href="#graphs">Graphs</a></div></nav><main><h1>{0}</h1>
)",
              title, Markup().add(page_style));
    write_summary();
    write_times();
    write_kernels();
    write_memory();
    write_saved();
    write_guards();
    write_graphs();
    return html_.add("</main></body></html>\n").source();
  }

 private:
  static std::string prefix_of(size_t plan) { return fmt::format("step{}", plan + 1); }

  int64_t saved_bytes() const {
    int64_t bytes = 0;
    for (const Journal::Saved& saved : journal_.saved)
      bytes += saved.takes_memory ? bytes_in(saved.type) : 0;
    return bytes;
  }

  void write_summary() {
    size_t calls = 0;
    size_t kernels = 0;
    double run_seconds = 0;
    int64_t arena = 0;
    for (const MeasuredPlan& plan : plans_) {
      for (const MeasuredPlan::Step& step : plan.steps) ++(step.label.is_call ? calls : kernels);
      run_seconds += plan.seconds;
      arena = std::max(arena, plan.arena_bytes);
    }
    double compile_seconds = 0;
    for (const auto& [stage, seconds] : journal_.stage_seconds) compile_seconds += seconds;

    const auto card = [&](const std::string& figure, std::string_view caption) {
      html_.add("<div><b>{}</b>{}</div>\n", figure, caption);
    };
    html_.add(R"(<div class="cards">)");
    card(format_seconds(compile_seconds), "to compile");
    if (!plans_.empty()) {
      card(format_seconds(run_seconds), journal_.has_backward ? "forward and backward" : "to run");
      card(std::to_string(kernels), kernels == 1 ? "fused kernel" : "fused kernels");
      card(std::to_string(calls), calls == 1 ? "library call" : "library calls");
      card(format_bytes(arena), "of temporaries");
    }
    if (journal_.has_backward) card(format_bytes(saved_bytes()), "saved for backward");
    html_.add("</div>\n");
    if (plans_.empty()) {
      html_.add(R"(<p class="warning">There are no kernels to show: the function has a back end of
its own, or stops before fusion.</p>)");
    }
    if (!journal_.backward_error.empty())
      html_.add(R"(<p class="warning">The backward pass failed: {}</p>)", journal_.backward_error);
  }

  void write_times() {
    html_.add(R"(<h2 id="times">Times</h2><p>Each step's time is the median of {}. Kernels that were
in a cache took no time to generate.</p><div class="columns"><div><h3>Compiling</h3>
<div class="panel"><table><tr><th>Stage</th><th class="number">Time</th><th></th></tr>)",
              counted(journal_.profile_runs.size(), "run"));
    double most = 0;
    for (const auto& [stage, seconds] : journal_.stage_seconds) most = std::max(most, seconds);
    for (const auto& [stage, seconds] : journal_.stage_seconds)
      html_.add("<tr><td>{}</td>{}</tr>\n", stage, time_cells(seconds, most));
    html_.add("</table></div></div>");
    if (!plans_.empty()) write_costly_steps();
    html_.add("</div>\n");
  }

  /// Steps with the same operators and sizes share a row, which links to the first.
  void write_costly_steps() {
    struct Kind {
      std::string name;
      std::string sizes;
      std::string first_id;
      size_t count = 0;
      double seconds = 0;
    };
    constexpr size_t most_rows = 10;
    std::map<std::pair<std::string, std::string>, size_t> positions;
    std::vector<Kind> kinds;
    for (size_t p = 0; p < plans_.size(); ++p) {
      for (size_t i = 0; plans_[p].has_run && i < plans_[p].steps.size(); ++i) {
        const MeasuredPlan::Step& step = plans_[p].steps[i];
        const auto [found, is_new] =
            positions.try_emplace({name_of(step.label), sizes_of(step.label)}, kinds.size());
        const auto& [name, sizes] = found->first;
        if (is_new) kinds.push_back({name, sizes, fmt::format("{}-{}", prefix_of(p), i + 1)});
        ++kinds[found->second].count;
        kinds[found->second].seconds += step.seconds;
      }
    }
    std::ranges::stable_sort(kinds, std::greater(), &Kind::seconds);
    kinds.resize(std::min(kinds.size(), most_rows));

    html_.add(R"(<div><h3>The most costly steps</h3><div class="panel"><table><tr><th>Operators</th>
<th>Sizes</th><th class="number">Steps</th><th class="number">Time</th><th></th></tr>)");
    for (const Kind& kind : kinds) {
      html_.add(R"(<tr><td class="code" title="{}"><a href="#{}">{}</a></td>
<td class="code" title="{}">{}</td><td class="number">{}</td>{}</tr>)",
                kind.name, kind.first_id, shortened(kind.name, 30), kind.sizes,
                shortened(kind.sizes, 36), kind.count,
                time_cells(kind.seconds, kinds.front().seconds));
    }
    html_.add("</table></div></div>");
  }

  void write_kernels() {
    html_.add(R"(<h2 id="kernels">Kernels</h2><p>Steps run from top to bottom. A
<span class="key kernel">fused kernel</span> computes all the operators in its box, and a
<span class="key call">library call</span> just one. Arrows lead to the steps that read a result;
point at a row to follow them.</p>)");
    for (size_t p = 0; p < plans_.size(); ++p) {
      const MeasuredPlan& plan = plans_[p];
      html_.add("<h3>{}<small>{}, {}</small></h3>\n", capitalized(plan.title),
                counted(plan.steps.size(), "step"),
                plan.has_run ? format_seconds(plan.seconds) : "not run by this call");
      if (plan.steps.empty()) continue;
      html_.add(R"(<div class="panel">{}</div>)", draw_steps(plan, prefix_of(p)));
      write_listing("Buffers and loops", "", to_string(journal_.plans[p].plan));
    }
  }

  void write_memory() {
    html_.add(R"(<h2 id="memory">Memory plan</h2><p>Temporaries share one arena. Each rectangle is
one buffer: as wide as the steps that need it, as tall as its size, and coloured like the step that
fills it.</p>)");
    for (size_t p = 0; p < plans_.size(); ++p) {
      const MeasuredPlan& plan = plans_[p];
      int64_t apart = 0;
      for (const MeasuredPlan::Block& block : plan.blocks) apart += block.bytes;
      const std::string arena =
          plan.blocks.empty()
              ? "no temporaries"
              : fmt::format("an arena of {} for {} of {} in all", format_bytes(plan.arena_bytes),
                            counted(plan.blocks.size(), "buffer"), format_bytes(apart));
      html_.add("<h3>{}<small>{}; {} of outputs</small></h3>\n", capitalized(plan.title), arena,
                format_bytes(plan.output_bytes));
      const Markup picture = draw_arena(plan, prefix_of(p));
      if (!picture.source().empty()) html_.add(R"(<div class="panel">{}</div>)", picture);
    }
  }

  void write_saved() {
    html_.add(R"(<h2 id="saved">Saved for backward</h2>)");
    if (journal_.saved.empty()) {
      html_.add("<p>{}</p>\n", journal_.has_backward
                                   ? "Nothing: the backward pass needs only the gradients."
                                   : "Nothing: no backward pass can follow this call. What one "
                                     "inside the function needs is part of the memory plan.");
      return;
    }
    std::vector<Journal::Saved> rows = journal_.saved;
    std::ranges::stable_sort(rows, std::greater(), [](const Journal::Saved& saved) {
      return std::pair(saved.takes_memory, bytes_in(saved.type));
    });
    html_.add(
        R"(<p>{} and {} of extra memory, the largest first. The backward pass computes all else
again.</p><div class="panel"><table><tr><th>In the backward graph</th><th>Type</th>
<th class="number">Extra memory</th><th>From</th></tr>)",
        counted(rows.size(), "tensor"), format_bytes(saved_bytes()));
    for (const auto& [name, source, type, takes_memory] : rows) {
      const std::string as_input = takes_memory ? "a copy of an input" : "an input";
      html_.add(R"(<tr>
<td class="code" title="{}">%{}</td><td class="code">{}</td><td class="number">{}</td>
<td class="code">{}</td></tr>)",
                name, shortened(name, 48), fmt::format("{}{}", type.dtype, type.sizes),
                takes_memory ? format_bytes(bytes_in(type)) : "none",
                source.empty() ? as_input : source);
    }
    html_.add("</table></div>\n");
  }

  void write_guards() {
    html_.add(R"(<h2 id="guards">Guards</h2><p>A call runs this program while all of these hold.
Otherwise it compiles another.</p>)");
    const auto write_group = [&](const std::string& heading,
                                 const std::vector<std::string>& lines) {
      constexpr size_t most_open = 12;
      std::string text;
      for (const std::string& line : lines) text += printable(line) + '\n';
      write_listing(heading, std::to_string(lines.size()), text, lines.size() <= most_open);
    };
    for (const GuardGroup& group : journal_.guards) write_group(group.heading, group.guards);
    if (!journal_.recompile_reasons.empty())
      write_group("Why the function has compiled again so far", journal_.recompile_reasons);
  }

  void write_graphs() {
    html_.add(R"(<h2 id="graphs">Graphs</h2><p>The function after each stage. The joint graph adds
the gradients to the traced one, and is cut into a forward and a backward graph.</p>)");
    for (const Journal::Listing& graph : journal_.graphs) {
      constexpr size_t most_open = 40;
      write_listing(capitalized(graph.title), counted(graph.node_count, "node"), graph.text,
                    graph.node_count <= most_open);
    }
  }

  void write_listing(const std::string& heading, const std::string& note, const std::string& text,
                     bool is_open = false) {
    html_.add(R"(<details{}><summary>{}<small>{}</small></summary>
<div class="panel"><pre>{}</pre></div></details>
)",
              is_open ? " open" : "", heading, note, text);
  }

  const Journal& journal_;
  std::vector<MeasuredPlan> plans_;
  Markup html_;
};

}  // namespace

std::string explain_page(const std::function<void(Journal&)>& profile_run) {
  Journal journal;
  profile_run(journal);
  return Page(journal).write();
}

}  // namespace taper::detail
