// Each mistake gives a clear error, and the process goes on.

#include <sys/wait.h>

#include <fstream>
#include <thread>

#include "tests/backends/cuda/support.h"
#include "tests/formats/io/scratch_folder.h"

namespace taper::test {
namespace {

void expect_gpu_still_works() { expect_values(on_gpu(arange(3.0)).add_(1), {1, 2, 3}); }

std::string message_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// Exits with 0 if the GPU is refused twice, and the CPU still works.
[[noreturn]] void try_gpu_and_exit() {
  const std::string first = message_of([] { on_gpu(ones({2})); });
  std::cerr << first;
  const bool is_refused =
      first.find("CUDA is not available") != std::string::npos && !cuda::is_available();
  cuda::empty_cache();
  _exit(is_refused && (ones({2}) * 2).sum().item<int>() == 4 ? 0 : 1);
}

class CudaUnavailable : public ScratchFolder {
 protected:
  /// In a new process, which starts with that variable.
  void expect_refusal(const char* variable, const std::string& value, const char* cause) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const char* usual = std::getenv(variable);
    const std::optional<std::string> kept =
        usual ? std::optional<std::string>(usual) : std::nullopt;
    setenv(variable, value.c_str(), 1);
    EXPECT_EXIT((TearDown(), try_gpu_and_exit()), ::testing::ExitedWithCode(0), cause);
    kept ? setenv(variable, kept->c_str(), 1) : unsetenv(variable);
  }
};

TEST_F(CudaUnavailable, without_a_driver) {
  // The loader stops at a file that is no library, so this also hides a real driver.
  std::ofstream(folder_ / "libcuda.so.1") << "none";
  const char* path = std::getenv("LD_LIBRARY_PATH");
  expect_refusal("LD_LIBRARY_PATH", folder_.string() + ":" + (path ? path : ""),
                 "driver is not installed");
}

TEST_F(CudaUnavailable, without_a_gpu) {
  expect_refusal("CUDA_VISIBLE_DEVICES", "", "sees no GPU");
}

TEST_F(CudaUnavailable, with_an_old_driver) {
  if (simulator::control() == nullptr) GTEST_SKIP() << "needs the simulator";
  expect_refusal("TAPER_SIMULATOR_DRIVER_VERSION", "11080", "for CUDA 11.8, and Taper needs 12.1");
}

TEST_F(CudaUnavailable, with_an_old_gpu) {
  if (simulator::control() == nullptr) GTEST_SKIP() << "needs the simulator";
  expect_refusal("TAPER_SIMULATOR_COMPUTE_CAPABILITY", "75", "capability 7.5, and Taper needs 8.0");
}

TEST(CudaErrors, a_child_that_was_forked_after_use_is_refused) {
  Tensor x = on_gpu(ones({2}));
  const pid_t child = fork();
  if (child == 0) {
    const bool is_refused = message_of([&] { x.sum(); }).find("forked") != std::string::npos;
    x = {};
    _exit(is_refused && !cuda::is_available() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  expect_values(x, {1, 1});
}

TEST(CudaErrors, too_much_memory) {
  const DefaultDevice device(Device::Cuda);
  expect_error<OutOfMemoryError>([] { empty({int64_t{1} << 40}); }, "out of memory on cuda");
  expect_error<OutOfMemoryError>([] { empty({int64_t{1} << 58}); }, "out of memory on cuda");
  expect_gpu_still_works();
}

TEST(CudaErrors, mixed_devices) {
  const Tensor x = on_gpu(ones({3}));
  expect_error<DeviceError>([&] { x + ones({3}); }, "is on cuda and float32[3] is on cpu");
  expect_error<DeviceError>([&] { compile([&](const Tensor& y) { return x + y; })(ones({3})); },
                            "must be on one device");
  expect_error<DeviceError>([&] { x.data_ptr(); }, "is on cuda");
  expect_gpu_still_works();
}

TEST(CudaErrors, an_eager_call_throws_its_own_error_as_on_the_cpu) {
  for (int repeat = 0; repeat < 3; ++repeat) {
    const auto message_on = [](Device device) {
      const DefaultDevice scope(device);
      return message_of([] { index_select(ones({4}), 0, tensor({1, 4})); }) +
             message_of([] { floor_divide(tensor({1, 4}), tensor({1, 0})); });
    };
    EXPECT_EQ(message_on(Device::Cuda), message_on(Device::Cpu));
  }
  expect_gpu_still_works();
}

/// Several kernels, of which the first checks the rows and the last writes.
struct Lookup {
  explicit Lookup(Device device)
      : table(ones({4, 16}).to(device)), mixer(eye(16).to(device)), total(zeros({16}).to(device)) {}

  Tensor add(int64_t row) const {
    return step(tensor(std::vector<int64_t>(16, row)).to(table.device()));
  }

  Tensor table;
  Tensor mixer;
  Tensor total;
  std::function<Tensor(const Tensor&)> step = compile([this](const Tensor& rows) {
    total.add_(matmul(matmul(index_select(table, 0, rows), mixer).softmax(0), mixer).sum(0));
    return total.sum();
  });
};

TEST(CudaErrors, a_compiled_call_fails_at_the_next_wait_and_writes_nothing_until_then) {
  const Lookup lookup(Device::Cuda);
  for (int i = 0; i < 3; ++i) lookup.add(1);
  const Tensor bad = lookup.add(7);
  lookup.add(2);
  const std::string expected = message_of([] { Lookup(Device::Cpu).add(7); });
  EXPECT_THAT(expected, ::testing::HasSubstr("index 7 is out of range"));
  EXPECT_EQ(message_of([&] { bad.item<float>(); }), expected);
  expect_values(lookup.add(0), {4 * 16});
  lookup.add(-9);
  expect_error<IndexError>([] { synchronize(Device::Cuda); }, "index -9");
  synchronize(Device::Cuda);
}

TEST(CudaErrors, a_product_after_a_failure_is_not_written_either) {
  const DefaultDevice device(Device::Cuda);
  const Tensor weight = ones({16, 16});
  const Tensor table = ones({16, 16});
  const auto overwrite = compile(
      [&](const Tensor& rows) { weight.copy_(matmul(index_select(table, 0, rows), table)); });
  overwrite(arange(1, 17));
  expect_error<IndexError>([] { synchronize(Device::Cuda); }, "index 16");
  expect_close(weight, table);
}

TEST(CudaErrors, a_failure_outlives_its_program) {
  Lookup(Device::Cuda).add(5);
  expect_error<IndexError>([] { synchronize(Device::Cuda); }, "index 5");
}

TEST(CudaErrors, a_failure_reaches_its_thread_although_another_waits_first) {
  const Tensor bad = Lookup(Device::Cuda).add(6);
  std::jthread([&] { expect_error<IndexError>([&] { bad.item<float>(); }, "index 6"); }).join();
  expect_error<IndexError>([&] { bad.item<float>(); }, "index 6");
  expect_gpu_still_works();
}

}  // namespace
}  // namespace taper::test
