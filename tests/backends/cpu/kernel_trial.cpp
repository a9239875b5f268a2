#include "tests/backends/cpu/kernel_trial.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "taper/backends/cpu/codegen/isa.h"
#include "taper/backends/cpu/codegen/kernel_compiler.h"
#include "taper/core/base/fail.h"
#include "taper/core/loop/arithmetic.h"
#include "taper/core/loop/interpreter.h"

namespace taper::detail::cpu {
namespace {

void set_variable(const char* name, const char* value) {
  value != nullptr ? setenv(name, value, 1) : unsetenv(name);
}

// Sanitizers cannot see into generated code, but it faults here when it runs past the end.
class GuardedCopy {
 public:
  explicit GuardedCopy(const std::vector<std::byte>& bytes) : size_(bytes.size()) {
    const size_t page = getpagesize();
    const size_t usable = (size_ + page - 1) / page * page;
    length_ = usable + 2 * page;
    mapping_ = mmap(nullptr, length_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::byte* first = static_cast<std::byte*>(mapping_) + page;
    ensure(mapping_ != MAP_FAILED && mprotect(first, usable, PROT_READ | PROT_WRITE) == 0,
           "pages can be mapped");
    data_ = first + usable - size_;
    std::ranges::copy(bytes, data_);
  }
  GuardedCopy(const GuardedCopy&) = delete;
  GuardedCopy& operator=(const GuardedCopy&) = delete;
  ~GuardedCopy() { munmap(mapping_, length_); }

  std::byte* data() const { return data_; }
  std::vector<std::byte> bytes() const { return {data_, data_ + size_}; }

 private:
  size_t size_;
  size_t length_;
  void* mapping_;
  std::byte* data_;
};

bool is_close(const Array& a, const Array& b, int64_t i, int ulps) {
  if (a.bits(i) == b.bits(i)) return true;
  if (!is_floating(a.type)) return false;
  const double x = a.number(i);
  const double y = b.number(i);
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) && std::isnan(y);
  return std::signbit(x) == std::signbit(y) && std::abs(a.bits(i) - b.bits(i)) <= ulps;
}

}  // namespace

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name) {
  if (const char* previous = std::getenv(name)) previous_ = previous;
  set_variable(name, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, previous_ ? previous_->c_str() : nullptr); }

void EachIsa::SetUp() {
  if (selected_isa().name != GetParam()) GTEST_SKIP() << "This CPU lacks " << GetParam();
}

Word Array::bits(int64_t index) const {
  Word word = 0;
  std::memcpy(&word, &bytes.at(index * itemsize(type)), itemsize(type));
  return word;
}

double Array::number(int64_t index) const {
  return std::bit_cast<double>(loop::convert(bits(index), type, DType::Float64));
}

Array array_of_bits(DType type, int64_t size, const std::function<Word(int64_t)>& bits) {
  const int64_t step = itemsize(type);
  Array array{type, std::vector<std::byte>(size * step)};
  for (int64_t i = 0; i < size; ++i) {
    const Word word = bits(i);
    std::memcpy(&array.bytes[i * step], &word, step);
  }
  return array;
}

Array array_of(DType type, int64_t size, const std::function<double(int64_t)>& number) {
  return array_of_bits(type, size, [&](int64_t i) {
    return loop::convert(std::bit_cast<Word>(number(i)), DType::Float64, type);
  });
}

Array small_numbers(DType type, int64_t size) {
  return array_of(type, size, [](int64_t i) { return (i * i * 31 + i * 7) % 1009 % 17 - 8; });
}

int32_t KernelTrial::input(Array contents) {
  slots_.push_back({std::move(contents)});
  return buffer(slots_.back().contents.type);
}

int32_t KernelTrial::output(DType type, int64_t size, std::string label, int ulps) {
  const std::vector filler(size * itemsize(type), std::byte{0x5a});
  slots_.push_back({{type, filler}, std::move(label), ulps});
  return buffer(type);
}

int32_t KernelTrial::local(DType type, int64_t size) {
  slots_.push_back({small_numbers(type, size)});
  return buffer(type, true);
}

KernelTrial::Outcome KernelTrial::run_with(
    const std::function<loop::Failure(std::span<void* const>)>& execute) const {
  std::deque<GuardedCopy> copies;
  std::vector<void*> pointers;
  for (const Slot& slot : slots_)
    pointers.push_back(copies.emplace_back(slot.contents.bytes).data());
  Outcome outcome{.failure = execute(pointers)};
  for (size_t i = 0; i < slots_.size(); ++i) {
    outcome.buffers.push_back({slots_[i].contents.type, copies[i].bytes()});
  }
  return outcome;
}

KernelTrial::Outcome KernelTrial::run(int64_t parts) const {
  const auto code = compile_kernels(std::array{kernel()}).front();
  return run_with([&](std::span<void* const> buffers) {
    loop::Failure failure;
    for (int64_t part = 0; part < parts; ++part) {
      code->entry(buffers.data(), arguments().data(), part, parts, &failure);
    }
    return failure;
  });
}

void KernelTrial::expect_as_interpreted() const {
  const Outcome expected = run_with([&](std::span<void* const> buffers) {
    return loop::Interpreter(kernel()).run(buffers, arguments());
  });
  const auto kept_alive = compile_kernels(std::array{kernel()});
  for (const int64_t parts : {1, 3, 64}) {
    const Outcome actual = run(parts);
    ASSERT_EQ(actual.failure.check, expected.failure.check);
    ASSERT_EQ(actual.failure.values, expected.failure.values);
    if (expected.failure.check >= 0) continue;
    for (size_t b = 0; b < slots_.size(); ++b) {
      const Array& got = actual.buffers[b];
      const Array& wanted = expected.buffers[b];
      int64_t i = 0;
      while (i < got.size() && is_close(got, wanted, i, slots_[b].ulps)) ++i;
      if (i == got.size()) continue;
      ADD_FAILURE() << fmt::format(
          "{} b{}[{}] ({}) is {} in {} parts, but should be {}; arguments {}", slots_[b].label, b,
          i, got.type, got.number(i), parts, wanted.number(i), testing::PrintToString(arguments()));
    }
    if (testing::Test::HasFailure()) return;
  }
}

}  // namespace taper::detail::cpu
