#include "tests/fuzz/targets/targets.h"

#include <sys/mman.h>

#include <fstream>

#include "taper/core/base/error.h"

namespace taper::test {

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector all = {graph_target, npy_target,         pickle_target,
                                  pt2_target,   safetensors_target, sizes_target};
  return all;
}

bool is_refused(const std::function<void()>& action) try {
  action();
  return false;
} catch (const InternalError&) {
  throw;
} catch (const Error&) {
  return true;
}

std::filesystem::path file_with(std::string_view bytes) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace taper::test
