// Stream capture, and the graphs that it makes.

#include <algorithm>

#include "tests/backends/cuda/simulator/driver/entry.h"

namespace simulator {
namespace {

/// `CUgraphExecUpdateResultInfo`.
struct UpdateOutcome {
  enum class Result { Success = 0, TopologyChanged = 2, NodeTypeChanged = 3 } result;
  const Graph::Node* node;
  const Graph::Node* from_node;
};

UpdateOutcome compare_graphs(const Graph& old, const Graph& updated) {
  using enum UpdateOutcome::Result;
  if (old.nodes.size() != updated.nodes.size()) return {TopologyChanged};
  for (size_t i = 0; i < old.nodes.size(); ++i) {
    const Graph::Node& node = updated.nodes[i];
    if (node.after != old.nodes[i].after) return {TopologyChanged, &node};
    if (node.work.index() != old.nodes[i].work.index()) return {NodeTypeChanged, &node};
  }
  return {Success};
}

// Whether the origin has waited for all that other streams added.
bool is_joined(const Capture& capture) {
  const std::deque<Graph::Node>& nodes = capture.graph->nodes;
  std::vector<bool> is_followed(nodes.size());
  for (int node : capture.origin->frontier) is_followed[node] = true;
  for (const Graph::Node& node : nodes) {
    for (int earlier : node.after) is_followed[earlier] = true;
  }
  return std::ranges::count(is_followed, false) == 0;
}

std::optional<size_t> position_of(const Graph::Node* node, const Graph& graph) {
  auto found = std::ranges::find(graph.nodes, node, [](const Graph::Node& own) { return &own; });
  if (found == graph.nodes.end()) return std::nullopt;
  return found - graph.nodes.begin();
}

Graph::Node& live_node(Context& context, Graph::Node* node) {
  for (const auto& [handle, graph] : context.graphs) {
    if (position_of(node, *graph)) return *node;
  }
  fail(Result::InvalidValue, "the node is in no graph that still exists");
}

Launch& launch_of(Graph::Node& node) {
  if (!std::holds_alternative<Launch>(node.work))
    fail(Result::InvalidValue, "the node is no kernel");
  return std::get<Launch>(node.work);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
SIMULATOR_ENTRY cuStreamBeginCapture_v2(Stream* handle, CaptureMode mode) {
  return enter_context([&](Context& context) {
    Stream& stream = context.stream(handle);
    if (&stream == &context.stream(nullptr)) {
      fail(Result::CaptureUnsupported, "the default stream cannot capture");
    }
    if (stream.capture) fail(Result::IllegalState, "the stream already captures");
    stream.capture = std::make_shared<Capture>(&stream, mode, std::this_thread::get_id());
    context.graphs.add(stream.capture->graph);
  });
}

SIMULATOR_ENTRY cuStreamEndCapture(Stream* handle, Graph** graph) {
  return enter_context([&](Context& context) {
    out(graph) = nullptr;
    std::shared_ptr<Capture> capture = context.stream(handle).capture;
    if (!capture) fail(Result::IllegalState, "the stream does not capture");
    if (capture->origin != handle) {
      capture->invalidate(Result::CaptureUnmatched, "the capture began in another stream");
    }
    if (capture->mode != CaptureMode::Relaxed && capture->thread != std::this_thread::get_id()) {
      capture->invalidate(Result::CaptureWrongThread, "another thread began the capture");
    }
    bool joined = is_joined(*capture);
    capture->has_ended = true;
    for (const auto& [other, stream] : context.streams) {
      if (stream->capture != capture) continue;
      stream->capture.reset();
      stream->frontier.clear();
    }
    if (capture->is_invalid || !joined) context.graphs.remove(capture->graph.get());
    if (capture->is_invalid) fail(Result::CaptureInvalidated, "the capture has failed");
    if (!joined) fail(Result::CaptureUnjoined, "a stream has not joined the capture's origin");
    *graph = capture->graph.get();
  });
}

SIMULATOR_ENTRY cuStreamIsCapturing(Stream* stream, int* status) {
  return enter_context([&](Context& context) {
    const Capture* capture = context.stream(stream).capture.get();
    out(status) = !capture ? 0 : capture->is_invalid ? 2 : 1;
  });
}

SIMULATOR_ENTRY cuStreamGetCaptureInfo_v2(Stream* handle, int* status, uint64_t* id, Graph** graph,
                                          Graph::Node*** last_nodes, size_t* count) {
  Result result = cuStreamIsCapturing(handle, status);
  if (result != Result::Success || *status != 1) return result;
  return enter_context([&](Context& context) {
    Stream& stream = context.stream(handle);
    stream.frontier_handles.clear();
    for (int node : stream.frontier)
      stream.frontier_handles.push_back(&stream.capture->graph->nodes[node]);
    if (id) *id = reinterpret_cast<uintptr_t>(stream.capture.get());
    if (graph) *graph = stream.capture->graph.get();
    if (last_nodes) *last_nodes = stream.frontier_handles.data();
    if (count) *count = stream.frontier_handles.size();
  });
}

SIMULATOR_ENTRY cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  return enter_driver([&](Driver&) { std::swap(out(mode), Context::thread_capture_mode()); });
}

SIMULATOR_ENTRY cuGraphDestroy(Graph* graph) {
  return enter_context([&](Context& context) { context.graphs.remove(graph); });
}

SIMULATOR_ENTRY cuGraphGetNodes(Graph* handle, Graph::Node** nodes, size_t* count) {
  return enter_context([&](Context& context) {
    std::deque<Graph::Node>& all = context.graphs.at(handle).nodes;
    for (size_t i = 0; nodes && i < out(count); ++i) nodes[i] = i < all.size() ? &all[i] : nullptr;
    out(count) = nodes ? std::min(*count, all.size()) : all.size();
  });
}

SIMULATOR_ENTRY cuGraphNodeGetType(Graph::Node* node, int* type) {
  return enter_context([&](Context& context) {
    // `CUgraphNodeType` begins with kernels, copies, memsets and host calls, as `Work` does.
    out(type) = static_cast<int>(live_node(context, node).work.index()) - 1;
  });
}

SIMULATOR_ENTRY cuGraphKernelNodeGetParams_v2(Graph::Node* node, LaunchParameters* parameters) {
  return enter_context([&](Context& context) {
    Launch& launch = launch_of(live_node(context, node));
    node->arguments.clear();
    for (const Kernel::Parameter& parameter : launch.kernel->parameters) {
      node->arguments.push_back(launch.parameters.data() + parameter.offset);
    }
    out(parameters) = {nullptr, launch.grid, launch.block, launch.dynamic_shared_bytes,
                       node->arguments.data()};
    for (const auto& [handle, function] : context.functions) {
      if (function->kernel == launch.kernel) parameters->function = handle;
    }
  });
}

SIMULATOR_ENTRY cuGraphKernelNodeSetParams_v2(Graph::Node* node, const LaunchParameters* given) {
  return enter_context([&](Context& context) {
    launch_of(live_node(context, node)) = make_launch(context, out(given));
  });
}

SIMULATOR_ENTRY cuGraphInstantiateWithFlags(ExecutableGraph** executable, Graph* handle,
                                            unsigned long long /*flags*/) {
  return enter_context([&](Context& context) {
    const Graph& graph = context.graphs.at(handle);
    out(executable) = context.executables.add(
        std::make_shared<ExecutableGraph>(std::make_shared<Graph>(graph), graph.weak_from_this()));
    ++context.control.counts.graph_instantiations;
  });
}

SIMULATOR_ENTRY cuGraphExecDestroy(ExecutableGraph* executable) {
  return enter_context([&](Context& context) { context.executables.remove(executable); });
}

SIMULATOR_ENTRY cuGraphUpload(ExecutableGraph* executable, Stream* stream) {
  return enter_context([&](Context& context) {
    context.executables.at(executable);
    context.stream(stream);
  });
}

SIMULATOR_ENTRY cuGraphLaunch(ExecutableGraph* handle, Stream* stream_handle) {
  return enter_context([&](Context& context) {
    ExecutableGraph& executable = context.executables.at(handle);
    Stream& stream = context.stream(stream_handle);
    if (stream.capture) {
      stream.capture->invalidate(Result::CaptureUnsupported, "a graph cannot launch in a capture");
    }
    // Launches of one executable graph never overlap, even in different streams.
    context.submit(stream, executable.graph, {executable.last_launch});
    executable.last_launch = stream.end();
    ++context.control.counts.graph_launches;
  });
}

SIMULATOR_ENTRY cuGraphExecUpdate_v2(ExecutableGraph* handle, Graph* graph,
                                     UpdateOutcome* outcome) {
  return enter_context([&](Context& context) {
    ExecutableGraph& executable = context.executables.at(handle);
    out(outcome) = compare_graphs(*executable.graph, context.graphs.at(graph));
    if (outcome->result != UpdateOutcome::Result::Success) {
      fail(Result::GraphUpdateFailure, "the graphs differ in their nodes or edges");
    }
    executable.graph = std::make_shared<Graph>(*graph);
    ++context.control.counts.graph_updates;
  });
}

SIMULATOR_ENTRY cuGraphExecKernelNodeSetParams_v2(ExecutableGraph* handle, Graph::Node* node,
                                                  const LaunchParameters* given) {
  return enter_context([&](Context& context) {
    ExecutableGraph& executable = context.executables.at(handle);
    std::shared_ptr<const Graph> original = executable.original.lock();
    auto position = original ? position_of(&live_node(context, node), *original) : std::nullopt;
    if (!position) fail(Result::InvalidValue, "the node is from another graph");
    if (executable.graph.use_count() > 1)
      executable.graph = std::make_shared<Graph>(*executable.graph);
    launch_of(executable.graph->nodes[*position]) = make_launch(context, out(given));
    ++context.control.counts.graph_updates;
  });
}
// NOLINTEND(readability-identifier-naming)

}  // namespace simulator
