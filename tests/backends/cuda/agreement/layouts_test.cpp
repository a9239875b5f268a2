// The operator table and the random programs use tensors of a few elements. These are large enough
// for vectors, tiles and teams, in random layouts.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "taper/taper.h"

namespace taper {
namespace {

class RandomCase {
 public:
  explicit RandomCase(unsigned seed) : random_(seed) {
    constexpr std::array dtypes = {DType::Float32, DType::Float32, DType::Float64, DType::Int64,
                                   DType::Int16};
    dtype_ = dtypes[pick(dtypes.size())];
    for (int64_t rank = 1 + pick(3); rank > 0; --rank) orders_[0].push_back(rank - 1);
    orders_[1] = orders_[0];
    for (auto& order : orders_) {
      std::ranges::sort(order);
      if (pick(2) == 0) std::ranges::shuffle(order, random_);
    }
    dim_ = pick(orders_[0].size());
    kind_ = pick(12);
  }

  /// Two operands of new sizes, and positions along the dimension that the function works on.
  std::array<Tensors, 2> make_inputs() {
    constexpr std::array<int64_t, 12> choices = {2, 3, 8, 16, 17, 24, 32, 48, 100, 256, 1028, 4100};
    std::vector<int64_t> sizes(orders_[0].size());
    do {
      for (int64_t& size : sizes) size = choices[pick(choices.size())];
    } while (std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies()) > 40000);

    std::array<Tensors, 2> inputs;
    for (const std::vector<int64_t>& order : orders_) {
      const int64_t margin = pick(2) * pick(5);
      Shape stored(sizes.size());
      for (size_t d = 0; d < sizes.size(); ++d) stored[order[d]] = sizes[d];
      stored.back() += margin;
      const Tensor whole = to(randint(-3, 4, stored), dtype_);
      Dims dims;
      for (const int64_t d : order) dims.push_back(d);
      inputs[0].push_back(permute(slice(whole, -1, margin), dims));
      inputs[1].push_back(permute(slice(whole.to(Device::Cuda), -1, margin), dims));
    }
    inputs[0].push_back(randint(sizes[dim_], {sizes[dim_]}));
    inputs[1].push_back(inputs[0].back().to(Device::Cuda));
    return inputs;
  }

  /// Small whole numbers keep each result exact in any order.
  Tensors operator()(const Tensors& in) const {
    const auto& [a, b, at] = std::tie(in[0], in[1], in[2]);
    switch (kind_) {
      case 0: return {a * b + 1, a < b};
      case 1: return {contiguous(a), flip(b, dim_)};
      case 2: return {sum(a * b, dim_), amax(a, dim_)};
      case 3: return {sum(a), argmax(b, dim_)};
      case 4: {
        const Tensor centred = a + b - amax(a + b, dim_, KeepDim::Yes);
        return {centred * sum(centred, dim_, KeepDim::Yes) + a};
      }
      case 5: return {cumsum(a + b, dim_)};
      case 6: return {cat({a, b * 2, a}, dim_)};
      case 7: return {chunk_cat({a, b}, dim_, 3)};
      case 8: return {index_select(a, dim_, at) + b};
      case 9: return {index_add(a, dim_, at, b)};
      case 10: return {index_copy(a, dim_, at, b)};
      default: return {a * unsqueeze(select(b, dim_, 1), dim_), select(a, dim_, 0) + 1, at * 2};
    }
  }

 private:
  int64_t pick(size_t count) { return static_cast<int64_t>(random_() % count); }

  std::mt19937 random_;
  DType dtype_;
  std::array<std::vector<int64_t>, 2> orders_;  // Of each operand's dimensions in memory.
  int64_t dim_;
  int64_t kind_;
};

TEST(GpuLayouts, eager_static_and_dynamic_kernels_agree_with_the_cpu) {
  const unsigned seeds = std::getenv("TAPER_LONG_TESTS") != nullptr ? 600 : 48;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    manual_seed(seed);
    RandomCase function(seed);
    const auto compiled = compile([&](const Tensors& in) { return function(in); });
    for (int call = 0; call < 3; ++call) {
      const auto [on_cpu, on_gpu] = function.make_inputs();
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", call " << call);
      const Tensors expected = function(on_cpu);
      for (const Tensors& actual : {function(on_gpu), compiled(on_gpu)}) {
        for (size_t i = 0; i < expected.size(); ++i)
          EXPECT_EQ(actual[i].to_vector<double>(), expected[i].to_vector<double>())
              << "result " << i;
      }
    }
  }
}

}  // namespace
}  // namespace taper
