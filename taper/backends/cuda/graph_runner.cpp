// A CUDA graph holds its addresses and sizes, and a compiled call may change any of them. So a run
// compares its frame with the one that a graph last served, and updates the nodes of the steps that
// read a difference. Kernels then need no indirection, and inputs are never copied.

#include "taper/backends/cuda/graph_runner.h"

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "taper/backends/cuda/recorder.h"
#include "taper/backends/cuda/step_graph.h"
#include "taper/backends/cuda/stream.h"
#include "taper/core/base/hash.h"

namespace taper::detail::cuda {
namespace {

using runtime::Frame;

/// Fewer steps are launched as quickly one by one.
constexpr size_t fewest_graph_steps = 3;
constexpr size_t most_graphs = 8;

/// The numbers of a frame that some steps read, and which steps read each.
class StepInputs {
 public:
  explicit StepInputs(std::span<const runtime::Step> steps) {
    for (size_t i = 0; i < steps.size(); ++i) {
      if (const auto* kernel = std::get_if<runtime::KernelStep>(&steps[i])) {
        add_kernel(*kernel, i);
      } else {
        add_call(std::get<runtime::CallStep>(steps[i]), i);
      }
    }
    for (auto& [address, steps_of_it] : address_readers_) {
      addresses_.push_back(address);
      readers_.push_back(std::move(steps_of_it));
    }
    for (auto& [slot, steps_of_it] : slot_readers_) {
      slots_.push_back(slot);
      readers_.push_back(std::move(steps_of_it));
    }
    address_readers_.clear();
    slot_readers_.clear();
  }

  /// The addresses, then the slots.
  void read(const Frame& frame, std::vector<Word>& values) const {
    values.resize(readers_.size());
    auto next = values.begin();
    for (const size_t address : addresses_)
      *next++ = reinterpret_cast<Word>(frame.addresses[address]);
    for (const size_t slot : slots_) *next++ = frame.slots[slot];
  }

  size_t address_count() const { return addresses_.size(); }

  /// In order, the steps that read a value which differs.
  void find_changed(std::span<const Word> before, std::span<const Word> now,
                    std::vector<size_t>& steps) const {
    steps.clear();
    for (size_t i = 0; i < now.size(); ++i) {
      if (before[i] != now[i]) steps.insert(steps.end(), readers_[i].begin(), readers_[i].end());
    }
    std::ranges::sort(steps);
    steps.erase(std::ranges::unique(steps).begin(), steps.end());
  }

  size_t hash_of_call_sizes(const Frame& frame) const {
    size_t hash = 0;
    for (const size_t slot : call_slots_) hash = hash_combine(hash, frame.slots[slot]);
    return hash;
  }

 private:
  static void note(std::vector<size_t>& readers, size_t step) {
    if (readers.empty() || readers.back() != step) readers.push_back(step);
  }

  void add_kernel(const runtime::KernelStep& kernel, size_t step) {
    for (const size_t slot : kernel.sizes) note(slot_readers_[slot], step);
    for (const runtime::Launch& launch : kernel.launches) {
      for (size_t i = 0; i < launch.addresses.size(); ++i) {
        if (std::ranges::count(launch.locals, i, &runtime::Launch::Local::buffer) == 0)
          note(address_readers_[launch.addresses[i]], step);
      }
    }
  }

  void add_call(const runtime::CallStep& call, size_t step) {
    const auto note_size = [&](size_t slot) {
      note(slot_readers_[slot], step);
      call_slots_.insert(slot);
    };
    for (const auto& argument : call.run_time_arguments)
      std::ranges::for_each(argument.slots, note_size);
    for (const auto* places : {&call.operands, &call.results}) {
      for (const auto& [address, byte_offset, type] : *places) {
        note(address_readers_[address], step);
        note(slot_readers_[byte_offset], step);
        for (const auto& [size, stride] : type.sizes_and_strides) {
          note_size(size);
          note_size(stride);
        }
      }
    }
  }

  std::map<size_t, std::vector<size_t>> address_readers_;
  std::map<size_t, std::vector<size_t>> slot_readers_;
  std::vector<size_t> addresses_;
  std::vector<size_t> slots_;
  std::vector<std::vector<size_t>> readers_;
  std::set<size_t> call_slots_;
};

/// Remembers the latest hashes.
class RecentHashes {
 public:
  bool repeats(size_t hash) {
    if (std::ranges::find(hashes_, hash) != hashes_.end()) return true;
    hashes_[next_++ % hashes_.size()] = hash;
    return false;
  }

 private:
  std::array<size_t, most_graphs> hashes_ = {};
  size_t next_ = 0;
};

bool has_checks(const runtime::Step& step) {
  const auto* kernel = std::get_if<runtime::KernelStep>(&step);
  return kernel != nullptr && std::ranges::any_of(kernel->launches, [](const auto& launch) {
           return !launch.checks.empty();
         });
}

/// The graphs of one stretch of steps.
class GraphCache {
 public:
  explicit GraphCache(std::span<const runtime::Step> steps)
      : inputs_(steps),
        step_count_(steps.size()),
        has_checks_(std::ranges::any_of(steps, has_checks)) {}

  /// False if the steps are better run one by one.
  bool launch(const Frame& frame, const StepGraph::RunStep& run_step) {
    const StreamLock lock;
    // The first run lets libraries load and plan, and many programs have no second.
    if (!std::exchange(has_run_, true) || failures_ >= most_failures) return false;
    Stream& stream = Stream::of(lock);
    if (std::exchange(scratch_version_, scratch_version()) != scratch_version()) entries_.clear();
    inputs_.read(frame, values_);
    try {
      if (!update_nearest(run_step) && !record(stream, frame, run_step)) return false;
    } catch (const Error&) {
      // If the fault is the step's and not the graph's, running it throws that again.
      entries_.clear();
      ++failures_;
      return false;
    }
    if (scratch_version_ != scratch_version()) return false;
    failures_ = 0;
    stream.failures().note_work(has_checks_);
    entries_.front().graph->launch(stream.handle());
    return true;
  }

 private:
  static constexpr int most_failures = 3;

  struct Entry {
    std::unique_ptr<StepGraph> graph;
    std::vector<Word> values;
    std::vector<size_t> changed_steps;  // In this run.
  };
  using Entries = std::list<Entry>;

  /// Brings the graph that needs the fewest changes up to date, and to the front.
  bool update_nearest(const StepGraph::RunStep& run_step) {
    SmallVector<Entries::iterator, most_graphs> candidates;
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      inputs_.find_changed(entry->values, values_, entry->changed_steps);
      const auto is_opaque = [&](size_t step) { return entry->graph->is_opaque(step); };
      if (std::ranges::any_of(entry->changed_steps, is_opaque)) continue;
      candidates.push_back(entry);
      if (entry->changed_steps.empty()) break;
    }
    std::ranges::sort(candidates, {}, [](auto entry) { return entry->changed_steps.size(); });
    if (candidates.empty() || wants_own_graph(*candidates.front())) return false;
    for (const auto entry : candidates) {
      if (!entry->graph->update(entry->changed_steps, run_step)) continue;
      entry->values = values_;
      entries_.splice(entries_.begin(), entries_, entry);
      return true;
    }
    return false;
  }

  /// Addresses often alternate, as when a result lives until the next call has returned. A graph
  /// for each set then saves updating many nodes in every run.
  bool wants_own_graph(const Entry& nearest) {
    constexpr size_t few_steps = 4;
    if (nearest.changed_steps.size() <= few_steps || entries_.size() >= most_graphs) return false;
    const auto addresses = std::span(values_).first(inputs_.address_count());
    const auto has_them = [&](const Entry& entry) {
      return std::ranges::equal(addresses, std::span(entry.values).first(addresses.size()));
    };
    size_t hash = 0;
    for (const Word address : addresses) hash = hash_combine(hash, address);
    return recent_addresses_.repeats(hash) && std::ranges::none_of(entries_, has_them);
  }

  bool record(Stream& stream, const Frame& frame, const StepGraph::RunStep& run_step) {
    const bool sizes_repeat = recent_sizes_.repeats(inputs_.hash_of_call_sizes(frame));
    std::unique_ptr<StepGraph> spare;
    if (entries_.size() >= most_graphs) {
      // A graph for sizes that never come again would cost more than it saves.
      if (!sizes_repeat) return false;
      spare = std::move(entries_.back().graph);
      entries_.pop_back();
    }
    entries_.push_front(
        {std::make_unique<StepGraph>(stream.handle(), step_count_, run_step, std::move(spare)),
         values_});
    return true;
  }

  const StepInputs inputs_;
  const size_t step_count_;
  const bool has_checks_;

  // The StreamLock guards the rest.
  Entries entries_;  // The latest used comes first.
  std::vector<Word> values_;
  RecentHashes recent_addresses_;
  RecentHashes recent_sizes_;
  uint64_t scratch_version_ = 0;
  bool has_run_ = false;
  int failures_ = 0;
};

bool runs_on_gpu(const runtime::Step& step) {
  const auto* call = std::get_if<runtime::CallStep>(&step);
  return call != nullptr ? call->uses_library : std::holds_alternative<runtime::KernelStep>(step);
}

class GraphRunner final : public StepRunner {
 public:
  explicit GraphRunner(std::span<const runtime::Step> steps) {
    for (size_t first = 0; first < steps.size(); first = stretches_.back().end) {
      const auto rest = steps.subspan(first);
      const auto count =
          static_cast<size_t>(std::ranges::find_if_not(rest, runs_on_gpu) - rest.begin());
      Stretch& stretch = stretches_.emplace_back(first, first + std::max<size_t>(count, 1));
      if (count >= fewest_graph_steps)
        stretch.graphs = std::make_unique<GraphCache>(rest.first(count));
    }
  }

  bool has_graphs() const {
    return std::ranges::any_of(stretches_, [](const Stretch& s) { return s.graphs != nullptr; });
  }

  void run(Frame& frame, const RunSteps& run_steps) override {
    for (const Stretch& stretch : stretches_) {
      const auto run_step = [&](size_t i) { run_steps(stretch.first + i, stretch.first + i + 1); };
      if (stretch.graphs == nullptr || !stretch.graphs->launch(frame, run_step))
        run_steps(stretch.first, stretch.end);
    }
  }

 private:
  struct Stretch {
    size_t first = 0;
    size_t end = 0;
    std::unique_ptr<GraphCache> graphs;
  };

  std::vector<Stretch> stretches_;
};

}  // namespace

std::unique_ptr<StepRunner> make_graph_runner(const runtime::CompiledGraph& graph) {
  auto runner = std::make_unique<GraphRunner>(graph.steps);
  return runner->has_graphs() ? std::move(runner) : nullptr;
}

}  // namespace taper::detail::cuda
