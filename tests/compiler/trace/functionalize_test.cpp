#include "taper/compiler/trace/functionalizer.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/ops/registry.h"
#include "tests/support/expect.h"
#include "tests/support/leaf.h"
#include "tests/support/operator_log.h"

namespace taper::test {
namespace {

using detail::Form;
using detail::Slot;
using ::testing::IsSupersetOf;

Tensors add_one_to_row(const Tensors& x) {
  const Tensor y = clone(x[0]);
  y[1].add_(1);
  return {y};
}

TEST(Functionalize, F1_removes_mutation_and_optionally_views) {
  const Tensor x = zeros({2, 2});
  {
    const OperatorLog below(Slot::Trace);
    expect_values(functionalize(add_one_to_row)({x})[0], {0, 0, 1, 1});
    EXPECT_THAT(below.names, IsSupersetOf({"take_range", "add", "put_range"}));
    EXPECT_FALSE(below.saw(Form::Mutation));
  }
  const OperatorLog below(Slot::Trace);
  expect_values(functionalize(add_one_to_row, Remove::MutationAndViews)({x})[0], {0, 0, 1, 1});
  EXPECT_THAT(below.names, IsSupersetOf({"take_range_copy", "add", "put_range"}));
  EXPECT_FALSE(below.saw(Form::Mutation));
  EXPECT_FALSE(below.saw(Form::View));
}

TEST(Functionalize, F2_the_wrapper_checks_itself) {
  const detail::Functionalizer functionalizer(0);
  const Tensor plain = zeros({2});
  const Tensor wrapper = functionalizer.wrap(plain, detail::type_of(plain));
  expect_error<InternalError>([&] { functionalizer.wrap(wrapper, detail::type_of(plain)); },
                              "already a functional tensor");
  expect_error<InternalError>([&] { functionalizer.replace(wrapper, wrapper); },
                              "with another functional tensor");
  expect_error<InternalError>([&] { functionalizer.unwrap(plain); }, "not a functional tensor");
  const auto write_captured = [&](const Tensors& x) { return Tensors{plain.add_(x[0])}; };
  expect_error<TraceError>([&] { functionalize(write_captured)({ones({2})}); },
                           "cannot mutate a plain tensor");
}

TEST(Scatter, F3_returns_new_tensors) {
  const Tensor base = zeros({4});
  const Tensor source = tensor({1.0, 2.0});
  expect_values(slice_scatter(base, source, 0, 1, 3), {0, 1, 2, 0});
  expect_values(as_strided_scatter(base, source, {2}, {2}, 1), {0, 1, 0, 2});
  expect_values(select_scatter(base.view({2, 2}), source, 0, 1), {0, 0, 1, 2});
  expect_values(diagonal_scatter(base.view({2, 2}), source), {1, 0, 0, 2});
  expect_values(base, {0, 0, 0, 0});
  const Tensor three = ones({3});
  expect_error<ShapeError>([&] { slice_scatter(base, three, 0, 1, 3); }, "[3]");
  expect_error<ShapeError>([&] { as_strided_scatter(base, three, {2}, {2}, 1); }, "[3]");
  expect_error<ShapeError>([&] { select_scatter(base.view({2, 2}), three, 0, 1); }, "[3]");
  expect_error<ShapeError>([&] { diagonal_scatter(base.view({2, 2}), three); }, "[3]");
}

/// A functional back end with kernels for elementwise operators only.
class PointwiseBackend final : public detail::Interceptor {
 public:
  bool keeps(const detail::Operator& /*op*/, detail::Arguments /*arguments*/) const override {
    return false;
  }

  detail::Results intercept(const detail::Operator& op, detail::Arguments arguments) override {
    if (op.form != Form::Map) throw ValueError("the pointwise back end has no " + op.schema.name);
    return dispatch(op, arguments);
  }
};

TEST(Scatter, F4_a_functional_back_end_inherits_no_kernel_that_mutates) {
  const Tensor base = zeros({4});
  const Tensor source = ones({2});
  {
    const OperatorLog below(Slot::Trace);
    slice_scatter(base, source, 0, 1, 3);
    EXPECT_EQ(below.forms, std::vector{Form::Write});
  }
  PointwiseBackend backend;
  const detail::ModeScope scope(Slot::Trace, backend);
  expect_error<ValueError>([&] { slice_scatter(base, source, 0, 1, 3); },
                           "slice_scatter: the pointwise back end");
}

TEST(OutForms, F5_several_outputs_work_eagerly_functionalized_and_compiled) {
  const TensorFunction split_into = [](const Tensors& x) {
    const detail::Operator* op = detail::Registry::instance().find("aten::split_copy.Tensor_out");
    EXPECT_TRUE(
        dispatch(*op, detail::ArgumentList{x[0], 2, 0, Tensors(x.begin() + 1, x.end())}).empty());
    return Tensors();
  };
  for (const TensorFunction& run :
       {split_into, functionalize(split_into), TensorFunction(compile(split_into))}) {
    const Tensor a = zeros({2}, DType::Int64);
    const Tensor b = zeros({0}, DType::Int64);
    run({arange(4), a, b});
    expect_values(a, {0, 1});
    expect_values(b, {2, 3});
    expect_error<ValueError>([&] { run({arange(4), a}); }, "2 results, but out= has 1");
  }
}

TEST(Functionalize, a_literal_may_be_written_to) {
  const auto f = functionalize([](const Tensors& x) { return Tensors{tensor({1, 2}).add_(x[0])}; });
  expect_values(f({tensor({10})})[0], {11, 12});
}

TEST(Functionalize, a_backward_pass_inside_leaves_plain_gradients) {
  const Tensor captured = leaf({3});
  const Tensor passed = tensor({2.0}, DType::Float64);
  const TensorFunction step = [&](const Tensors& x) {
    (x[0].requires_grad_() * captured).backward();
    return Tensors();
  };
  functionalize(functionalize(step))({passed});
  EXPECT_TRUE(passed.requires_grad());
  expect_values(passed.grad(), {3});
  expect_values(captured.grad(), {2});
  expect_error<TraceError>([&] { functionalize(step)({passed}); }, "cannot mutate a plain tensor");
}

TEST(Functionalize, writes_before_an_error_reach_the_caller_with_their_history) {
  const Tensor source = leaf({1});
  const Tensor x = source * 1;
  const auto f = functionalize([](const Tensors& in) {
    in[0].mul_(3);
    return Tensors{in[1].add_(1)};
  });
  expect_error<AutogradError>([&] { f({x, source}); }, "a leaf that requires");
  expect_values(x, {3});
  expect_values(source, {1});
  expect_values(grad(x, source), {3});
}

struct Program {
  const char* name;
  /// Given two overlapping halves of one storage, the second detached.
  TensorFunction run;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): GoogleTest reads it before main.
const std::vector<Program> programs = {
    {"expand",
     [](const Tensors& x) { return Tensors{x[0].expand({2, 3, 4})[1][2].mul_(2), x[1] + 0}; }},
    {"unfold",
     [](const Tensors& x) { return Tensors{neg_(unfold(x[0].view({12}), 0, 2, 5)), x[1] + 0}; }},
    {"overlapping_windows",
     [](const Tensors& x) { return Tensors{unfold(x[0], 1, 3, 1).fill_(5) + 1}; }},
    {"diagonal",
     [](const Tensors& x) { return Tensors{diagonal(x[0].t(), -1).add_(x[1].sum()), x[0] * 2}; }},
    {"split",
     [](const Tensors& x) {
       return Tensors{x[0].split(3, 1)[1].add_(x[0].unbind(0)[2][0].clone())};
     }},
    {"same_size_dtype",
     [](const Tensors& x) {
       return Tensors{x[1].view(DType::Int64).add_(int64_t{1} << 52), x[0] + 0};
     }},
    {"smaller_dtype",
     [](const Tensors& x) {
       return Tensors{x[1].view(DType::UInt8).slice(1, 7, {}, 8).fill_(192), x[0] + 0};
     }},
    {"as_strided",
     [](const Tensors& x) {
       return Tensors{as_strided(x[1], {2, 2}, {9, 2}, 1).add_(100), x[0] + 0};
     }},
    {"metadata",
     [](const Tensors& x) { return Tensors{unsqueeze_(x[0].t_(), 1)[3].zero_(), x[1] + 0}; }},
    {"resize", [](const Tensors& x) { return Tensors{resize_(x[1], {4, 5}).add_(1), x[0] + 0}; }},
    {"resize_view_of_local",
     [](const Tensors& x) { return Tensors{resize_((x[1] * 2)[1], {11}).add_(1)}; }},
    {"aliased_outputs",
     [](const Tensors& x) {
       const Tensor y = x[0] * 2;
       return Tensors{y[0].add_(1), y.t(), y.detach()};
     }},
};

/// The results, the arguments, their storage, and the gradient of everything that has one.
Tensors observe(const TensorFunction& function) {
  const Tensor source = arange(16, DType::Float64).requires_grad_();
  const Tensor base = source.view({4, 4}) * 1;
  const Tensors arguments = {base.slice(0, 0, 3), base.slice(0, 1).detach()};
  Tensors seen = function(arguments);
  seen.insert(seen.end(), {arguments[0], arguments[1], base});
  Tensor total = zeros({}, DType::Float64);
  for (const Tensor& tensor : seen) {
    if (tensor.requires_grad())
      total = total + (tensor * arange(tensor.numel()).view(tensor.sizes())).sum();
  }
  seen.push_back(grad(total, source));
  return seen;
}

class Transformed : public ::testing::TestWithParam<Program> {
 protected:
  static void expect_like_eager(const TensorFunction& function) {
    const Tensors expected = observe(GetParam().run);
    const Tensors actual = observe(function);
    for (size_t i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(i);
      expect_close(actual[i], expected[i], Tolerance{});
      EXPECT_EQ(actual[i].requires_grad(), expected[i].requires_grad());
      if (i + 1 == expected.size()) continue;
      EXPECT_EQ(actual[i].strides(), expected[i].strides());
      for (size_t j = 0; j < i; ++j)
        EXPECT_EQ(actual[i].is_alias_of(actual[j]), expected[i].is_alias_of(expected[j]));
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Views, Transformed, ::testing::ValuesIn(programs),
                         [](const auto& info) { return info.param.name; });

TEST_P(Transformed, functionalized) { expect_like_eager(functionalize(GetParam().run)); }
TEST_P(Transformed, without_views) {
  expect_like_eager(functionalize(GetParam().run, Remove::MutationAndViews));
}
TEST_P(Transformed, nested) { expect_like_eager(functionalize(functionalize(GetParam().run))); }
TEST_P(Transformed, compiled) { expect_like_eager(compile(GetParam().run)); }
TEST_P(Transformed, functionalized_and_compiled) {
  expect_like_eager(compile(functionalize(GetParam().run)));
}

TEST(MakeGraph, a_write_to_an_argument_is_listed_apart_from_the_nodes) {
  const auto update = [](const Tensors& x) {
    x[0].mul_(x[1]);
    return Tensors{sin(x[0]) + sin(x[0])};
  };
  EXPECT_EQ(to_string(detail::make_graph(update, {zeros({2, 3}), zeros({3})}).graph),
            "input %0: float32[2, 3]\n"
            "input %1: float32[3]\n"
            "%2: float32[2, 3] = aten::mul.Tensor(%0, %1)\n"
            "%3: float32[2, 3] = aten::sin(%2)\n"
            "%4: float32[2, 3] = aten::add.Tensor(%3, %3, alpha=1)\n"
            "write %0 = %2\n"
            "return %4\n");
}

TEST(MakeGraph, the_verifier_names_a_node_that_is_out_of_order) {
  detail::Graph graph =
      detail::make_graph([](const Tensors& x) { return Tensors{cos(sin(x[0]))}; }, {zeros({2})})
          .graph;
  std::swap(graph.nodes[0], graph.nodes[1]);
  expect_error<InternalError>([&] { verify(graph); }, "node 0 (aten::cos): a value is used before");
}

}  // namespace
}  // namespace taper::test
