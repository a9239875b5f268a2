// The samples of docs/coming-from-pytorch.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(ComingFromPytorchPage, tensors) {
  const Tensor x = tensor({1, 2, 3, 4}, {2, 2}, DType::Float32);
  expect_close(zeros({2, 3}, DType::Float64), full({2, 3}, 0, DType::Float64));
  std::vector<double> values = {5, 6};
  expect_values(from_blob(values.data(), {2}), {5, 6});
  EXPECT_EQ(x.sizes(), (Shape{2, 2}));
  EXPECT_EQ(x.size(0).value(), 2);
  EXPECT_EQ(x.dim(), 2);
  EXPECT_EQ(x.to(DType::Int64).dtype(), DType::Int64);
  EXPECT_EQ(x.sum().item<float>(), 10);
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(1, 2, 3, 4));

  expect_values(x[0][1], {2});
  expect_values(x.select(1, 0), {1, 3});
  expect_values(x.slice(1, 1, {}), {2, 4});
  EXPECT_EQ(x.unsqueeze(1).sizes(), (Shape{2, 1, 2}));
  expect_values(index(x, {{}, tensor({1, 0})}), {2, 1, 4, 3});
  x[0] = 1;
  const Tensor row = tensor({2, 3});
  x[1] = row;

  expect_values(matmul(x, x.t()), {2, 5, 5, 13});
  expect_values(x.pow(2), {1, 1, 4, 9});
  expect_values(floor_divide(x, 2), {0, 0, 1, 1});
  expect_close(x.sum({0, 1}, KeepDim::Yes), full({1, 1}, 7.0));
  auto [top, at] = max(x, 1);
  expect_values(top, {1, 3});
  expect_values(at, {0, 1});
  expect_values(stddev(x, 1), {0, 0.707107});
  expect_values(vector_norm(x), {3.872983});
  const Tensor y = tensor({0, 1});
  expect_values(cross_entropy(x, y, {.ignore_index = 1}), {0.693147});
  expect_values(pad(x, {1, 0}, PadMode::Reflect), {1, 1, 1, 3, 2, 3});
  expect_values(special::ndtr(x)[0], {0.841345, 0.841345});
  const Tensor out = empty({2, 2});
  write_out(out, x + y);
  expect_values(out, {1, 2, 2, 4});
}

TEST(ComingFromPytorchPage, autograd) {
  const Tensor x = full({1}, 3.0).requires_grad_();
  const Tensor y = x * x;
  const Tensor g = full({1}, 2.0);
  y.backward(g, {.retain_graph = true});
  expect_values(x.grad(), {12});
  const Tensors ys = {y};
  const Tensors xs = {x, ones({1}).requires_grad_()};
  const Tensors gs = {g};
  const Tensors found = grad(ys, xs, {.grad_outputs = gs, .allow_unused = true});
  expect_values(found[0], {12});
  EXPECT_FALSE(found[1].defined());
  x.set_grad({});
  EXPECT_TRUE(!x.grad().defined());
  const NoGrad no_grad;
  EXPECT_FALSE((x * 2).requires_grad());
  const bool on = true;
  const GradMode mode(on);
  EXPECT_TRUE((x * 2).requires_grad());
}

using ComingFromPytorchPageWithFiles = Page;

TEST_F(ComingFromPytorchPageWithFiles, training_and_compiling) {
  const auto model = nn::Sequential(nn::Linear(4, 8), nn::ReLU());
  EXPECT_EQ(optim::Adam(model.parameters()).parameters().size(), 2);
  EXPECT_EQ(nn::clone(model).parameters().size(), 2);
  const std::string path = "weights";
  save_safetensors(path, model.state_dict());
  expect_error<IoError>([&] { load_torch_tensors(path); }, path);
  const auto f = [&](const Tensor& x) { return model(x); };
  const Tensor x = ones({2, 4});
  expect_close(compile(f, {.dynamic = Dynamic::Always})(x), f(x));
  expect_close(compile(f, {.shapes = {{Dim("batch")}}})(x), f(x));
  expect_close(fx::trace(f, {x})({x})[0], f(x));
  expect_error<ValueError>([&] { check(x.size(0) > 2, "too few"); }, "too few");
  const Autocast autocast(DType::BFloat16);
  EXPECT_EQ(f(x).dtype(), DType::BFloat16);
}

}  // namespace
}  // namespace manual
