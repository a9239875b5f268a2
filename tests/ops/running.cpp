#include "tests/ops/running.h"

#include "taper/autograd/grad.h"
#include "taper/compiler/aot/compile.h"
#include "tests/support/pair.h"

namespace taper::test {

Tensors run(const Row& row, const Tensors& inputs) {
  manual_seed(7);
  return row.function(inputs);
}

Tensors usual_inputs(const Row& row) {
  return row.make_inputs(row.has(Float64Only) ? DType::Float64 : DType::Float32);
}

Tensors transformed(Tensors tensors, const std::function<Tensor(const Tensor&)>& change) {
  for (Tensor& tensor : tensors) tensor = change(tensor);
  return tensors;
}

Tensors with_grad(const Tensors& inputs) {
  return transformed(inputs,
                     [](const Tensor& x) { return x.requires_grad_(is_floating(x.dtype())); });
}

Tensor scrambled(const Tensor& x) {
  Dims reversed;
  for (int64_t d = x.dim(); d-- > 0;) reversed.push_back(d);
  const Tensor turned = permute(x, reversed);
  return permute(select(stack({turned, turned}, -1), -1, 1), reversed);
}

Tensors gradients(const Tensors& outputs, const Tensors& inputs) {
  Tensors ends;
  Tensors tangents;
  for (const Tensor& y : outputs) {
    if (!y.requires_grad()) continue;
    ends.push_back(y);
    const DefaultDevice device(y.device());
    const Tensor tangent = view(linspace(1, 2, y.numel(), y.dtype()), y.sizes());
    tangents.push_back(subclass_of<Pair>(y) ? pair(tangent, tangent) : tangent);
  }
  Tensors sources = inputs;
  std::erase_if(sources, [](const Tensor& x) { return !x.requires_grad(); });
  if (ends.empty()) return {};
  return grad(ends, sources, {.grad_outputs = tangents, .allow_unused = true});
}

void expect_same_on(Device device, const Row& row) {
  const Tensors inputs = with_grad(usual_inputs(row));
  const Tensors expected = run(row, inputs);
  const Tensors moved =
      with_grad(transformed(usual_inputs(row), [&](const Tensor& x) { return x.to(device); }));
  const Tensors actual = (DefaultDevice(device), run(row, moved));
  expect_all_close(gradients(actual, moved), gradients(expected, inputs));
  expect_all_close(actual, expected);
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].device(), device);
    EXPECT_EQ(actual[i].strides(), expected[i].strides());
  }
}

void expect_same_compiled_on(Device device, const Row& row) {
  const Tensors inputs = with_grad(usual_inputs(row));
  const Tensors expected = run(row, inputs);
  const Tensors moved =
      with_grad(transformed(usual_inputs(row), [&](const Tensor& x) { return x.to(device); }));
  manual_seed(7);
  const Tensors actual =
      (DefaultDevice(device), compile([&](In x) { return row.function(x); })(moved));
  expect_all_close(gradients(actual, moved), gradients(expected, inputs));
  expect_all_close(actual, expected);
  for (const Tensor& result : actual) EXPECT_EQ(result.device(), device);
}

}  // namespace taper::test
