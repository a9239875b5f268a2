#include "tests/backends/cpu/convolution_trial.h"

#include <gtest/gtest.h>

#include <limits>

#include "taper/ops/ops.h"

namespace taper::detail::cpu {
namespace {

using Triple = std::array<Tensor, 3>;

Triple whole_numbers(const Geometry& geometry) {
  const auto& [input, weight, convolution] = geometry;
  Shape output = {input[0], weight[0]};
  for (const SymInt& size : convolution.sliding.places({input.begin() + 2, input.end()},
                                                       {weight.begin() + 2, weight.end()})) {
    output.push_back(size);
  }
  return {randint(-3, 4, input), randint(-3, 4, weight), randint(-3, 4, output)};
}

// Integers go through the operators' own definitions, and through no library.
Tensor from_the_others(ConvolutionPart result, const ConvolutionSpec& convolution,
                       const Triple& parts) {
  const auto& [input, weight, output] = parts;
  if (result == ConvolutionPart::Input) return convolution.input(output, weight, input.sizes());
  if (result == ConvolutionPart::Weight) return convolution.weight(input, output, weight.sizes());
  return convolution.output(input, weight, output.sizes());
}

}  // namespace

void expect_exact(const Geometry& geometry, DType dtype, ConvolutionPart result,
                  const ConvolutionMethod& method) {
  const auto position = static_cast<size_t>(result);
  SCOPED_TRACE(testing::Message() << dtype << geometry.input << geometry.weight << position);
  const Triple parts = whole_numbers(geometry);
  const auto expected = from_the_others(result, geometry.convolution, parts).to_vector<double>();
  for (const MemoryFormat format :
       {MemoryFormat::Contiguous, channels_last_format(parts[0].dim())}) {
    Triple given;
    std::array<RawTensor, 3> raw;
    for (size_t i = 0; i < given.size(); ++i) {
      given[i] = clone(to(parts[i], dtype), format);
      raw[i] = {static_cast<std::byte*>(given[i].data_ptr()), type_of(given[i])};
    }
    for (const int threads : {1, 3}) {
      fill_(given[position], std::numeric_limits<double>::quiet_NaN());
      method(raw, threads);
      EXPECT_EQ(given[position].to_vector<double>(), expected)
          << "strides " << given[0].strides() << " on " << threads << " threads";
    }
  }
}

}  // namespace taper::detail::cpu
