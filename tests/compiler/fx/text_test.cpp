#include "tests/compiler/fx/support.h"

namespace taper::test {
namespace {

TEST(Text, every_construct_parses_back_as_it_is_written) {
  const std::string text = R"x(symbol n in [2, inf]
symbol $"x.size(1)" in [-inf, 9]
symbol $"min"
symbol rate: float
symbol flag: bool
input %"odd \"name\"\n\x01\\ ü": float32[n, 2*n + 1] strides [1, n] at 3
input %blocks.0: tuple("a b": list(Tensor), c: tuple(int, ...), d: tuple(), e: any)
input %"": float = rate
attribute %f: object
attribute %inner: object {
  symbol n
  input %x: bool[n]
  return %x
}
%a: float64[] = aten::full([], nan, dtype=float64) in "m.0" at "a \"b\".cpp:1" with "k k"="v"
%b: float64[] = aten::add.Tensor(%a, -inf, alpha=-0.0)
%c: float64[] = aten::add.Tensor(%b, 1e-300, alpha=-9223372036854775808)
%d: float64[] = aten::mul.Tensor(%c, sqrt(float(n))/(rate - 1e+20)*-rate)
%e: float64[] = aten::mul.Tensor(%d, -3*(n//2) + max(n, $"x.size(1)") + $"min"%n)
u: float = prims::item(%e, None, None)
prims::check(flag || rate is 0.5 && !(u < inf), 2, "a # b")
%g: Tensor, %h: int = prims::call(%f, [1, n], [%a, None], "s", int8)
%i: float64[] = prims::cond(n != 3, [%a]) {
  symbol u: float
  input %a: float64[]
  %b: float64[] = aten::mul.Tensor(%a, u)
  return %b
} {
  input %a: float64[]
  return %a
}
write %"odd \"name\"\n\x01\\ ü" = %g
return %i, %i
)x";
  const std::string printed = to_string(fx::parse(text), {.origins = true});
  EXPECT_EQ(printed, text);
}

TEST(Text, symbols_of_one_name_stay_apart) {
  fx::Graph graph;
  const Shape sizes = {fx::symbol("n"), fx::symbol("n")};
  graph.set_outputs({graph.add_input("x", {DType::Float32, sizes})});
  EXPECT_EQ(fx::parse(to_string(graph))({ones({2, 3})})[0].sizes(), Shape({2, 3}));
}

TEST(Text, results_take_the_names_that_are_written) {
  const fx::Graph graph = fx::parse(R"(
    input %x: float32[3]  # A comment.

    %a, %a_2, %a_1 = unbind(%x)
    return %a_1)");
  EXPECT_EQ(names_of(graph.nodes()[0].results()), (Names{"a", "a_2", "a_1"}));
}

TEST(Text, bools_may_be_spelt_as_in_python) {
  const auto printed = [](const std::string& yes, const std::string& no) {
    return to_string(fx::parse("input %x: float32[2]\n%y = sum(%x, [0], " + yes +
                               ")\n%z = sum(%x, None, keepdim=" + no + ")\nreturn %y, %z"));
  };
  EXPECT_EQ(printed("True", "False"), printed("true", "false"));
}

TEST(Text, lists_hold_floats_and_bools_too) {
  const fx::Graph graph = fx::parse(R"(
    input %x: float32[1, 1, 2]
    %wide = upsample_nearest1d.vec(%x, None, [1.5])
    %w = narrow(%x, 2, 0, 1)
    %a, %b, %c = convolution_backward(%x, %x, %w, None, [1], [0], [1], false, [0], 1, [true, true, false])
    return %wide, %c)");
  const fx::Nodes nodes = graph.nodes();
  EXPECT_EQ(nodes[0].argument("scale_factors"), fx::Argument(fx::Arguments{1.5}));
  EXPECT_EQ(nodes[2].argument("output_mask"), fx::Argument({true, true, false}));
  expect_round_trip(graph);
  const Tensors results = graph({ones({1, 1, 2})});
  EXPECT_EQ(results[0].sizes(), Shape({1, 1, 3}));
  EXPECT_FALSE(results[1].defined());
}

std::string repeated(const std::string& part, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += part;
  return text;
}

TEST(Text, a_fault_names_its_line) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"%y = sin(%z)", "%z is used before it is defined"},
      {"%x = sin(%x)", "%x is defined twice"},
      {"%y = sine(%x)", "there is no operator \"sine\""},
      {"%y = sin(%x", R"x(expected "," or ")", but found the end of the line)x"},
      {"%y = sin(%x) %x", "expected the end of the line"},
      {"%y: float32[4] = sin(%x)", "%y (aten::sin): gives float32[3], but"},
      {"%y, %z = sin(%x)", "%y (aten::sin): gives 1 results, not 2"},
      {"%y = view(%x, [m])", "the symbol m is not defined"},
      {"%y = view(%x, [2])", "%y (aten::view): sizes [2] do not hold"},
      {"%y = mul(%x, 1//0)", "1 // 0 divides by zero"},
      {"%y = mul(%x, 99999999999999999999)", "\"99999999999999999999\" is not an int64"},
      {"%y = mul(%x, 1 && 2)", "2 is not a condition"},
      {"%y = gelu(%x, approximate=\"a)", "the quotes are not closed"},
      {"%y = take_range(%x, 7, 0, 1, 1)", "%y (prims::take_range): needs a dimension of [3]"},
      {"%y = take_range(%x, 0, 2, 2, 1)", "%y (prims::take_range): needs elements that lie within"},
      {"%y = svdvals(%x)", "%y (prims::svdvals): needs matrices of 32-bit or 64-bit"},
      {"%y = running_extreme(%x, 1, 3)", "%y (prims::running_extreme): needs a dimension of [3]"},
      {"%y = grow_storage_(%x, 1)", "%y (prims::grow_storage_): is internal"},
      {"%y = cond(true, [%x])", "%y (prims::cond): takes 2 regions, not 0"},
      {"%y = cond(true, [%x]) {\nreturn\n} {\nreturn\n}", "%y (prims::cond): the operands are"},
      {"input %y: float32[-1]", "no tensor has sizes [-1]"},
      {"input %y: float33", "expected a type"},
      {"symbol m in [3, 2]", "the range [3, 2] of m is empty"},
      {"write %x = %x, %x", "expected the end of the line"},
      {"}", "expected a line with \"return\""},
      {"input %y: " + repeated("list(", 100'000), "types are nested more than 32 deep"},
      {"%y = mul(%x, " + repeated("(-", 100'000), "an expression is nested more than 128 deep"},
      {"%y = mul(%x, " + repeated("f + ", 100'000), "an expression is nested more than 128 deep"},
      {"%y = mul(%x, " + repeated("(n + n//2 + n%3 + 1)*", 100), "an expression expands to more"},
  };
  for (const auto& [line, fault] : faults) {
    const std::string text =
        "symbol n\nsymbol f: float\ninput %x: float32[3]\n" + line + "\nreturn";
    expect_error<ValueError>([&] { fx::parse(text); }, "line 4: " + fault);
  }
  expect_error<ValueError>([] { fx::parse(""); }, "line 1: expected a line with \"return\"");
  expect_error<ValueError>([] { fx::parse("return\nreturn"); }, "line 2: expected the end");
  expect_error<ValueError>([] { fx::parse(repeated("attribute %m {\n", 100'000)); },
                           "line 33: graphs are nested more than 32 deep");
}

}  // namespace
}  // namespace taper::test
