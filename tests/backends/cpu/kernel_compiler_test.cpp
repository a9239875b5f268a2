#include "taper/backends/cpu/codegen/kernel_compiler.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "taper/backends/cpu/codegen/disk_cache.h"
#include "taper/backends/cpu/codegen/isa.h"
#include "taper/core/base/error.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

namespace fs = std::filesystem;
using Code = std::shared_ptr<const MachineCode>;
using testing::HasSubstr;
using testing::ThrowsMessage;

loop::Kernel storing(int64_t number) {
  loop::KernelDraft k;
  k.store(k.buffer(DType::Int64), 0, k.value(number));
  return k.kernel();
}

Code compile_one(int64_t number) { return compile_kernels(std::array{storing(number)}).front(); }

int64_t result_of(const Code& code) {
  int64_t result = 0;
  loop::Failure failure;
  code->entry(std::array<void*, 1>{&result}.data(), nullptr, 0, 1, &failure);
  return result;
}

// The child ends with what `work` returns, and never goes back to the test.
template <class Work>
pid_t start_process(const Work& work) {
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child == 0) _exit([&]() noexcept { return work(); }());
  return child;
}

// Each test starts with an empty cache of its own.
class KernelCompiler : public testing::Test {
 protected:
  ~KernelCompiler() override { fs::remove_all(root); }

  int64_t compiled() const { return kernel_counters().compiled - start_.compiled; }
  int64_t loaded() const { return kernel_counters().loaded_from_disk - start_.loaded_from_disk; }

  std::vector<fs::path> files() const {
    std::vector<fs::path> paths;
    for (const auto& entry : fs::recursive_directory_iterator(root)) {
      if (entry.is_regular_file()) paths.push_back(entry.path());
    }
    return paths;
  }

  const fs::path root = mkdtemp((testing::TempDir() + "taper-cache-XXXXXX").data());

 private:
  ScopedVariable cache_{"TAPER_CACHE_DIR", root.c_str()};
  KernelCounters start_ = kernel_counters();
};

TEST_F(KernelCompiler, equal_kernels_compile_once_and_share_their_code) {
  const std::vector<Code> codes = compile_kernels(std::array{storing(1), storing(2), storing(1)});
  EXPECT_EQ(result_of(codes[0]), 1);
  EXPECT_EQ(result_of(codes[1]), 2);
  EXPECT_EQ(codes[2], codes[0]);
  EXPECT_EQ(compile_one(2), codes[1]);
  EXPECT_EQ(compiled(), 2);
  EXPECT_EQ(loaded(), 0);
}

TEST_F(KernelCompiler, code_is_freed_with_its_last_reference_and_comes_back_from_disk) {
  Code code = compile_one(3);
  const std::weak_ptr<const MachineCode> watched = code;
  code = nullptr;
  EXPECT_TRUE(watched.expired());
  EXPECT_EQ(result_of(compile_one(3)), 3);
  EXPECT_EQ(compiled(), 1);
  EXPECT_EQ(loaded(), 1);
}

TEST_F(KernelCompiler, an_invalid_kernel_throws_out_of_a_parallel_batch) {
  std::array kernels = {storing(1), storing(2), storing(3)};
  kernels[1].buffers.clear();
  EXPECT_THAT([&] { compile_kernels(kernels); },
              ThrowsMessage<InternalError>(HasSubstr("the buffer does not exist")));
  EXPECT_EQ(result_of(compile_one(3)), 3);
}

TEST_F(KernelCompiler, threads_compile_load_and_free_at_once) {
  std::vector<std::jthread> threads;
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([] {
      for (int i = 0; i < 100; ++i) EXPECT_EQ(result_of(compile_one(i % 5)), i % 5);
    });
  }
}

TEST_F(KernelCompiler, a_static_object_may_hold_code_until_exit) {
  const auto exit_holding_code = [] {
    static Code held;  // Older than the compiler's own state, and so destroyed after it.
    const ScopedVariable cache("TAPER_CACHE_DIR", "/dev/null");
    held = compile_one(6);
    std::exit(static_cast<int>(result_of(held)));
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  fs::remove(root);  // The child runs no destructors of the fixture.
  EXPECT_EXIT(exit_holding_code(), testing::ExitedWithCode(6), "");
}

TEST_F(KernelCompiler, an_unknown_instruction_set_is_refused) {
  const ScopedVariable isa("TAPER_CPU", "avx3");
  EXPECT_THAT([] { compile_one(1); }, ThrowsMessage<ValueError>(HasSubstr("\"avx3\"")));
}

TEST_F(KernelCompiler, a_damaged_entry_costs_one_compile) {
  compile_one(4);
  const fs::path entry = files().at(0);
  std::fstream(entry).seekp(100).put('!');
  EXPECT_EQ(result_of(compile_one(4)), 4);
  fs::resize_file(entry, 10);
  EXPECT_EQ(result_of(compile_one(4)), 4);
  EXPECT_EQ(result_of(compile_one(4)), 4);
  EXPECT_EQ(compiled(), 3);
  EXPECT_EQ(loaded(), 1);
}

TEST_F(KernelCompiler, an_unwritable_cache_only_costs_compiles) {
  std::ofstream(root / "file") << "not a folder";
  const ScopedVariable cache("TAPER_CACHE_DIR", (root / "file" / "cache").c_str());
  EXPECT_EQ(result_of(compile_one(5)), 5);
  EXPECT_EQ(result_of(compile_one(5)), 5);
  EXPECT_EQ(compiled(), 2);
}

TEST_F(KernelCompiler, a_read_only_cache_serves_its_entries_and_takes_no_more) {
  const auto use_read_only_cache = [&] {
    // Permissions do not bind root.
    constexpr uid_t nobody = 65534;
    if (geteuid() == 0 && (chown(root.c_str(), nobody, nobody) != 0 || seteuid(nobody) != 0))
      return 2;
    const DiskCache cache(root);
    cache.insert("old", "value");
    const fs::path folder = files().at(0).parent_path();
    const auto allow = [&](fs::perms rights) {
      for (const fs::path& path : {folder, folder.parent_path()}) fs::permissions(path, rights);
    };
    allow(fs::perms::owner_read | fs::perms::owner_exec);
    cache.insert("old", "other");
    cache.insert("new", "value");
    const bool holds = cache.find("old") == "value" && !cache.find("new") && files().size() == 1;
    allow(fs::perms::owner_all);
    return holds ? 0 : 1;
  };
  int status = 0;
  waitpid(start_process(use_read_only_cache), &status, 0);
  ASSERT_TRUE(WIFEXITED(status));
  if (WEXITSTATUS(status) == 2) GTEST_SKIP() << "root cannot become another user here";
  EXPECT_EQ(WEXITSTATUS(status), 0);
}

TEST_F(KernelCompiler, processes_that_write_one_entry_and_are_killed_never_leave_it_torn) {
  const DiskCache cache(root, int64_t{1} << 40);
  const std::array values = {std::string(1 << 18, 'a'), std::string(1 << 17, 'b')};
  cache.insert("key", values[0]);
  const auto is_whole = [&] { return std::ranges::count(values, cache.find("key")) == 1; };
  for (int round = 0; round < 5; ++round) {
    std::vector<pid_t> writers;
    writers.reserve(values.size());
    for (const std::string& value : values) {
      writers.push_back(start_process([&]() -> int {
        alarm(60);  // In case the test dies first.
        while (true) cache.insert("key", value);
      }));
    }
    for (int i = 0; i < 100; ++i) EXPECT_TRUE(is_whole());
    for (const pid_t writer : writers) {
      kill(writer, SIGKILL);
      waitpid(writer, nullptr, 0);
    }
    EXPECT_TRUE(is_whole());
  }
}

TEST_F(KernelCompiler, the_half_written_file_of_a_killed_process_counts_and_is_dropped) {
  constexpr int64_t capacity = 1 << 20;
  const DiskCache cache(root, capacity);
  cache.insert("key", "value");
  const fs::path abandoned = files().at(0).string() + ".a1B2c3";
  std::ofstream(abandoned) << std::string(capacity, 'x');
  EXPECT_EQ(cache.find("key"), "value");
  cache.insert("key", "again");
  EXPECT_EQ(cache.find("key"), "again");
  EXPECT_FALSE(fs::exists(abandoned));
}

TEST_F(KernelCompiler, code_for_other_cpu_features_is_not_loaded) {
  if (usable_isas().size() == 1) GTEST_SKIP() << "this CPU has only one instruction set";
  compile_one(7);
  const ScopedVariable isa("TAPER_CPU", "sse");
  EXPECT_EQ(result_of(compile_one(7)), 7);
  EXPECT_EQ(compiled(), 2);
  EXPECT_EQ(loaded(), 0);
}

TEST_F(KernelCompiler, entries_are_private_and_ignored_once_others_can_write_them) {
  const DiskCache cache(root);
  cache.insert("key", "value");
  EXPECT_EQ(cache.find("key"), "value");
  const fs::path entry = files().at(0);
  EXPECT_EQ(fs::status(entry).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(fs::status(entry.parent_path()).permissions(), fs::perms::owner_all);
  fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST_F(KernelCompiler, an_entry_is_valid_only_under_its_own_key) {
  const DiskCache cache(root);
  cache.insert("a", "first");
  cache.insert("b", "second");
  const std::vector<fs::path> entries = files();
  fs::rename(entries.at(0), entries.at(1));
  EXPECT_EQ(cache.find("a"), std::nullopt);
  EXPECT_EQ(cache.find("b"), std::nullopt);
}

TEST_F(KernelCompiler, the_cache_stays_near_its_capacity_and_keeps_recent_entries) {
  constexpr int64_t capacity = 1 << 20;
  const DiskCache cache(root, capacity);
  const std::string value(992, 'x');
  for (int i = 0; i < 3000; ++i) cache.insert(std::to_string(i), value);
  uintmax_t total = 0;
  for (const fs::path& entry : files()) total += fs::file_size(entry);
  EXPECT_LE(total, capacity);
  EXPECT_GT(total, capacity / 2);
  EXPECT_EQ(cache.find("2999"), value);
}

TEST_F(KernelCompiler, the_default_folder_follows_the_environment) {
  EXPECT_EQ(DiskCache::default_root(), root);
  const ScopedVariable unset("TAPER_CACHE_DIR", nullptr);
  const ScopedVariable base("XDG_CACHE_HOME", "/base");
  EXPECT_EQ(DiskCache::default_root(), "/base/taper");
  const ScopedVariable empty_base("XDG_CACHE_HOME", "");
  const ScopedVariable home("HOME", "/home/someone");
  EXPECT_EQ(DiskCache::default_root(), "/home/someone/.cache/taper");
}

}  // namespace
}  // namespace taper::detail::cpu
