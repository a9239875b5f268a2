#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using std::nullopt;
using Map = std::function<Tensor(const Tensor&)>;

Tensor doubles(const Shape& sizes) { return randn(sizes, DType::Float64); }

Tensor looped(const Map& function, const Tensor& x) {
  Tensors results;
  for (const Tensor& sample : unbind(x)) results.push_back(function(sample));
  return stack(results);
}

/// By central differences, with the sizes that `jacrev` gives.
Tensor differences(const Map& function, const Tensor& x) {
  Tensors columns;
  for (const Tensor& row : unbind(eye(x.numel(), {}, DType::Float64))) {
    const Tensor step = view(row, x.sizes()) * 1e-5;
    columns.push_back((function(x + step) - function(x - step)) / 2e-5);
  }
  Shape sizes = columns.front().sizes();
  for (const SymInt& size : x.sizes()) sizes.push_back(size);
  return reshape(stack(columns, -1), sizes);
}

void expect_near(const Tensor& actual, const Tensor& expected) {
  expect_close(actual, expected, {{1e-5, 1e-6}});
}

void expect_both_jacobians(const Map& function, const Tensor& x) {
  expect_near(func::jacrev(function)(x), differences(function, x));
  expect_near(func::jacfwd(function)(x), differences(function, x));
}

Tensor mixed(const Tensor& x) { return tanh(x) * softmax(x * 2, 0) + flip(x, 0) * x.sum(); }

/// Its backward is deliberately twice the derivative, so that a transform which skips it shows.
struct DoubledExp : Function {
  Tensors forward(ForwardContext& context, const Tensors& x) override {
    const Tensor y = exp(x[0]) * x[1];
    context.saved = {y, x[1]};
    return {y};
  }
  Tensors backward(const BackwardContext& context, const Tensors& grads) const override {
    return {2 * grads[0] * context.saved[0], grads[0] * context.saved[0] / context.saved[1]};
  }
};

struct Square : Function {
  Tensors forward(ForwardContext& context, const Tensors& x) override {
    x[0].mul_(x[0]);
    context = {.saved = {x[0]}, .dirty = {x[0]}};
    return x;
  }
  Tensors backward(const BackwardContext& context, const Tensors& grads) const override {
    return {2 * grads[0] * sqrt(context.saved[0])};
  }
};

struct ReadsItsGradient : Function {
  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override { return {x[0] * 3}; }
  Tensors backward(const BackwardContext& /*context*/, const Tensors& grads) const override {
    const std::vector<double> values = grads[0].to_vector<double>();
    return {tensor({3 * values[0], 3 * values[1]}, DType::Float64)};
  }
};

TEST(Vmap, maps_the_chosen_dimensions) {
  const Tensor a = doubles({3, 5});
  const Tensor b = doubles({3});
  const auto product = [](const Tensor& x, const Tensor& y) { return Tensors{x * y, y}; };
  const Tensors results = vmap(product, {.in_dims = {1, nullopt}, .out_dims = {-1, 0}})(a, b);
  expect_close(results[0], a * unsqueeze(b, 1));
  expect_close(results[1], expand(b, {5, 3}));
  EXPECT_EQ(vmap(mixed)(doubles({0, 3})).sizes(), Shape({0, 3}));
}

TEST(Vmap, nests) {
  const auto distance = [](const Tensor& p, const Tensor& q) { return (p - q).abs().sum(); };
  const Tensor a = doubles({4, 3});
  const Tensor b = doubles({5, 3});
  const auto table = vmap(vmap(distance, {.in_dims = {nullopt, 0}}), {.in_dims = {0, nullopt}});
  expect_close(table(a, b), (unsqueeze(a, 1) - b).abs().sum(-1));
  const Tensor x = doubles({2, 3, 4}).requires_grad_();
  const Tensor expected = looped([](const Tensor& rows) { return looped(mixed, rows); }, x);
  const Tensor actual = vmap(vmap(mixed))(x);
  expect_close(actual, expected);
  expect_close(grad(actual.sin().sum(), x), grad(expected.sin().sum(), x));
}

TEST(Vmap, a_sample_without_dimensions_promotes_as_it_would_alone) {
  const Tensor w = ones({2});
  const auto scale = [&](const Tensor& x) { return x * w; };
  const Tensor x = doubles({3});
  expect_close(vmap(scale)(x), looped(scale, x));
}

TEST(Vmap, writes_reach_the_argument_and_have_gradients) {
  const auto shift = [](const Tensor& x) {
    const Tensor y = zeros_like(x);
    y[0].copy_(x[1]);
    y.add_(x).mul_(x);
    return y;
  };
  const Tensor x = doubles({3, 2}).requires_grad_();
  expect_close(grad(vmap(shift)(x).sum(), x), grad(looped(shift, x).sum(), x));
  const Tensor target = zeros({2, 2});
  vmap([](const Tensor& row, const Tensor& value) { return Tensor(row[1].copy_(value)); })(
      target, tensor({1.0, 2.0}));
  expect_values(target, {0, 1, 0, 2});
}

TEST(Vmap, randomness_is_chosen) {
  const Tensor half = full({64}, 0.5);
  for (const Map& draw : {Map([](const Tensor& x) { return x + rand({64}); }),
                          Map([](const Tensor& x) { return dropout(x + 1); }),
                          Map([&](const Tensor&) { return bernoulli(half); })}) {
    const Tensor x = zeros({2, 64});
    expect_error<ValueError>([&] { vmap(draw)(x); }, "Set its randomness");
    const Tensor same = vmap(draw, {.randomness = Randomness::Same})(x);
    expect_close(same[0], same[1]);
    const auto different = [&](const Tensor& in) {
      return vmap(draw, {.randomness = Randomness::Different})(in);
    };
    manual_seed(1);
    const Tensor own = different(x);
    EXPECT_TRUE((own[0] != own[1]).any().item<bool>());
    manual_seed(1);
    expect_close(compile(different)(x), own);
  }
}

TEST(Vmap, refuses_what_a_batch_cannot_do) {
  const Tensor x = doubles({2, 3}).requires_grad_();
  const auto refuses = [&]<class E>(const Map& function, const char* text) {
    expect_error<E>([&] { vmap(function)(x); }, text);
  };
  refuses.operator()<ValueError>([](const Tensor& s) { return s * s[0].item<double>(); },
                                 "each sample has its own");
  refuses.operator()<ValueError>([](const Tensor& s) { return nonzero(s); }, "use where");
  refuses.operator()<ValueError>([](const Tensor& s) { return Tensor(zeros({3}).copy_(s)); },
                                 "all samples share");
  refuses.operator()<AutogradError>(
      [](const Tensor& s) {
        s.sum().backward();
        return s;
      },
      "Use func::grad");
  Tensor escaped;
  vmap([&](const Tensor& s) { return escaped = s * 2; })(x);
  expect_error<ValueError>([&] { escaped + 1; }, "escaped from vmap");
  const auto first = [](const Tensor& a, const Tensor&) { return a; };
  expect_error<ShapeError>([&] { vmap(first)(x, ones({4})); }, "has 4 samples");
  expect_error<IndexError>([&] { vmap(first, {.in_dims = {2}})(x, x); }, "no dimension 2");
  expect_error<IndexError>([&] { vmap(first, {.out_dims = {2}})(x, x); }, "dimension 2");
  expect_error<ValueError>([&] { vmap(first, {.in_dims = {0, 0, 0}})(x, x); }, "3 entries");
  expect_error<ValueError>([&] { vmap(first, {.in_dims = {nullopt}})(x, x); }, "no tensor");
}

TEST(Vmap, a_gradient_inside_is_each_samples_own) {
  const Tensor w = doubles({3}).requires_grad_();
  const Tensor x = doubles({4, 3}) * w;
  const auto slope = [&](const Tensor& s) {
    return grad((s * w).sin().sum(), w, {.create_graph = true});
  };
  const Tensor expected = looped(slope, x);
  const Tensor actual = vmap(slope)(x);
  expect_close(actual, expected);
  expect_close(grad(actual.pow(2).sum(), w, {.retain_graph = true}),
               grad(expected.pow(2).sum(), w, {.retain_graph = true}));
}

TEST(Vmap, products_and_gathers_stay_the_ordinary_primitives) {
  const Tensor w = randn({3, 3});
  std::vector<std::string> names;
  const DispatchMode watch([&](const OperatorCall& call) {
    names.emplace_back(call.name());
    return call.run();
  });
  const auto step = [&](const Tensor& x, const Tensor& at) {
    return index_add(x, 0, at, index_select(matmul(w, x), 0, at));
  };
  vmap(step)(randn({4, 3}), zeros({4, 2}, DType::Int64));
  EXPECT_THAT(names, ::testing::IsSupersetOf({"matmul", "take", "put"}));
  EXPECT_THAT(names, ::testing::Each(::testing::Not(::testing::StartsWith("batched"))));
}

TEST(ForwardMode, records_no_history_and_follows_writes_through_views) {
  const auto function = [](const Tensor& x) {
    const Tensor y = ones({2, 3}, DType::Float64);
    const Tensor column = select(y, 1, 1);
    y[0].mul_(sin(x));
    column.add_(x[2]);
    y.t_();
    return y * column;
  };
  const Tensor x = doubles({3});
  expect_both_jacobians(function, x);
  jvp(
      [&](const Tensors& in) {
        EXPECT_FALSE(function(in[0]).requires_grad());
        return in;
      },
      {x}, {x});
}

TEST(ForwardMode, stops_where_gradients_do) {
  const Tensor x = doubles({3});
  const auto function = [&](const Tensor& in) {
    const Tensor frozen = (NoGrad(), in * 2);
    return in * detach(in) + frozen + x + Tensor(in * in).detach_();
  };
  expect_close(func::jacfwd(function)(x), diag(x));
  expect_close(func::jacrev(function)(x), diag(x));
  const Tensor outside = zeros({3}, DType::Float64);
  expect_error<AutogradError>(
      [&] { jvp([&](const Tensors& in) { return Tensors{outside.copy_(in[0])}; }, {x}, {x}); },
      "tensor from outside");
  expect_error<ShapeError>([&] { jvp([](const Tensors& in) { return in; }, {x}, {x[0]}); },
                           "its tangent has");
}

TEST(ForwardMode, passes_through_complex_numbers) {
  expect_both_jacobians([](const Tensor& x) { return abs(conj(fft::rfft(x)) * exp(fft::rfft(x))); },
                        doubles({4}));
}

TEST(Derivatives, nest_in_any_order) {
  const Tensor x = doubles({3});
  const Tensor expected = differences(func::jacrev(mixed), x);
  expect_near(func::jacfwd(func::jacfwd(mixed))(x), expected);
  expect_near(func::jacfwd(func::jacrev(mixed))(x), expected);
  expect_near(func::jacrev(func::jacfwd(mixed))(x), expected);
  expect_near(func::hessian(mixed)(x), expected);
  const Tensor batch = doubles({2, 3});
  expect_close(vmap(func::jacfwd(mixed))(batch), looped(func::jacrev(mixed), batch));
  expect_close(vmap(func::hessian(mixed))(batch), looped(func::hessian(mixed), batch));
  expect_both_jacobians(vmap(mixed), batch);
}

TEST(Derivatives, an_inner_one_takes_the_outer_variable_as_constant) {
  const auto inner = [](const Tensor& x) {
    const auto sum = [&](const Tensor& y) { return x * y * y; };
    return func::jacfwd(sum)(x) + func::grad(sum)(x);
  };
  const Tensor x = scalar_tensor(3.0);
  expect_values(func::jacfwd(inner)(x), {24});
  expect_values(func::grad(inner)(x), {24});
}

TEST(Derivatives, have_a_history_only_if_something_requires_a_gradient) {
  const Tensor x = doubles({3});
  const Tensor w = doubles({3}).requires_grad_();
  const auto weighted = [&](const Tensor& in) { return in * in * w; };
  EXPECT_FALSE(func::jacrev(mixed)(x).requires_grad());
  EXPECT_FALSE(func::jacfwd(mixed)(x).requires_grad());
  EXPECT_FALSE(jacobian(weighted, x).requires_grad());
  expect_close(grad(func::jacrev(weighted)(x).sum(), w), 2 * x);
  expect_close(grad(func::jacfwd(weighted)(x).sum(), w), 2 * x);
  const NoGrad no_grad;
  EXPECT_FALSE(func::jacrev(weighted)(x).requires_grad());
  expect_close(func::jacfwd(weighted)(x), diag(2 * x * w));
}

TEST(Derivatives, products_agree_with_the_matrices) {
  const auto energy = [](const Tensor& in) { return mixed(in).pow(2).sum(); };
  const Tensor x = doubles({130});
  const Tensor v = doubles({130});
  expect_close(func::hvp(energy, x, v), matmul(hessian(energy, x), v));
  const auto on_lists = [](const Tensors& in) { return Tensors{mixed(in[0])}; };
  expect_close(func::vjp(on_lists, {x}).pull_back({v})[0], matmul(v, jacobian(mixed, x)));
  expect_close(func::grad_and_value(energy)(x).second, energy(x));
}

TEST(Derivatives, follow_a_custom_functions_backward) {
  const Tensor w = (doubles({3}).abs() + 1).requires_grad_();
  const auto custom = [&](const Tensor& x) { return Function::apply(DoubledExp(), {x, w})[0]; };
  const Tensor x = doubles({2, 3}).requires_grad_();
  const Tensors actual = grad({vmap(custom)(x).sin().sum()}, {x, w});
  const Tensors expected = grad({looped(custom, x).sin().sum()}, {x, w});
  expect_close(actual[0], expected[0]);
  expect_close(actual[1], expected[1]);
  expect_close(func::jacfwd(custom)(x[0]), diag(2 * custom(x[0])));
  expect_close(vmap(func::jacrev(custom))(x), looped(func::jacfwd(custom), x));
  expect_close(func::jacfwd(func::jacfwd(custom))(x[0]), func::hessian(custom)(x[0]));
  expect_close(func::hessian(vmap(custom))(x),
               func::hessian([&](const Tensor& in) { return looped(custom, in); })(x));
  const auto in_place = [](const Tensor& in) {
    return Function::apply(Square(), {exp(in) + 1})[0];
  };
  expect_both_jacobians(vmap(in_place), detach(x));
}

TEST(Derivatives, a_backward_that_reads_values_runs_row_by_row) {
  const auto custom = [](const Tensor& x) { return Function::apply(ReadsItsGradient(), {x})[0]; };
  const Tensor x = doubles({2});
  expect_values(jacobian(custom, x), {3, 0, 0, 3});
  expect_error<AutogradError>(
      [&] { jvp([&](const Tensors& in) { return Tensors{custom(in[0])}; }, {x}, {x}); },
      "has no history");
}

TEST(Derivatives, go_through_compiled_functions_and_checkpoints) {
  const Tensor x = doubles({2, 3});
  const auto compiled = compile(mixed);
  expect_both_jacobians(vmap([&](const Tensor& in) { return compiled(in); }), x);
  expect_both_jacobians([&](const Tensor& in) { return compiled(in); }, x);
  expect_both_jacobians(vmap([](const Tensor& in) { return checkpoint(mixed, in); }), x);
  expect_both_jacobians([](const Tensor& in) { return checkpoint(mixed, in); }, x);
}

TEST(Compiled, one_program_serves_every_batch_size_and_length) {
  const auto function = [](const Tensor& x) {
    return Tensors{vmap(func::jacfwd(mixed))(x), vmap(func::jacrev(mixed))(x),
                   vmap([](const Tensor& s) { return cumsum(sort(s).values, 0); })(x)};
  };
  const auto compiled = compile(function, {.dynamic = Dynamic::Always});
  for (const Shape& sizes : {Shape{4, 3}, Shape{2, 5}}) {
    const Tensor x = doubles(sizes).requires_grad_();
    const Tensors actual = compiled(x);
    const Tensors expected = function(x);
    for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i]);
    expect_close(grad(actual[0].sin().sum(), x), grad(expected[1].sin().sum(), x));
  }
  EXPECT_EQ(compiled.compile_count(), 1);
}

TEST(Compiled, transforms_pass_through_cond) {
  const auto function = [](const Tensor& x, const Tensor& flag) {
    const auto branch = [&](const Tensor& s) {
      return cond(flag, [&] { return sin(s); }, [&] { return s * s; });
    };
    return Tensors{vmap(branch)(x), func::jacfwd(branch)(x[0]), func::jacrev(branch)(x[0])};
  };
  const auto compiled = compile(function);
  const Tensor x = doubles({2, 3});
  for (const bool flag : {true, false}) {
    const Tensors actual = compiled(x, scalar_tensor(flag));
    const Tensors expected = function(x, scalar_tensor(flag));
    for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i]);
  }
}

TEST(FunctionalCall, gives_per_sample_gradients_eagerly_and_compiled) {
  const nn::Conv1d layer(2, 3, 2);
  const auto loss = [&](const Tensors& parameters, const Tensor& x) {
    return func::functional_call(layer, parameters, x).tanh().sum();
  };
  const auto per_sample = [&](const Tensor& x) {
    return vmap(func::grad(loss), {.in_dims = {nullopt, 0}})(layer.parameters(), x);
  };
  const Tensor x = randn({4, 2, 5});
  for (const Tensors& gradients : {per_sample(x), compile(per_sample)(x)}) {
    for (size_t i = 0; i < gradients.size(); ++i) {
      const auto one = [&](const Tensor& s) {
        return grad(layer(s).tanh().sum(), layer.parameters()[i]);
      };
      expect_close(gradients[i], looped(one, x));
    }
  }
}

TEST(FunctionalCall, replaces_tensors_by_name_and_checks_them) {
  const nn::Linear layer(2, 2);
  const Tensor x = randn({2});
  const auto with_weight = [&](const Tensor& weight) {
    return func::functional_call(layer, nn::Named<Tensor>{{"weight", weight}}, x);
  };
  const Tensor weights = randn({3, 2, 2});
  expect_close(vmap(with_weight)(weights), matmul(weights, x) + *layer.bias);
  expect_error<ShapeError>([&] { with_weight(ones({3, 2})); }, "is given float32[3, 2]");
  expect_error<ValueError>([&] { func::functional_call(layer, Tensors{x}, x); }, "2 parameters");
}

}  // namespace
}  // namespace taper::test
