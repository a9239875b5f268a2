// What libFuzzer calls. Run it as `fuzzer --TARGET CORPUS [libFuzzer's flags]`, or with files in
// place of the folder to try only those. libFuzzer ignores flags with two dashes.

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <span>

#include "taper/backends/cpu/threads.h"
#include "tests/fuzz/targets/mutate.h"
#include "tests/fuzz/targets/targets.h"

namespace {

using taper::test::FuzzTarget;

const FuzzTarget* chosen = nullptr;

void fill_if_empty(const std::filesystem::path& corpus) {
  if (!is_directory(corpus) || !std::filesystem::is_empty(corpus)) return;
  int count = 0;
  for (const std::string& seed : chosen->seeds())
    std::ofstream(corpus / fmt::format("seed-{}", count++), std::ios::binary) << seed;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::vector<std::string> arguments(*argv + 1, *argv + *argc);
  std::string names;
  for (const FuzzTarget& target : taper::test::fuzz_targets()) {
    if (std::ranges::count(arguments, fmt::format("--{}", target.name)) != 0) chosen = &target;
    names += fmt::format(" {}", target.name);
  }
  if (chosen == nullptr) {
    fmt::print(stderr, "fuzzer: choose one of these targets:{}\n", names);
    std::exit(2);
  }
  taper::set_num_threads(1);
  for (const std::string& argument : arguments) fill_if_empty(argument);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  taper::test::is_refused([&] { chosen->read({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (chosen->read == taper::test::pickle_target.read || random() % 4 == 0)
    return LLVMFuzzerMutate(data, size, most);
  const std::string text = taper::test::mutate_text({data, data + size}, random);
  return text.copy(reinterpret_cast<char*>(data), most);
}
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
