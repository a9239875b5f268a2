#include "taper/backends/cuda/stream.h"

#include <algorithm>
#include <cstring>
#include <mutex>

namespace taper::detail::cuda {
namespace {

// A forked child may inherit it locked, but is refused before it would wait.
std::recursive_mutex stream_mutex;

StreamHandle create_stream() {
  constexpr unsigned non_blocking = 1;  // The host's work on the default stream stays apart.
  StreamHandle stream = nullptr;
  check(driver().stream_create(&stream, non_blocking), "create a stream");
  return stream;
}

}  // namespace

StreamLock::StreamLock() { stream_mutex.lock(); }

StreamLock::~StreamLock() { stream_mutex.unlock(); }

Stream& Stream::of(const StreamLock& /*lock*/) {
  static Stream stream;
  return stream;
}

Stream::Stream() : handle_(create_stream()), failures_(handle_) {
  constexpr unsigned without_timing = 2;
  check(driver().mem_host_alloc(&pinned_, 2 * half_bytes, 0), "allocate pinned memory");
  for (EventHandle& event : half_is_read_)
    check(driver().event_create(&event, without_timing), "create an event");
}

std::byte* Stream::stage(size_t bytes) {
  constexpr size_t alignment = 256;
  if (staged_bytes_ + bytes > half_bytes) {
    check(driver().event_record(half_is_read_[half_], handle_), "record an event");
    half_is_busy_[half_] = true;
    const size_t other = 1 - half_;
    if (half_is_busy_[other])
      check(driver().event_synchronize(half_is_read_[other]), "finish its work");
    half_ = other;
    staged_bytes_ = 0;
  }
  std::byte* room = pinned_ + (half_ * half_bytes) + staged_bytes_;
  staged_bytes_ += (bytes + alignment - 1) / alignment * alignment;
  return room;
}

void Stream::upload(std::byte* to, const std::byte* from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += half_bytes) {
    const size_t piece = std::min(bytes - done, half_bytes);
    std::byte* staged = stage(piece);
    std::memcpy(staged, from + done, piece);
    check(driver().memcpy_to_device(to + done, staged, piece, handle_), "copy to the GPU");
  }
}

void Stream::download(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes > half_bytes) {
    // The driver stages a long copy through buffers of its own.
    wait();
    check(driver().memcpy_to_host(to, from, bytes, handle_), "copy from the GPU");
    return drain();
  }
  // Earlier uploads have read the buffer by the time that this copy writes to it.
  check(driver().memcpy_to_host(pinned_, from, bytes, handle_), "copy from the GPU");
  wait();
  std::memcpy(to, pinned_, bytes);
}

void Stream::wait(int64_t running_tag) {
  failures_.fetch();
  drain();
  failures_.report(running_tag);
}

void Stream::drain() {
  check(driver().stream_synchronize(handle_), "finish its work");
  half_is_busy_ = {};
  staged_bytes_ = 0;
}

}  // namespace taper::detail::cuda
