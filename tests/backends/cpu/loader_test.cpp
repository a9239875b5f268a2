// Loading kernels without LLVM.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <set>
#include <thread>

#include "taper/backends/cpu/codegen/kernel_compiler.h"
#include "taper/backends/cpu/loader/code_memory.h"
#include "taper/backends/cpu/loader/elf_linker.h"
#include "tests/backends/cpu/kernel_trial.h"
#include "tests/support/expect.h"

namespace taper::detail::cpu {
namespace {

using MappedCode = std::shared_ptr<const std::byte>;
using test::expect_error;

/// A function of x86-64, padded to `bytes`.
MappedCode map_returning(int32_t number, size_t bytes = 6) {
  std::string code("\xb8\0\0\0\0\xc3", 6);  // mov $number, %eax; ret
  std::memcpy(&code[1], &number, sizeof(number));
  code.resize(bytes);
  return map_code(code);
}

int32_t run_mapped(const MappedCode& code) {
  return reinterpret_cast<int32_t (*)()>(const_cast<std::byte*>(code.get()))();
}

uintptr_t page_of(const MappedCode& code) {
  return reinterpret_cast<uintptr_t>(code.get()) / getpagesize() * getpagesize();
}

/// As in "r-xp". Empty if nothing is mapped there.
std::string protection_at(uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const uintptr_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    if (std::stoull(line, nullptr, 16) <= address && address < end)
      return line.substr(line.find(' ') + 1, 4);
  }
  return "";
}

/// The object of a kernel that calls `fmod`.
std::string object_with_a_call() {
  loop::KernelDraft k;
  const auto x = k.buffer(DType::Float64);
  k.store(x, 0, apply(Op::Rem, k.load(x, 0), k.load(x, 1)));
  return compile_kernel_objects(std::array{k.kernel()}).front();
}

TEST(CodeMemory, small_pieces_share_pages_that_are_not_writable) {
  std::vector<MappedCode> codes;
  std::set<uintptr_t> pages;
  for (int i = 0; i < 100; ++i) pages.insert(page_of(codes.emplace_back(map_returning(i, 300))));
  for (int i = 0; i < 100; ++i) EXPECT_EQ(run_mapped(codes[i]), i);
  EXPECT_LE(pages.size(), 10);
  for (const uintptr_t page : pages) EXPECT_EQ(protection_at(page), "r-xp");
}

TEST(CodeMemory, pages_go_with_the_last_of_their_code) {
  MappedCode large = map_returning(1, 100'000);
  MappedCode beside = map_returning(2);
  const uintptr_t page = page_of(large);
  large = nullptr;
  EXPECT_EQ(run_mapped(beside), 2);
  beside = nullptr;
  EXPECT_EQ(protection_at(page), "");
}

TEST(CodeMemory, code_keeps_running_while_more_is_added_to_its_page) {
  std::vector<MappedCode> codes(2000);
  std::atomic<int> count = 0;
  const std::jthread runner([&] {
    for (int known = 0; known < std::ssize(codes); known = count) {
      if (known == 0) continue;
      ASSERT_EQ(run_mapped(codes[known - 1]), known - 1);
    }
  });
  for (MappedCode& code : codes) {
    code = map_returning(count);
    ++count;
  }
}

TEST(CodeMemory, a_forked_child_does_not_write_over_its_parent) {
  const MappedCode before = map_returning(1, 100'000);
  std::array<int, 2> gate = {};
  ASSERT_EQ(pipe(gate.data()), 0);
  const pid_t child = fork();
  if (child == 0) {
    close(gate[1]);
    char byte = 0;
    _exit(read(gate[0], &byte, 1) == 0 ? run_mapped(before) + run_mapped(map_returning(2)) : 0);
  }
  const MappedCode after = map_returning(5);
  for (const int end : gate) close(end);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 3);
  EXPECT_EQ(run_mapped(after), 5);
}

TEST(Loader, a_kernel_calls_functions_of_the_process) {
  std::array numbers = {7.5, 2.0};
  loop::Failure failure;
  load_object(object_with_a_call())
      ->entry(std::array<void*, 1>{numbers.data()}.data(), nullptr, 0, 1, &failure);
  EXPECT_EQ(numbers[0], 1.5);
}

TEST(Loader, an_unknown_function_or_a_short_object_is_refused) {
  const std::string object = object_with_a_call();
  const std::string elf = object.substr(object.find('\n') + 1);
  expect_error<ValueError>([&] { link_object(elf, [](std::string_view) { return nullptr; }); },
                           "it calls fmod, which this library lacks");
  const auto anything = [&](std::string_view) { return &elf; };
  for (size_t size = 0; size < elf.size(); ++size)
    EXPECT_THROW(link_object(elf.substr(0, size), anything), ValueError) << size;
}

TEST(Loader, code_that_the_cpu_cannot_run_is_refused) {
  if (usable_isas().size() == 1) GTEST_SKIP() << "this CPU has only one instruction set";
  const std::string wide = object_with_a_call();
  const ScopedVariable isa("TAPER_CPU", "sse");
  expect_error<DeviceError>([&] { load_object(wide); }, "allows only sse");
}

}  // namespace
}  // namespace taper::detail::cpu
