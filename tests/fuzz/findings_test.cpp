// What fuzzing has found, and others of each kind.

#include <fmt/format.h>

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

/// The statements define %y from the input %x, whose sizes are symbolic when it is compiled.
template <class E = ShapeError>
void expect_refused(const std::string& statements, const Tensor& x, const std::string& reason) {
  SCOPED_TRACE(statements);
  const auto graph = [&] { return fx::parse("input %x: Tensor\n" + statements + "\nreturn %y"); };
  expect_error<E>([&] { graph()({x}); }, reason);
  expect_error<E>([&] { compile(fx::TensorFunction(graph()), {.dynamic = Dynamic::Always})({x}); },
                  reason);
}

TEST(Findings, a_primitive_stays_within_sizes_that_are_symbolic) {
  const Tensor x = ones({4});
  expect_refused("%y = take_range(%x, 0, 2, 3, 1)", x, "lie within the tensor");
  expect_refused("%y = read_strided(%x, [9], [1], 0)", x, "lie within the tensor");
  expect_refused("%y = write_strided(%x, %x, [12], 0, 0)", x, "lie within the tensor");
  expect_refused("%y = put_range(%x, %x, 0, 1, 1)", x, "lie within the tensor");
  expect_refused("%y = convert(%x, float32, [5])", x, "convert): needs");
  expect_refused("%y = prims::take(%x, [9], [0], [])", x, "a block within the tensor");
  expect_refused("%y = prims::put(%x, [3], [0], [], %x, false)", x, "broadcast to [3]");
  expect_refused("%y = prims::matmul(%x, %x)", ones({2, 3}), "needs sizes");
}

TEST(Findings, a_pooled_gradient_has_the_rank_of_its_input) {
  expect_refused("%total = sum(%x, None)\n%y = aten::_adaptive_avg_pool2d_backward(%total, %x)",
                 ones({1, 2, 3}), "as many dimensions as the input");
}

TEST(Findings, a_primitive_stays_within_sizes_that_come_from_data) {
  const fx::Graph graph = fx::parse(R"(input %x: int64[4]
input %count: int64[]
k = item(%count)
%part = take_range(%x, 0, 1, k, 1)
%y = sum(%part, None)
return %y)");
  const auto compiled = compile(fx::TensorFunction(graph));
  expect_values(compiled({arange(4), scalar_tensor(3)})[0], {6});
  for (const int count : {4, -1})
    expect_error<ShapeError>([&] { compiled({arange(4), scalar_tensor(count)}); }, "take_range");
}

TEST(Findings, attention_checks_its_operands) {
  const Tensor x = ones({2, 3, 4});
  const std::string with_other = "%o = narrow(%x, 1, 0, 2)\n";
  expect_refused(with_other + "%y = attend(%x, %x, %o, None, 1.0, false)", x, "needs sizes");
  expect_refused("%y = attend(%x, %x, %x, %x, 1.0, false)", x, "needs sizes");
  expect_refused(with_other + "%y, %k, %v = attend_backward(%o, %x, %x, %x, None, 1.0, true)", x,
                 "needs sizes");
  expect_refused("%y = attend(%x, %x, %x, None, 1.0, false)", x.to(DType::UInt8), "of floats");
  expect_refused("%y = attend(%x, %x, %x, None, 1.0, false)", ones({3}), "needs matrices");
}

TEST(Findings, a_convolution_checks_its_settings_before_a_library_is_chosen) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    expect_refused("%y = convolution_weight(%x, %x, [], [], [], [], [], 1, 0)",
                   ones({1, 1, 3}, dtype), "for each spatial dimension");
  }
}

TEST(Findings, an_operator_makes_a_limited_number_of_tensors) {
  const Tensor long_view = ones({1}).expand({1'000'001});
  for (const std::string call :
       {"unbind(%x)", "split(%x, 1)", "tensor_split(%x, 2147483648)", "diff(%x, 2147483648)"}) {
    expect_refused<ValueError>("%y = " + call, long_view, "over the limit of 1000000");
  }
  expect_error<ValueError>([] { chunk(ones({0}), INT64_MAX); }, "over the limit");
  expect_error<ValueError>([] { fx::parse("input %x: int8[4294967297]\n%y = unbind(%x)"); },
                           "over the limit");
}

TEST(Findings, a_product_of_sums_expands_to_a_limited_number_of_terms) {
  std::string symbols;
  std::string sizes;
  for (int i = 0; i < 40; ++i) {
    symbols += fmt::format("symbol a{0} in [1, 9]\nsymbol b{0} in [1, 9]\n", i);
    sizes += fmt::format("a{0} + b{0}, ", i);
  }
  expect_error<ValueError>([&] { fx::parse(symbols + "input %x: int8[" + sizes + "1]"); },
                           "over the limit of 10000 terms");
}

}  // namespace
}  // namespace taper::test
