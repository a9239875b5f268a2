#include <limits>

#include "taper/compiler/aot/compile.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper {
namespace {

TEST(Freeze, keeps_packed_weights_until_an_operator_writes_them) {
  const Tensor filters = ones({16, 16, 1});
  const Tensor matrix = ones({40, 40});
  const auto function = [&](const Tensor& x) { return matmul(conv1d(x, filters), matrix); };
  const auto frozen = compile(function, {.freeze = true});
  const auto live = compile(function);
  const Tensor x = ones({2, 16, 40});
  auto* const first_of_filters = filters.data_ptr<float>();
  auto* const first_of_matrix = matrix.data_ptr<float>();
  const auto first_of = [&](const auto& f) { return f(x).template to_vector<float>().front(); };
  EXPECT_EQ(first_of(frozen), 640);

  // Only a write through an earlier pointer can tell that a packed copy is in use.
  *first_of_filters = 17;
  *first_of_matrix = 41;
  EXPECT_EQ(first_of(frozen), 640);
  EXPECT_EQ(first_of(live), 4 * 640);

  mul_(filters, 2);
  mul_(matrix, 2);
  EXPECT_EQ(first_of(frozen), 16 * 640);
  EXPECT_EQ(frozen.compile_count(), 1);
}

TEST(Freeze, leaves_arguments_and_written_weights_alone) {
  const Tensor matrix = ones({32, 32});
  const auto f = compile([&](const Tensor& x) { return matmul(matmul(x, x), add_(matrix, 1)); },
                         {.freeze = true});
  const Tensor x = ones({32, 32});
  EXPECT_EQ(f(x).to_vector<float>().front(), 32 * 32 * 2);
  std::fill_n(static_cast<float*>(x.data_ptr()), 32 * 32, 2);
  EXPECT_EQ(f(x).to_vector<float>().front(), 128 * 32 * 3);
}

TEST(Freeze, a_convolution_of_three_by_three_rounds_a_little_more) {
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
    for (const Dims& padding : {Dims{1, 1}, Dims{0, 3}}) {
      const Tensor filters = clone(randn({70, 19, 3, 3}) / 13, format);
      const auto convolve = [&](const Tensor& x) {
        return conv2d(x, filters, {}, {.padding = padding});
      };
      const Tensor x = clone(randn({3, 19, 29, 18}), format);
      const Tensor frozen = compile(convolve, {.freeze = true})(x);
      EXPECT_NE(frozen.to_vector<float>(), convolve(x).to_vector<float>())
          << "the larger patches have not been used";
      const Tensor errors = abs(frozen - conv2d(to(x, DType::Float64), to(filters, DType::Float64),
                                                {}, {.padding = padding}));
      EXPECT_LT(mean(errors).item<double>(), 2e-6);
      EXPECT_LT(amax(errors, {}).item<double>(), 1e-4);
    }
  }
}

TEST(Freeze, an_infinity_reaches_only_the_windows_that_hold_it) {
  const Tensor filters = ones({16, 16, 3, 3});
  const auto convolve = [&](const Tensor& x) { return conv2d(x, filters); };
  const auto frozen = compile(convolve, {.freeze = true});
  for (const bool is_in_input : {true, false}) {
    const Tensor x = ones({2, 16, 18, 18});
    fill_(select(view(is_in_input ? x : filters, {-1}), 0, 100),
          std::numeric_limits<double>::infinity());
    EXPECT_EQ(frozen(x).to_vector<float>(), convolve(x).to_vector<float>());
  }
}

}  // namespace
}  // namespace taper
