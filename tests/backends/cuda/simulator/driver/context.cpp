#include "tests/backends/cuda/simulator/driver/context.h"

#include <algorithm>
#include <cstdio>

namespace simulator {
namespace {

// A real queue is about this long, and makes the host wait when it is full.
constexpr size_t queue_capacity = 1024;

}  // namespace

void Capture::invalidate(Result result, std::string_view why) {
  is_invalid = true;
  fail(result, why);
}

Stream& Context::stream(Stream* handle) {
  auto number = reinterpret_cast<uintptr_t>(handle);
  if (number == 2) fail(Result::NotSupported, "per-thread default streams are not simulated");
  return number <= 1 ? *default_stream_ : streams.at(handle);
}

std::vector<Mark> Context::implicit_dependencies(Stream& stream) {
  bool is_default = &stream == default_stream_.get();
  if (is_default) {
    for (const auto& [handle, other] : streams) {
      if (!other->is_blocking || !other->capture) continue;
      other->capture->invalidate(Result::CaptureImplicit,
                                 "the default stream was used while a blocking one captures");
    }
  }
  std::vector<Mark> marks;
  for (const std::shared_ptr<Stream>& other : busy_streams_) {
    bool is_ordered =
        is_default ? other->is_blocking : stream.is_blocking && other == default_stream_;
    if (is_ordered && other.get() != &stream) marks.push_back(other->end());
  }
  return marks;
}

bool Context::submit(Stream& stream, Work work, std::vector<Mark> after) {
  if (stream.capture) {
    if (stream.capture->is_invalid) fail(Result::CaptureInvalidated, "the capture has failed");
    std::deque<Graph::Node>& nodes = stream.capture->graph->nodes;
    nodes.push_back({std::move(work), stream.frontier});
    stream.frontier = {static_cast<int>(nodes.size()) - 1};
    return false;
  }
  if (stream.queue.size() >= queue_capacity) run_until({stream.end().stream, stream.completed + 1});
  for (Mark& mark : implicit_dependencies(stream)) after.push_back(std::move(mark));
  if (stream.queue.empty()) busy_streams_.push_back(stream.shared_from_this());
  stream.queue.push_back({std::move(work), std::move(after)});
  return true;
}

Mark Context::catch_up(Stream& stream) {
  if (!implicit_dependencies(stream).empty()) submit(stream, {});
  return stream.end();
}

void Context::run_until(const Mark& mark) {
  while (!mark.is_reached()) {
    Stream& stream = *mark.stream;
    for (const Mark& earlier : stream.queue.front().after) run_until(earlier);
    try {
      perform(stream.queue.front().work, memory, executor_);
    } catch (const Failure& failure) {
      fault = failure;
      // A result code alone could not say where the fault is.
      std::fprintf(stderr, "CUDA simulator: %s\n", failure.message.c_str());
      throw;
    }
    stream.queue.pop_front();
    ++stream.completed;
    if (stream.queue.empty()) std::erase(busy_streams_, mark.stream);
  }
}

void Context::wait_for(const Mark& mark) {
  ++control.counts.synchronizations;
  run_until(mark);
}

void Context::wait_for_all() {
  ++control.counts.synchronizations;
  // The stream that became busy last goes first, as the order that a program least expects.
  while (!busy_streams_.empty()) run_until(busy_streams_.back()->end());
}

bool Context::poll(const Mark& mark) {
  if (mark.is_reached()) return true;
  if (mark.stream->polled < mark.position) {
    mark.stream->polled = mark.position;
    return false;
  }
  run_until(mark);
  return true;
}

CaptureMode& Context::thread_capture_mode() {
  thread_local CaptureMode mode = CaptureMode::Global;
  return mode;
}

void Context::check_safe_beside_captures(const char* call) {
  CaptureMode own = thread_capture_mode();
  if (own == CaptureMode::Relaxed) return;
  for (const auto& [handle, stream] : streams) {
    Capture* capture = stream->capture.get();
    if (!capture || capture->mode == CaptureMode::Relaxed) continue;
    if (capture->thread == std::this_thread::get_id() ||
        (capture->mode == CaptureMode::Global && own == CaptureMode::Global)) {
      capture->invalidate(Result::CaptureUnsupported,
                          concat(call, " is not allowed while a stream captures"));
    }
  }
}

}  // namespace simulator
