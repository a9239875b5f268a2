#include "tests/backends/cuda/simulator/tests/gpu.h"

#include <array>
#include <stdexcept>

namespace simulator {
namespace {

void* driver_library() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) throw std::runtime_error("there is no libcuda.so.1 on LD_LIBRARY_PATH");
  return library;
}

}  // namespace

void* entry_point(const char* name) {
  void* found = dlsym(driver_library(), name);
  if (!found) throw std::runtime_error(concat("the driver has no ", name));
  return found;
}

void PrintTo(Result result, std::ostream* out) {
  const char* name = nullptr;
  attempt("cuGetErrorName", result, &name);
  *out << (name ? name : "an unknown result") << " (" << static_cast<int>(result) << ")";
}

void require_success(Result result, std::string_view what) {
  if (result == Result::Success) return;
  throw std::runtime_error(concat(what, " gave ", testing::PrintToString(result), ": ",
                                  control() ? control()->report : ""));
}

std::string kernel_text(std::string_view body, std::string_view name) {
  return concat(".visible .entry ", name, R"((.param .u64 input, .param .u64 output) {
    .reg .b16 h<8>; .reg .b32 t, r<32>; .reg .b64 in, out, in_t, out_t, w<8>; .reg .pred p<4>;
    ld.param.u64 in, [input];
    ld.param.u64 out, [output];
    mov.u32 t, %tid.x;
    mad.wide.u32 in_t, t, 4, in;
    mad.wide.u32 out_t, t, 4, out;
    )",
                body, "\nret;\n}\n");
}

Result try_load(void** module, std::string_view ptx, std::string* log) {
  std::string text = concat(".version 8.3\n.target sm_90\n.address_size 64\n", ptx);
  std::array<char, 4096> buffer{};
  std::array options{5, 6};  // The log of errors, and its size.
  std::array<uintptr_t, 2> values{reinterpret_cast<uintptr_t>(buffer.data()), buffer.size()};
  Result result =
      attempt("cuModuleLoadDataEx", module, text.c_str(), 2, options.data(), values.data());
  *log = buffer.data();
  return result;
}

void* load(std::string_view ptx) {
  void* module = nullptr;
  std::string log;
  Result result = try_load(&module, ptx, &log);
  require_success(result, "loading a module with the log \"" + log + "\"");
  return module;
}

void* function_of(void* module, const std::string& name) {
  return create("cuModuleGetFunction", module, name.c_str());
}

Result try_launch(void* function, Geometry geometry, void* in, void* out, void* stream) {
  std::array<void*, 2> parameters{as_parameter(in), as_parameter(out)};
  return attempt("cuLaunchKernel", function, geometry.blocks, 1, 1, geometry.threads, 1, 1,
                 geometry.shared_bytes, stream, parameters.data(), nullptr);
}

void launch(void* function, Geometry geometry, void* in, void* out, void* stream) {
  require_success(try_launch(function, geometry, in, out, stream), "cuLaunchKernel");
}

Words words(int count, const std::function<uint32_t(int)>& value) {
  Words result(count);
  for (int i = 0; i < count; ++i) result[i] = value(i);
  return result;
}

Words run_module(std::string_view ptx, const Words& input, size_t count, Geometry geometry) {
  void* out = to_device(Words(count));
  launch(function_of(load(ptx)), geometry, input.empty() ? nullptr : to_device(input), out);
  return to_host<uint32_t>(out, count);
}

Words run_body(std::string_view body, const Words& input, size_t count, Geometry geometry) {
  return run_module(kernel_text(body), input, count, geometry);
}

void Gpu::SetUp() {
  call("cuInit", 0);
  call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", 0));
}

void Simulated::SetUp() {
  if (!control()) GTEST_SKIP() << "the driver is not the simulator";
  settings_ = control()->settings;
  Gpu::SetUp();
}

void Simulated::TearDown() {
  if (!control()) return;
  control()->settings = settings_;
  call("cuDevicePrimaryCtxReset_v2", 0);
}

}  // namespace simulator
