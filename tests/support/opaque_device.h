#pragma once

// A device that is written outside the compiler, against the Backend interface alone. Its addresses
// are not valid on the host, so code that takes them for the CPU's crashes.

#include <cstring>
#include <deque>
#include <mutex>

#include "taper/compiler/aot/eager.h"
#include "taper/compiler/schedule/plan.h"
#include "taper/core/loop/interpreter.h"

namespace taper::test {

class OpaqueBackend final : public detail::Backend {
 public:
  static OpaqueBackend& instance() {
    static auto& backend = *new OpaqueBackend;
    return backend;
  }

  const Device device = detail::register_backend("opaque", *this);
  std::atomic<int64_t> bytes_crossed = 0;

  std::byte* allocate(size_t bytes) override { return flip(detail::allocate_on_host(bytes)); }
  void deallocate(std::byte* data, size_t bytes) noexcept override {
    detail::free_on_host(flip(data), bytes);
  }
  void copy(std::byte* to, const std::byte* from, size_t bytes, detail::CopyKind kind) override {
    using enum detail::CopyKind;
    std::memcpy(kind == ToHost ? to : flip(to), kind == ToDevice ? from : flip(from), bytes);
    if (kind != WithinDevice) bytes_crossed += static_cast<int64_t>(bytes);
  }
  void synchronize() override {}

  const detail::TargetInfo& target() const override { return target_; }
  const detail::Library* find_library(const detail::Operator& /*op*/) const override {
    return nullptr;
  }

  /// A kernel's code is its number in a list.
  std::vector<detail::KernelCode> generate(const detail::schedule::Plan& /*plan*/,
                                           std::span<const detail::LaunchGroup> groups) override {
    const std::scoped_lock lock(mutex_);
    std::vector<detail::KernelCode> generated;
    for (const detail::LaunchGroup& group : groups) {
      detail::KernelCode& code = generated.emplace_back();
      for (const detail::schedule::Launch* launch : group) {
        code.code.push_back(std::to_string(kernels_.size()));
        kernels_.emplace_back(launch->kernel);
      }
    }
    return generated;
  }

  std::unique_ptr<detail::LoadedKernel> load(const detail::runtime::KernelStep& step) override {
    const std::scoped_lock lock(mutex_);
    auto loaded = std::make_unique<Kernel>();
    for (size_t i = 0; i < step.launches.size(); ++i)
      loaded->launches.emplace_back(&step.launches[i], &kernels_[std::stoul(step.code[i])]);
    return loaded;
  }

 private:
  struct Kernel final : detail::LoadedKernel {
    void run(const detail::runtime::Frame& frame) const override {
      for (const auto& [launch, interpreter] : launches) {
        std::vector<void*> buffers;
        for (const size_t at : launch->addresses) buffers.push_back(flip(frame.addresses[at]));
        std::vector<detail::Allocation> locals;
        for (const auto& [buffer, bytes] : launch->locals)
          buffers[buffer] = locals.emplace_back(frame.slots[bytes]).data();
        std::vector<detail::Word> parameters;
        for (const size_t slot : launch->parameters) parameters.push_back(frame.slots[slot]);
        const auto [check, values] = interpreter->run(buffers, parameters);
        if (check >= 0) launch->checks[check].raise(values[0], values[1]);
      }
    }

    std::vector<std::pair<const detail::runtime::Launch*, const detail::loop::Interpreter*>>
        launches;
  };

  /// Between this device's address of a byte and the host's.
  static std::byte* flip(const std::byte* address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(address) ^
                                        (uintptr_t{1} << 55));
  }

  // Unlike the CPU's, so that plans differ too.
  detail::TargetInfo target_ = {.max_kernel_instructions = 64,
                                .max_inlined_cost = 32,
                                .max_repeated_cost = 4,
                                .max_broadcast_cost = 2,
                                .max_short_row = 1,
                                .max_split_rows = 4,
                                .row_piece = 16,
                                .shortest_row = 8,
                                .max_split_columns = 16,
                                .column_piece = 4,
                                .min_pieces = 2};
  std::mutex mutex_;
  std::deque<detail::loop::Interpreter> kernels_;
};

inline Device opaque_device() { return OpaqueBackend::instance().device; }

}  // namespace taper::test
