#include "tests/compiler/programs/vocabulary.h"

#include <limits>

#include "taper/autograd/checkpoint.h"
#include "taper/autograd/function.h"
#include "taper/autograd/grad.h"
#include "taper/compiler/trace/control_flow.h"
#include "taper/core/tensor/grad_mode.h"
#include "tests/compiler/programs/dice.h"
#include "tests/support/pair.h"

namespace taper::test {
namespace {

template <class T>
T sample_element(Dice& dice, bool special) {
  if constexpr (std::is_same_v<T, bool>) {
    return dice.percent(50);
  } else if constexpr (std::is_integral_v<T>) {
    if (special) return dice.among({std::numeric_limits<T>::min(), std::numeric_limits<T>::max()});
    return static_cast<T>(dice.between(std::is_signed_v<T> ? -6 : 0, 6));
  } else {
    using Limits = std::numeric_limits<float>;
    if (special)
      return T(dice.among({Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), -0.0F}));
    return T(static_cast<float>(dice.between(-8, 8)) / 2);
  }
}

struct CustomView : Function {
  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override { return x; }
  Tensors backward(const BackwardContext& /*context*/, const Tensors& g) const override {
    return {mul(g[0], 2)};
  }
};

struct CustomNegate : Function {
  Tensors forward(ForwardContext& context, const Tensors& x) override {
    return context.dirty = {neg_(x[0])};
  }
  Tensors backward(const BackwardContext& /*context*/, const Tensors& g) const override {
    return {mul(g[0], -2)};
  }
};

}  // namespace

bool& samples_are_pairs() {
  thread_local bool are_pairs = false;
  return are_pairs;
}

Tensor sample(const Shape& sizes, DType dtype, int64_t seed, bool special) {
  Dice dice(seed);
  const Tensor x = detail::visit_dtype(dtype, [&]<class T>(T) {
    std::vector<T> values(numel(sizes).value());
    for (auto&& value : values) value = sample_element<T>(dice, special && dice.percent(25));
    return tensor(values, sizes);
  });
  return samples_are_pairs() ? pair(x, add(x, x)) : x;
}

const Tensor& clear_grad(const Tensor& x) {
  x.set_grad({});
  return x;
}

Tensor product_or_masked_product(const Tensor& predicate, const Tensor& a, const Tensor& b) {
  const auto masked = [&] {
    Tensor product = mul(a, b);
    zero_(slice(unsqueeze(product, -1), 0, 0, {}, 2));
    return product;
  };
  return cond(gt(predicate, 0), [&] { return mul(a, b); }, masked);
}

Tensor add_repeatedly(const Tensor& counted, const Tensor& start, const Tensor& step) {
  const NoGrad no_grad;
  const Tensor increment = expand(to(step, start.dtype()), start.sizes());
  const auto goes_on = [](const Tensors& state) { return gt(state[0], 0); };
  const auto advance = [&](const Tensors& state) {
    return Tensors{sub(state[0], 1), add(state[1], increment)};
  };
  return while_loop(goes_on, advance, {minimum(sum(gt(counted, 0)), 3), start}).back();
}

const Tensor& square_where_(const Tensor& x, const Tensor& mask) {
  return index_put_(x, {mask}, square(index(x, {mask})));
}

Tensor custom_view(const Tensor& x) { return Function::apply(CustomView(), {x}).front(); }

const Tensor& custom_negate_(const Tensor& x) {
  Function::apply(CustomNegate(), {x});
  return x;
}

Tensor checkpointed_product(const Tensor& a, const Tensor& b) {
  const auto product = [](const Tensors& x) {
    return Tensors{mul_(dropout(mul(x[0], x[1])), x[0])};
  };
  return checkpoint(product, {a, b}).front();
}

const Tensor& run_backward(const Tensors& outputs, const Tensors& tangents, bool retain_graph) {
  backward(outputs, tangents, {.retain_graph = retain_graph});
  return outputs.front();
}

Tensor gradient(const Tensors& outputs, const Tensors& tangents, const Tensor& input,
                bool create_graph) {
  const GradOptions options{.grad_outputs = tangents,
                            .retain_graph = true,
                            .create_graph = create_graph,
                            .allow_unused = true};
  return grad(outputs, {input}, options).front();
}

Tensor copy_of_gradient(const Tensors& outputs, const Tensors& tangents, const Tensor& input,
                        bool create_graph) {
  const Tensor found = gradient(outputs, tangents, input, create_graph);
  return found.defined() ? clone(found, MemoryFormat::Contiguous) : found;
}

}  // namespace taper::test
