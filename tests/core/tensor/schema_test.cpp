#include "taper/core/tensor/schema.h"

#include "taper/core/symbolic/algebra.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using SchemaKind = Schema::Kind;

template <class T>
T parsed_default(const std::string& parameter) {
  const Schema schema = Schema::parse("my::f(" + parameter + ") -> ()");
  return std::get<T>(schema.parameters.at(0).default_value.value_or(Schema::Default()).value);
}

TEST(Schema, parameters_and_results_have_types) {
  const std::string text =
      "aten::f_.x(Tensor(a!) self, int[12] k=[1, 1], Tensor?[] at, *, SymInt[]? n=None) -> "
      "(Tensor(a!) values, Tensor)";
  const Schema schema = Schema::parse(text);
  EXPECT_EQ(to_string(schema), text);
  EXPECT_EQ(schema.qualified_name(), "aten::f_.x");
  const auto& parameters = schema.parameters;
  ASSERT_EQ(parameters.size(), 4U);
  EXPECT_TRUE(parameters[0].is_written && parameters[0].type.is(SchemaKind::Tensor));
  EXPECT_EQ(parameters[1].type,
            (Schema::Type{.kind = SchemaKind::Int, .is_list = true, .length = 12}));
  EXPECT_EQ(parameters[2].type, (Schema::Type{.is_list = true, .has_optional_items = true}));
  EXPECT_EQ(parameters[3].type,
            (Schema::Type{.kind = SchemaKind::SymInt, .is_optional = true, .is_list = true}));
  EXPECT_FALSE(parameters[1].is_run_time());
  EXPECT_TRUE(parameters[3].is_keyword_only && parameters[3].is_run_time());
  EXPECT_EQ(schema.result_count(), 2U);
  EXPECT_TRUE(schema.may_return_alias());
  EXPECT_EQ(Schema::parse("my::f() -> Tensor[]").result_count(), std::nullopt);
  EXPECT_EQ(Schema::parse("my::f() -> ()").result_count(), 0U);
}

TEST(Schema, defaults_are_values) {
  EXPECT_TRUE(detail::identical(parsed_default<Scalar>("Scalar x=1"), Scalar(1)));
  EXPECT_TRUE(detail::identical(parsed_default<Scalar>("Scalar x=1."), Scalar(1.0)));
  EXPECT_TRUE(detail::identical(parsed_default<Scalar>("float x=-1e-05"), Scalar(-1e-5)));
  EXPECT_TRUE(detail::identical(parsed_default<Scalar>("bool x=True"), Scalar(true)));
  EXPECT_EQ(parsed_default<DType>("ScalarType? x=long"), DType::Int64);
  EXPECT_EQ(parsed_default<std::string>("str x='one'"), "one");
  EXPECT_EQ(parsed_default<std::string>(R"(str x="two")"), "two");
  EXPECT_EQ(parsed_default<std::vector<Scalar>>("int[] x=[-2, -1]").at(1).to_int().value(), -1);
  EXPECT_TRUE(parsed_default<std::vector<Scalar>>("int[1] x=[]").empty());
}

TEST(Schema, malformed_text_is_refused) {
  const auto expect_refused = [](const char* text, const char* cause) {
    expect_error<ValueError>([&] { Schema::parse(text); }, cause);
  };
  expect_refused("f(Tensor x)", "not of the form");
  expect_refused("my::f(Tensr x) -> Tensor", "the type Tensr is unknown");
  expect_refused("my::f(int[-1] x) -> Tensor", "is malformed");
  expect_refused("my::f(int[999] x) -> Tensor", "the type int[999] is malformed");
  expect_refused("my::f(int x=one) -> Tensor", "the default one of x is not understood");
  expect_refused("my::f(int x=1 2) -> Tensor", "is not understood");
}

}  // namespace
}  // namespace taper::test
