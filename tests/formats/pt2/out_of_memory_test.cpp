#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/formats/pt2/files.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

/// While it lives, the process gets only 64 MiB more.
class ScarceMemory {
 public:
  ScarceMemory() {
    empty_cache();
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &original_);
    const rlimit scarce{(pages * sysconf(_SC_PAGESIZE)) + (64 << 20), original_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &scarce), 0);
  }
  ScarceMemory(const ScarceMemory&) = delete;
  ScarceMemory& operator=(const ScarceMemory&) = delete;
  ~ScarceMemory() { setrlimit(RLIMIT_AS, &original_); }

 private:
  rlimit original_{};
};

/// Also expects that the failure keeps no memory.
void expect_out_of_memory(const std::function<void()>& action) {
  const int64_t before = memory_stats().in_use_bytes;
  expect_error<OutOfMemoryError>(action, "out of memory: cannot allocate");
  EXPECT_EQ(memory_stats().in_use_bytes, before);
}

using OutOfMemory = ScratchFolder;

TEST_F(OutOfMemory, AModelWorksAfterACallThatAskedForTooMuch) {
  write_bytes(path_, edited_model(R"("max_val":9)", R"("max_val":null)"));
  const ExportedModule model = load_exported(path_);
  const optim::SGD optimizer(model.parameters(), {.lr = 0.25});
  const std::function<Tensor(const Tensor&)> step = [&](const Tensor& x) {
    optimizer.zero_grad();
    const Tensor sums = cumsum(x, 0);
    model(sums)[0].backward();
    optimizer.step();
    return sums;
  };
  const auto compiled = compile(step, {.dynamic = Dynamic::Always});
  const Tensor weight = *model.attribute("a.w");
  // One is refused without asking the system, and the other has no room in the address space.
  for (const int64_t size : {int64_t{1} << 60, int64_t{1} << 32}) {
    for (const auto& function : {step, decltype(step)(compiled)}) {
      const auto before = weight.item<double>();
      function(zeros({1}).expand({3}));
      optimizer.zero_grad();
      const Tensor vast = ones({1}).expand({size});
      {
        const ScarceMemory scarce;
        expect_out_of_memory([&] { function(vast); });
      }
      function(tensor({1.0, 0.0}));
      expect_values(weight, {before - 0.5});
    }
  }
}

TEST_F(OutOfMemory, AFileLoadsOnceThereIsRoom) {
  const std::string header =
      R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},)"
      R"("b":{"dtype":"U8","shape":[100000000],"data_offsets":[1,100000001]}})";
  const uint64_t length = header.size();
  write_bytes(path_, std::string(reinterpret_cast<const char*>(&length), 8) + header + "\1\2");
  std::filesystem::resize_file(path_, 8 + length + 100'000'001);
  {
    const ScarceMemory scarce;
    expect_out_of_memory([&] { load_safetensors(path_); });
  }
  expect_values(load_safetensors(path_).tensors.at("b").slice(0, 0, 2), {2, 0});
}

}  // namespace
}  // namespace taper::test
