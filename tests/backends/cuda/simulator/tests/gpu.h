// A thin way into whichever `libcuda.so.1` is on the path.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/backends/cuda/simulator/control.h"
#include "tests/backends/cuda/simulator/error.h"

namespace simulator {

void* entry_point(const char* name);
void PrintTo(Result result, std::ostream* out);

/// Calls the driver. The arguments must have the sizes of its parameters.
template <typename... Arguments>
Result attempt(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(entry_point(name))(arguments...);
}

/// Throws unless `result` is a success.
void require_success(Result result, std::string_view what);

template <typename... Arguments>
void call(const char* name, Arguments... arguments) {
  require_success(attempt(name, arguments...), name);
}

/// Calls an entry point that makes an object, and returns its handle.
template <typename... Arguments>
void* create(const char* name, Arguments... arguments) {
  void* handle = nullptr;
  call(name, &handle, arguments...);
  return handle;
}

/// A kernel whose `body` finds its parameters in the registers `in` and `out`, its thread's index
/// in `t`, and the addresses of that thread's own words in `in_t` and `out_t`. It may use the
/// registers `h0` to `h7`, `r0` to `r31`, `w0` to `w7` and `p0` to `p3`, of 16, 32, 64 and 1 bits.
std::string kernel_text(std::string_view body, std::string_view name = "test");

Result try_load(void** module, std::string_view ptx, std::string* log);
/// Loads PTX that has no header yet.
void* load(std::string_view ptx);
void* function_of(void* module, const std::string& name = "test");

struct Geometry {
  unsigned blocks = 1, threads = 32, shared_bytes = 0;
};

Result try_launch(void* function, Geometry geometry, void* in, void* out, void* stream = nullptr);
void launch(void* function, Geometry geometry, void* in, void* out, void* stream = nullptr);

template <typename T>
void* to_device(const std::vector<T>& values) {
  void* memory = create("cuMemAlloc_v2", values.size() * sizeof(T));
  call("cuMemcpyHtoD_v2", memory, values.data(), values.size() * sizeof(T));
  call("cuCtxSynchronize");
  return memory;
}

template <typename T>
std::vector<T> to_host(void* memory, size_t count) {
  std::vector<T> values(count);
  call("cuMemcpyDtoH_v2", values.data(), memory, count * sizeof(T));
  return values;
}

using Words = std::vector<uint32_t>;

/// The words `value(0)`, `value(1)` and so on.
Words words(int count, const std::function<uint32_t(int)>& value);

/// Runs the kernel `test` of `ptx` on `input`, and returns its output, which begins as zeros.
Words run_module(std::string_view ptx, const Words& input, size_t count, Geometry geometry = {});
Words run_body(std::string_view body, const Words& input, size_t count, Geometry geometry = {});

/// Gives a test a current context.
class Gpu : public testing::Test {
 protected:
  void SetUp() override;
};

/// For what only the simulator does. It leaves the next test a new context and the same settings.
class Simulated : public Gpu {
 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  Settings settings_;
};

/// A launch takes the address of each argument.
inline void* as_parameter(void*& pointer) { return static_cast<void*>(&pointer); }

}  // namespace simulator
