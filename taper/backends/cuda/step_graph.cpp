#include "taper/backends/cuda/step_graph.h"

#include <algorithm>

#include "taper/backends/cuda/recorder.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/scoped_value.h"

namespace taper::detail::cuda {

/// Sends work to a capturing stream, and notes which node each launch became.
class StepGraph::Capture final : public Recorder {
 public:
  Capture(StreamHandle stream, std::vector<Step>& steps) : stream_(stream), steps_(steps) {
    // A relaxed capture lets this thread load modules, and leaves the host's threads alone.
    constexpr int relaxed = 2;
    check(driver().stream_begin_capture(stream_, relaxed), "begin a graph");
  }

  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  ~Capture() override {
    GraphHandle graph = nullptr;
    if (!has_ended_ && driver().stream_end_capture(stream_, &graph) == Status::Success)
      driver().graph_destroy(graph);
  }

  GraphHandle end() {
    has_ended_ = true;
    GraphHandle graph = nullptr;
    check(driver().stream_end_capture(stream_, &graph), "record a graph");
    return graph;
  }

  void add_launch(FunctionHandle kernel, const LaunchShape& shape,
                  std::span<const std::byte> parameter) override {
    launch_on(stream_, kernel, shape, parameter.data());
    const State now = state();
    ensure(now.last_count == 1, "a captured launch is the graph's last node");
    steps_.back().launches.push_back(*now.last_nodes);
  }

  void add_opaque(const std::function<void(StreamHandle)>& enqueue) override {
    enqueue(stream_);
    size_t count = 0;
    check(driver().graph_get_nodes(state().graph, nullptr, &count), "count a graph's nodes");
    steps_.back().opaque_end = count + 1;
  }

 private:
  struct State {
    GraphHandle graph = nullptr;
    const NodeHandle* last_nodes = nullptr;
    size_t last_count = 0;
  };

  State state() const {
    constexpr int active = 1;
    int status = 0;
    State now;
    check(driver().stream_get_capture_info(stream_, &status, nullptr, &now.graph, &now.last_nodes,
                                           &now.last_count),
          "record a graph");
    if (status != active) fail<DeviceError>("CUDA could not record a graph.");
    return now;
  }

  StreamHandle stream_;
  std::vector<Step>& steps_;
  bool has_ended_ = false;
};

/// Keeps launches from the stream.
class StepGraph::LaunchList final : public Recorder {
 public:
  void add_launch(FunctionHandle kernel, const LaunchShape& shape,
                  std::span<const std::byte> parameter) override {
    launches_.push_back({kernel, shape, parameters_.size()});
    parameters_.insert(parameters_.end(), parameter.begin(), parameter.end());
  }

  void add_opaque(const std::function<void(StreamHandle)>& /*enqueue*/) override {
    has_opaque_ = true;
  }

  bool has_only_launches(size_t count) const { return !has_opaque_ && launches_.size() == count; }

  void give_to(GraphExecHandle executable, NodeHandle node, size_t position) {
    // NOLINTNEXTLINE(misc-misplaced-const)
    const auto& [kernel, shape, offset] = launches_[position];
    void* argument = parameters_.data() + offset;
    const KernelNodeParameters node_parameters = {.function = kernel,
                                                  .grid = shape.blocks,
                                                  .block = {shape.threads, 1, 1},
                                                  .shared_bytes = shape.shared_bytes,
                                                  .parameters = &argument};
    check(driver().graph_exec_set_kernel(executable, node, &node_parameters), "update a graph");
  }

 private:
  struct Launch {
    FunctionHandle kernel;
    LaunchShape shape;
    size_t offset;
  };

  std::vector<Launch> launches_;
  std::vector<std::byte> parameters_;
  bool has_opaque_ = false;
};

StepGraph::StepGraph(StreamHandle stream, size_t step_count, const RunStep& run_step,
                     std::unique_ptr<StepGraph> spare) {
  {
    Capture capture(stream, steps_);
    const ScopedValue<Recorder*> recording(current_recorder(), &capture);
    for (size_t step = 0; step < step_count; ++step) {
      steps_.emplace_back();
      run_step(step);
    }
    graph_.reset(capture.end());
  }
  if (spare != nullptr && take_over(*spare)) return;
  GraphExecHandle executable = nullptr;
  check(driver().graph_instantiate(&executable, graph_.get(), 0), "instantiate a graph");
  executable_.reset(executable);
}

bool StepGraph::take_over(StepGraph& spare) {
  const auto have_same_nodes = [](const Step& a, const Step& b) {
    return a.launches.size() == b.launches.size() && a.opaque_end == b.opaque_end;
  };
  GraphUpdateInfo ignored;
  if (!std::ranges::equal(steps_, spare.steps_, have_same_nodes) ||
      driver().graph_exec_update(spare.executable_.get(), graph_.get(), &ignored) !=
          Status::Success) {
    return false;
  }
  *this = std::move(spare);
  return true;
}

bool StepGraph::update(std::span<const size_t> steps, const RunStep& run_step) {
  LaunchList list;
  const ScopedValue<Recorder*> recording(current_recorder(), &list);
  size_t count = 0;
  for (const size_t step : steps) {
    run_step(step);
    count += steps_[step].launches.size();
    if (!list.has_only_launches(count)) return false;
  }
  size_t position = 0;
  for (const size_t step : steps) {
    for (NodeHandle node : steps_[step].launches) list.give_to(executable_.get(), node, position++);
  }
  return true;
}

void StepGraph::launch(StreamHandle stream) const {
  check(driver().graph_launch(executable_.get(), stream), "launch a graph");
}

// The driver frees these only when their launches are over. Once the process is ending it refuses,
// which does no harm.
void StepGraph::Destroy::operator()(GraphHandle graph) const {
  if (!is_forked_child()) driver().graph_destroy(graph);
}

void StepGraph::Destroy::operator()(GraphExecHandle executable) const {
  if (!is_forked_child()) driver().graph_exec_destroy(executable);
}

}  // namespace taper::detail::cuda
