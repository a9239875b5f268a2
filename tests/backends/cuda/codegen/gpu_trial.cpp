#include "tests/backends/cuda/codegen/gpu_trial.h"

#include <algorithm>
#include <deque>

#include "taper/backends/cuda/codegen/generator.h"
#include "taper/backends/cuda/stream.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

// An allocation of its own that ends with the bytes, so that an access beyond them is noticed.
class DeviceCopy {
 public:
  DeviceCopy(std::span<const std::byte> bytes, size_t offset) : offset_(offset) {
    check(driver().mem_alloc(&base_, std::max<size_t>(offset + bytes.size(), 1)), "allocate");
    if (!bytes.empty()) Stream::of(lock_).upload(base_ + offset_, bytes.data(), bytes.size());
  }
  DeviceCopy(const DeviceCopy&) = delete;
  DeviceCopy& operator=(const DeviceCopy&) = delete;
  ~DeviceCopy() { driver().mem_free(base_); }

  uint64_t address() const { return reinterpret_cast<uint64_t>(base_ + offset_); }
  void read(std::span<std::byte> bytes) const {
    if (!bytes.empty()) Stream::of(lock_).download(bytes.data(), base_ + offset_, bytes.size());
  }

 private:
  StreamLock lock_;
  std::byte* base_ = nullptr;
  size_t offset_;
};

// As the scheduler would say it.
schedule::Coverage coverage_of(const loop::Kernel& kernel) {
  loop::ValueId id = 0;
  for (const loop::Phase& phase : kernel.phases) {
    for (; id < phase.end; ++id) {
      const Op op = kernel.code[id].op;
      if (kernel.lanes != Lanes::Serial && !phase.axes.empty() &&
          (op == Op::Store || op == Op::Scan))
        return schedule::Coverage::Ordered;
    }
  }
  return schedule::Coverage::Whole;
}

}  // namespace

std::optional<int64_t>& misleading_hint() {
  static std::optional<int64_t> hint;
  return hint;
}

void GpuTrial::add_launch(const KernelTrial& trial) {
  schedule::Launch launch{.kernel = trial.kernel()};
  launch.coverage = coverage_of(launch.kernel);
  const auto add_symbol = [&](const Scalar& symbol, Word value) {
    symbols_.push_back(value);
    return plan_.symbols.emplace_back(symbol);
  };
  for (size_t i = 0; i < launch.kernel.parameters.size(); ++i) {
    Scalar symbol = launch.kernel.parameters[i];
    const Word value = trial.arguments()[i];
    if (symbol.dtype() == DType::Int64)
      symbol = make_int_symbol("s", range_of(symbol.to_int()), misleading_hint().value_or(value));
    launch.arguments.push_back(add_symbol(symbol, value));
  }
  for (size_t i = 0; i < launch.kernel.buffers.size(); ++i) {
    if (i == 0 && !plan_.steps.empty()) {
      launch.buffers.push_back(0);
      continue;
    }
    const Array& array = contents_.emplace_back(trial.contents(i));
    SymInt size = array.size();
    if (!launch.arguments.empty())
      size = add_symbol(make_int_symbol("size", {.lower = 0}, array.size()), array.size()).to_int();
    const auto home = launch.kernel.buffers[i].is_local ? schedule::BufferKind::Local
                                                        : schedule::BufferKind::Input;
    launch.buffers.push_back(add_buffer(plan_, {array.type, {size}, {1}}, home).buffer);
  }
  buffers_.insert(buffers_.end(), launch.buffers.begin(), launch.buffers.end());
  plan_.steps.emplace_back(std::move(launch));
}

GpuTrial::GpuTrial(std::span<const KernelTrial* const> trials) {
  for (const KernelTrial* trial : trials) add_launch(*trial);
  LaunchGroup group;
  for (const schedule::Step& step : plan_.steps) group.push_back(&std::get<schedule::Launch>(step));
  const KernelCode kernel = generate_kernels(plan_, std::array{group}).front();
  image_ = parse_kernel_image(kernel.code.front());

  Evaluator evaluator(plan_.symbols);
  std::vector<size_t> slots;
  for (const Scalar& number : kernel.sizes) slots.push_back(evaluator.add(number));
  symbols_.resize(evaluator.slot_count());
  evaluator.run(symbols_);
  for (const size_t slot : slots) numbers_.push_back(symbols_[slot]);
}

KernelTrial::Outcome GpuTrial::run(const Conditions& conditions) {
  constexpr int64_t tag = 7;
  std::deque<DeviceCopy> copies;
  for (const Array& array : contents_)
    copies.emplace_back(array.bytes, conditions.is_misaligned ? itemsize(array.type) : 0);
  std::vector<uint64_t> addresses;
  for (const schedule::BufferId id : buffers_) addresses.push_back(copies[id].address());
  FailureRecord record{.tag = conditions.has_failed ? tag + 1 : 0};
  const std::span record_bytes = std::as_writable_bytes(std::span(&record, 1));
  const DeviceCopy failure(record_bytes, 0);

  last_run_ = configure(image_, numbers_, addresses);
  const DeviceCopy scratch(std::vector(last_run_.scratch_bytes, std::byte{0x7f}), 0);
  last_run_.bind(failure.address(), tag, scratch.address());
  KernelTrial::Outcome outcome{.buffers = contents_};
  for (const KernelLaunch& one : last_run_.launches) {
    launch(load_kernel(image_.modules[one.module], kernel_entry),
           {.blocks = {one.blocks, 1, 1}, .threads = one.threads},
           std::as_bytes(std::span(one.parameters.data(), one.parameters.size())));
    outcome.way +=
        fmt::format("variant {} of {} in {} blocks of {}{}; ", one.module, image_.modules.size(),
                    one.blocks, one.threads, conditions.is_misaligned ? ", misaligned" : "");
  }
  for (size_t i = 0; i < copies.size(); ++i) copies[i].read(outcome.buffers[i].bytes);
  failure.read(record_bytes);
  if (record.tag == tag) outcome.failure = {record.check, record.values};
  return outcome;
}

bool GpuTrial::drop_used_variant() {
  if (last_run_.launches.empty()) return false;
  std::erase_if(image_.variants, [&](const KernelImage::Variant& variant) {
    return variant.module <= last_run_.launches.front().module;
  });
  return !image_.variants.empty();
}

}  // namespace taper::detail::cuda

namespace taper::detail::cpu {

std::vector<const char*> isa_names() { return {"ptx"}; }

void EachIsa::SetUp() {}

KernelTrial::Outcome KernelTrial::run() const { return cuda::GpuTrial(*this).run({}); }

std::vector<KernelTrial::Outcome> KernelTrial::run_every_way() const {
  cuda::GpuTrial trial(*this);
  std::vector<Outcome> outcomes = {trial.run({.is_misaligned = true})};
  do {
    outcomes.push_back(trial.run({}));
  } while (trial.drop_used_variant());
  return outcomes;
}

}  // namespace taper::detail::cpu
