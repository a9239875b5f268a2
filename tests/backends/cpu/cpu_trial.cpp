#include "taper/backends/cpu/codegen/isa.h"
#include "taper/backends/cpu/codegen/kernel_compiler.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

auto in_parts(const KernelTrial& trial, int64_t parts) {
  return [&trial, parts, code = compile_kernels(std::array{trial.kernel()}).front()](
             std::span<void* const> buffers) {
    loop::Failure failure;
    for (int64_t part = 0; part < parts; ++part) {
      code->entry(buffers.data(), trial.arguments().data(), part, parts, &failure);
    }
    return failure;
  };
}

}  // namespace

std::vector<const char*> isa_names() { return {"sse", "avx2", "avx512"}; }

void EachIsa::SetUp() {
  isa_.emplace("TAPER_CPU", GetParam());
  if (selected_isa().name != GetParam()) GTEST_SKIP() << "This CPU lacks " << GetParam();
}

KernelTrial::Outcome KernelTrial::run() const { return run_with(in_parts(*this, 1)); }

std::vector<KernelTrial::Outcome> KernelTrial::run_every_way() const {
  const auto kept_alive = compile_kernels(std::array{kernel()});
  std::vector<Outcome> outcomes;
  for (const int64_t parts : {1, 3, 64}) {
    outcomes.emplace_back(run_with(in_parts(*this, parts))).way = std::to_string(parts) + " parts";
  }
  return outcomes;
}

}  // namespace taper::detail::cpu
