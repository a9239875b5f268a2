#include "taper/backends/cpu/codegen/kernel_compiler.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

TAPER_TEST_EACH_ISA(CodegenParts);

TEST_P(CodegenParts, parts_are_even_when_the_first_axis_is_short) {
  KernelTrial k(Lanes::Parallel);
  const SymInt row = k.parallel(3);
  const SymInt at = row * 1024 + k.parallel(1024);
  k.store(k.buffer(DType::Int32), at, k.value(k.size(0), DType::Int32));
  const auto code = compile_kernels(std::array{k.kernel()}).front();
  std::vector<int32_t> owners(size_t{3} * 1024, -1);
  loop::Failure failure;
  for (const Word part : {2, 0, 3, 1}) {
    code->entry(std::array<void*, 1>{owners.data()}.data(), &part, part, 4, &failure);
  }
  for (int i = 0; i < std::ssize(owners); ++i) ASSERT_EQ(owners[i], i / 768) << i;
}

}  // namespace
}  // namespace taper::detail::cpu
