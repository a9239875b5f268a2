#include <cstdlib>

#include "tests/ops/running.h"

namespace taper::test {
namespace {

class GpuOperators : public testing::TestWithParam<Family> {
 protected:
  /// Nearly every row needs new kernels, so a short run takes one in so many, from `first` on.
  static void for_each_row(size_t first, const std::function<void(const Row&)>& check) {
    const size_t step = std::getenv("TAPER_LONG_TESTS") != nullptr ? 1 : 6;
    const Rows rows = GetParam().rows();
    for (size_t i = first % step; i < rows.size(); i += step) {
      SCOPED_TRACE(rows[i].name);
      EXPECT_NO_THROW(check(rows[i]));
    }
  }
};

TEST_P(GpuOperators, eager_results_and_gradients_agree_with_the_cpu) {
  for_each_row(0, [](const Row& row) { expect_same_on(Device::Cuda, row); });
}

TEST_P(GpuOperators, compiled_results_and_gradients_agree_with_the_cpu) {
  for_each_row(2, [](const Row& row) { expect_same_compiled_on(Device::Cuda, row); });
}

TEST_P(GpuOperators, other_dtypes_and_strides_agree_with_the_cpu) {
  for_each_row(4, [](const Row& row) {
    std::vector<DType> dtypes = {DType::Float64};
    if (!row.has(Float64Only)) dtypes.insert(dtypes.end(), {DType::BFloat16, DType::Float16});
    if (row.has(TakesIntegers)) dtypes.push_back(DType::Int64);
    for (const DType dtype : dtypes) {
      SCOPED_TRACE(to_string(dtype));
      const auto results_on = [&](Device device) {
        const Tensors inputs = transformed(row.make_inputs(dtype), [&](const Tensor& x) {
          return dtype == DType::Float64 && !row.has(ReadsLayout) ? scrambled(x.to(device))
                                                                  : x.to(device);
        });
        const DefaultDevice scope(device);
        return run(row, inputs);
      };
      expect_all_close(results_on(Device::Cuda), results_on(Device::Cpu));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, GpuOperators, testing::ValuesIn(families()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace taper::test
