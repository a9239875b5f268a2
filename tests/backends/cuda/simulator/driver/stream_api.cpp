// Streams and events.

#include <algorithm>

#include "tests/backends/cuda/simulator/driver/entry.h"

namespace simulator {
namespace {

constexpr unsigned non_blocking_flag = 1, disable_timing_flag = 2;

// The place that a synchronization or a query of the stream waits for.
Mark end_of_stream(Context& context, Stream* handle, const char* call) {
  Stream& stream = context.stream(handle);
  if (stream.capture) {
    stream.capture->invalidate(Result::CaptureUnsupported, concat(call, " on a capturing stream"));
  }
  context.check_safe_beside_captures(call);
  return &stream == &context.stream(nullptr) ? context.catch_up(stream) : stream.end();
}

Mark mark_of_event(Context& context, Event* handle, const char* call) {
  Event& event = context.events.at(handle);
  if (event.capture) {
    event.capture->invalidate(Result::CapturedEvent, concat(call, " on a captured event"));
  }
  context.check_safe_beside_captures(call);
  return event.mark;
}

// Waiting for an event of a capture brings the stream into that capture.
void wait_in_capture(Stream& stream, const Event& event) {
  if (!event.capture) {
    stream.capture->invalidate(Result::CaptureIsolation, "the event is from outside the capture");
  }
  if (event.capture->has_ended) fail(Result::InvalidValue, "the event's capture has ended");
  if (stream.capture && stream.capture != event.capture) {
    stream.capture->invalidate(Result::CaptureMerge, "the event is from another capture");
  }
  stream.capture = event.capture;
  for (int node : event.frontier) {
    if (std::ranges::count(stream.frontier, node) == 0) stream.frontier.push_back(node);
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
SIMULATOR_ENTRY cuStreamCreate(Stream** stream, unsigned flags) {
  return enter_context([&](Context& context) {
    if (flags > non_blocking_flag) fail(Result::InvalidValue, "the flags are unknown");
    out(stream) = context.streams.add(std::make_shared<Stream>());
    (*stream)->is_blocking = flags == 0;
  });
}

SIMULATOR_ENTRY cuStreamCreateWithPriority(Stream** stream, unsigned flags, int /*priority*/) {
  return cuStreamCreate(stream, flags);
}

SIMULATOR_ENTRY cuStreamDestroy_v2(Stream* stream) {
  return enter_context([&](Context& context) { context.streams.remove(stream); });
}

SIMULATOR_ENTRY cuStreamSynchronize(Stream* stream) {
  return enter_context([&](Context& context) {
    context.wait_for(end_of_stream(context, stream, "cuStreamSynchronize"));
  });
}

SIMULATOR_ENTRY cuStreamQuery(Stream* stream) {
  return enter_context([&](Context& context) {
    if (!context.poll(end_of_stream(context, stream, "cuStreamQuery"))) {
      fail(Result::NotReady, "the stream has work left");
    }
  });
}

SIMULATOR_ENTRY cuStreamWaitEvent(Stream* stream_handle, Event* event_handle, unsigned flags) {
  return enter_context([&](Context& context) {
    if (flags != 0) fail(Result::NotSupported, "external events are not simulated");
    Stream& stream = context.stream(stream_handle);
    const Event& event = context.events.at(event_handle);
    if (!event.capture && !event.mark.stream) return;  // It was never recorded.
    if (stream.capture || event.capture) return wait_in_capture(stream, event);
    context.submit(stream, {}, {event.mark});
  });
}

SIMULATOR_ENTRY cuLaunchHostFunc(Stream* stream, void (*function)(void*), void* argument) {
  return enter_context([&](Context& context) {
    context.submit(context.stream(stream), HostCall{&out(function), argument});
  });
}

SIMULATOR_ENTRY cuEventCreate(Event** event, unsigned flags) {
  return enter_context([&](Context& context) {
    out(event) = context.events.add(std::make_shared<Event>((flags & disable_timing_flag) == 0));
  });
}

SIMULATOR_ENTRY cuEventDestroy_v2(Event* event) {
  return enter_context([&](Context& context) { context.events.remove(event); });
}

SIMULATOR_ENTRY cuEventRecord(Event* event_handle, Stream* stream_handle) {
  return enter_context([&](Context& context) {
    Stream& stream = context.stream(stream_handle);
    Event& event = context.events.at(event_handle);
    event = {
        .has_timing = event.has_timing, .capture = stream.capture, .frontier = stream.frontier};
    if (stream.capture) return;
    event.stamp = {std::make_shared<std::chrono::steady_clock::time_point>()};
    context.submit(stream, event.stamp);
    event.mark = stream.end();
  });
}

SIMULATOR_ENTRY cuEventSynchronize(Event* event) {
  return enter_context([&](Context& context) {
    context.wait_for(mark_of_event(context, event, "cuEventSynchronize"));
  });
}

SIMULATOR_ENTRY cuEventQuery(Event* event) {
  return enter_context([&](Context& context) {
    if (!context.poll(mark_of_event(context, event, "cuEventQuery"))) {
      fail(Result::NotReady, "the event has not been reached");
    }
  });
}

// This is the time that the simulation took.
SIMULATOR_ENTRY cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end) {
  return enter_context([&](Context& context) {
    auto time_of = [&](Event* handle) {
      const Event& event = context.events.at(handle);
      if (!event.has_timing || !event.stamp.time)
        fail(Result::InvalidHandle, "the event has no time");
      if (!event.mark.is_reached()) fail(Result::NotReady, "the event has not been reached");
      return *event.stamp.time;
    };
    out(milliseconds) =
        std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}

SIMULATOR_ENTRY cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace simulator
