#pragma once

// The tests of generated code serve each device. A program links the definitions of what is marked
// "per device" for its own: cpu_trial.cpp here, or tests/backends/cuda/codegen/gpu_trial.cpp.

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "taper/core/loop/draft.h"

namespace taper::detail::cpu {

using loop::Expr;
using loop::Lanes;
using loop::Op;
using loop::Reduction;

/// Sets an environment variable until the end of the scope. A null value unsets it.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

/// Per device.
std::vector<const char*> isa_names();

/// A test that runs once for each instruction set that this machine has.
class EachIsa : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;  // Per device.

 private:
  std::optional<ScopedVariable> isa_;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type's name.
#define TAPER_TEST_EACH_ISA(Suite)                                  \
  using Suite = EachIsa;                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(isa_names()), \
                           [](const auto& test) { return test.param; })
// NOLINTEND(bugprone-macro-parentheses)

/// The contents of a buffer.
struct Array {
  DType type = DType::Float32;
  std::vector<std::byte> bytes;

  int64_t size() const { return std::ssize(bytes) / itemsize(type); }
  Word bits(int64_t index) const;
  double number(int64_t index) const;
};

/// Each element is the low bytes of `bits(index)`.
Array array_of_bits(DType type, int64_t size, const std::function<Word(int64_t)>& bits);
Array array_of(DType type, int64_t size, const std::function<double(int64_t)>& number);
/// Scattered whole numbers in [-8, 8], whose sums are exact in any order.
Array small_numbers(DType type, int64_t size);

/// A kernel together with data to run it on.
class KernelTrial : public loop::KernelDraft {
 public:
  using KernelDraft::KernelDraft;

  int32_t input(Array contents);
  /// Results may be `ulps` away from the interpreter's. The label names them in a mismatch.
  int32_t output(DType type, int64_t size, std::string label = "", int ulps = 0);
  int32_t local(DType type, int64_t size);

  struct Outcome {
    std::vector<Array> buffers;
    loop::Failure failure;
    std::string way;  // In which it was run.
  };

  /// Per device. Runs generated code on copies of the buffers, and faults if it leaves them.
  Outcome run() const;
  /// Per device. The same, for each way in which the device may share out the work.
  std::vector<Outcome> run_every_way() const;

  /// Compares every way with the interpreter.
  void expect_as_interpreted() const;

  const Array& contents(size_t buffer) const { return slots_[buffer].contents; }

 private:
  struct Slot {
    Array contents;
    std::string label;
    int ulps = 0;
  };

  /// Each of the copies ends at a guard page.
  Outcome run_with(const std::function<loop::Failure(std::span<void* const>)>& execute) const;

  std::vector<Slot> slots_;
};

}  // namespace taper::detail::cpu
