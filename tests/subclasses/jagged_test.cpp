// Jagged tensors, against the same operators on each row.

#include "tests/subclasses/support.h"

namespace taper::test {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;

Tensors random_rows(const std::vector<int>& lengths, Shape sizes = {4}) {
  sizes.insert(sizes.begin(), 0);
  Tensors rows;
  for (const int length : lengths) {
    sizes.front() = length;
    rows.push_back(randn(sizes).requires_grad_());
  }
  return rows;
}

Tensor jagged_ones(const std::vector<int>& lengths) {
  return ones_like(jagged(random_rows(lengths)));
}

/// Holds `f` of a jagged tensor, eager and compiled, to `f` of each row as a batch of one. Compares
/// the results, and the gradients of the rows and of `weights`.
void expect_rowwise(const Unary& f, const Tensors& weights = {},
                    const std::vector<int>& lengths = {2, 1, 3},
                    std::source_location where = std::source_location::current()) {
  const auto trace = trace_to(where);
  const Tensors rows = random_rows(lengths);
  Tensors inputs = rows;
  inputs.insert(inputs.end(), weights.begin(), weights.end());
  const auto outcome = [&](Tensors results) {
    Tensor loss = zeros({});
    for (const Tensor& result : results) loss = loss + result.sin().sum();
    std::ranges::copy(grad({loss}, inputs), std::back_inserter(results));
    return results;
  };
  Tensors separate;
  for (const Tensor& row : rows) separate.push_back(f(row.unsqueeze(0))[0]);
  const Tensors expected = outcome(separate);
  for (const Unary& way : {f, Unary(compile(f, {.stop_after = CompileStage::Fusion}))}) {
    const Tensors actual = outcome(way(jagged(rows)).unbind());
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i]);
  }
}

TEST(Jagged, T8_a_ragged_size_is_equal_only_for_shared_offsets) {
  const auto add = [](const Tensor& a, const Tensor& b) { return a + b; };
  const auto compiled_add = compile(add);
  const Tensor x = jagged_ones({2, 3});
  for (const Tensor& y : {x * 2, compile(doubled)(x)}) {
    EXPECT_EQ(y.sizes(), (Shape{2, x.size(1), 4}));
    expect_close(jagged_values(compiled_add(x, y)), full({5, 4}, 3.0));
  }
  const Tensor other = jagged_ones({2, 3});
  EXPECT_NE(x.size(1), other.size(1));
  EXPECT_NE(x.size(1), 3);
  expect_error<ShapeError>([&] { add(x, other); }, "do not broadcast");
  expect_error<ShapeError>([&] { compiled_add(x, other); }, "do not broadcast");
  EXPECT_EQ(jagged_from_values(zeros({5}), jagged_offsets(x)).size(1), x.size(1));
}

TEST(Jagged, T8_other_lengths_share_a_graph_that_takes_no_ragged_size) {
  std::vector<std::string> graphs;
  const auto keep = [&](const fx::Graph& graph) {
    graphs.push_back(to_string(graph));
    return graph;
  };
  const auto f = compile(doubled, {.passes = {keep}});
  for (const std::vector<int>& lengths : {std::vector{2, 3}, std::vector{4, 3}}) {
    const Tensor x = jagged_ones(lengths);
    const Tensor y = f(x);
    EXPECT_EQ(y.size(1), x.size(1));
    expect_close(jagged_values(y), full({lengths[0] + 3, 4}, 2.0));
  }
  ASSERT_EQ(graphs.size(), 1);
  EXPECT_THAT(graphs[0], ::testing::Not(::testing::ContainsRegex("j[0-9]")));
}

TEST(Jagged, T9_a_ragged_size_scales_but_is_no_number) {
  const Tensor x = jagged_ones({2, 3});
  const SymInt j = x.size(1);
  EXPECT_EQ(x.stride(0), 4 * j);
  EXPECT_EQ(compile(doubled)(x).stride(0), j * 4);
  EXPECT_NE(x.stride(0), 2 * j);
  const Unary dense = [](const Tensor& y) { return ones({2}) * y.size(1); };
  const Unary own = [](const Tensor& y) { return y * y.size(1); };
  for (const Unary& f : {dense, own, Unary(compile(dense)), Unary(compile(own))})
    expect_error<ValueError>([&] { f(x); }, "ragged size");
  expect_error<ValueError>([&] { j.value(); }, "ragged size");
  expect_error<ValueError>([&] { zeros(x.sizes()); }, "ragged size");
}

TEST(Jagged, pointwise_operators_broadcast) {
  const Tensor gain = randn({4}).requires_grad_();
  expect_rowwise(
      [&](const Tensor& x) { return gelu(x * gain).sigmoid() + where(x > 0, x, 0.5).pow(2); },
      {gain});
  expect_rowwise([&](const Tensor& x) {
    return (x * 2).mul_(x).relu_().to(DType::Float64).to(DType::Float32);
  });
  expect_rowwise(
      [](const Tensor& x) { return x - x.mean(1, KeepDim::Yes) * x.sum(2, KeepDim::Yes); });
}

TEST(Jagged, linear_layers_and_normalization) {
  const Tensor weight = randn({3, 4}).requires_grad_();
  const Tensor bias = randn({3}).requires_grad_();
  expect_rowwise(
      [&](const Tensor& x) { return layer_norm(linear(x, weight, bias).add_(1), {3}, bias); },
      {weight, bias});
  expect_rowwise([&](const Tensor& x) { return rms_norm(matmul(x, weight.t()), {3}); }, {weight});
}

TEST(Jagged, softmax_and_reductions_along_either_dimension) {
  expect_rowwise([](const Tensor& x) { return softmax(x, 1) + log_softmax(x, -1); });
  expect_rowwise(
      [](const Tensor& x) { return x.amax(1) + amin(x, 1) * x.mean({1, 2}).unsqueeze(1); });
  expect_rowwise([](const Tensor& x) { return max(x, 2).values + argmin(x, -1); });
  expect_rowwise([](const Tensor& x) { return x * argmax(x, 2, KeepDim::Yes); });
  expect_rowwise([](const Tensor& x) { return x.amax(2) + logsumexp(x, 2) + var(x, 2); });
  expect_rowwise([](const Tensor& x) { return softmax(x, 1).square().sum(1); }, {}, {2, 0, 3, 0});

  const Tensors rows = random_rows({2, 3});
  expect_close(jagged(rows).mean(), cat(rows).mean());
  expect_close(jagged(rows).sum({0, 1}), cat(rows).sum(0));
}

TEST(Jagged, attention_sees_only_its_own_row) {
  const Tensor weight = randn({12, 4}).requires_grad_();
  for (const bool is_causal : {false, true}) {
    const auto attend = [&](const Tensor& x) {
      Tensors parts = linear(x, weight).chunk(3, -1);
      for (Tensor& part : parts) part = unflatten(part, -1, {2, 2}).transpose(1, 2);
      const Tensor heads =
          scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = is_causal});
      return cat({heads.transpose(1, 2).flatten(2), x}, -1);
    };
    expect_rowwise(attend, {weight});
  }

  const Tensors queries = random_rows({3, 1});
  const Tensors keys = random_rows({2, 4});
  const Tensor memory = jagged(keys);
  const Tensor crossed =
      scaled_dot_product_attention(jagged(queries), memory, memory, {.is_causal = true});
  for (size_t i = 0; i < keys.size(); ++i)
    expect_close(crossed[i],
                 scaled_dot_product_attention(queries[i], keys[i], keys[i], {.is_causal = true}));
}

TEST(Jagged, to_and_from_padded) {
  const Tensor values = arange(1, 4, 1, DType::Float32).requires_grad_();
  const Tensor offsets = tensor({0, 1, 1, 3});
  const auto round_trip = [](const Tensor& flat, const Tensor& ends) {
    const Tensor padded = jagged_to_padded(jagged_from_values(flat, ends), -1);
    return std::pair(padded, jagged_from_padded(padded * 2, ends));
  };
  for (const auto& [padded, back] :
       {round_trip(values, offsets), compile(round_trip)(values, offsets)}) {
    expect_close(padded, tensor({1.0, -1.0, -1.0, -1.0, 2.0, 3.0}).view({3, 2}));
    EXPECT_EQ(back.size(1), ragged_size(offsets));
    expect_values(jagged_values(back), {2, 4, 6});
    expect_values(grad(back.sum(), values), {2, 2, 2});
  }
  expect_values(jagged_to_padded(jagged_from_values(values, offsets), 0, 1), {1, 0, 2});
}

TEST(Jagged, a_leaf_has_jagged_gradients_of_any_order) {
  const auto cube = [](const Tensor& x) { return x * x * x; };
  for (const Unary& f : {Unary(cube), Unary(compile(cube))}) {
    const Tensor x = (jagged_ones({2, 3}) * 2).requires_grad_();
    const Tensor slope = grad(f(x).sum(), x, {.create_graph = true});
    expect_close(
        jagged_values(compile([](const Tensor& a, const Tensor& b) { return a - b; })(slope, x)),
        full({5, 4}, 10.0));
    for (int pass = 0; pass < 2; ++pass) slope.sum().backward({}, {.retain_graph = true});
    EXPECT_EQ(x.grad().sizes(), x.sizes());
    expect_close(jagged_values(x.grad()), full({5, 4}, 24.0));
  }
}

TEST(Jagged, a_model_trains_in_one_program_for_any_batch) {
  const auto losses = [](bool is_compiled) {
    manual_seed(1);
    const nn::Embedding embed(5, 4);
    optim::SGD optimizer(embed.parameters(), {.lr = 0.1});
    const auto step = [&](const Tensor& tokens) {
      optimizer.zero_grad();
      const Tensor loss = dropout(embed(tokens), 0.25).mean(1).square().sum();
      loss.backward();
      optimizer.step();
      return loss.detach();
    };
    const auto compiled = compile(step, any_sizes);
    Tensors all;
    for (const std::vector<int64_t>& ends :
         {std::vector<int64_t>{0, 2, 5}, {0, 1, 4, 7}, {0, 3, 4, 5, 9}}) {
      const Tensor tokens = jagged_from_values(randint(5, {ends.back()}), tensor(ends));
      all.push_back(is_compiled ? compiled(tokens) : step(tokens));
    }
    EXPECT_EQ(compiled.compile_count(), is_compiled ? 1 : 0);
    return stack(all);
  };
  expect_close(losses(true), losses(false));
}

TEST(Jagged, bad_input_gets_an_error) {
  for (const Tensor& offsets : {tensor({1, 3}), tensor({0, 2}), tensor({0, 4, 3})})
    expect_error<ValueError>([&] { jagged_from_values(ones({3}), offsets); }, "must start at 0");
  expect_error<DTypeError>([] { jagged_from_values(ones({3}), ones({2})); }, "must be int64");
  expect_error<ShapeError>([] { jagged_from_values(ones({3}), tensor({0, 3})[0]); }, "a vector");
  expect_error<ValueError>([] { jagged_from_padded(ones({1, 2}), tensor({0, 3})); }, "longer");
  expect_error<ValueError>([] { jagged({}); }, "at least one row");
  expect_error<ValueError>([] { jagged_values(ones({2})); }, "expected a jagged tensor");

  const Tensor x = jagged_ones({2, 3});
  expect_error<ValueError>([&] { x.sum(0); }, "Jagged does not handle aten::sum");
  expect_error<ValueError>([&] { x.transpose(0, 1); }, "Jagged does not handle aten::permute");
  expect_error<ValueError>([&] { x.flatten(0, 1); }, "Jagged does not handle aten::view");
  expect_error<ValueError>([&] { cumsum(x, 1); }, "Jagged does not handle aten::cumsum");
  expect_error<IndexError>([&] { x[2]; }, "out of range");
}

}  // namespace
}  // namespace taper::test
