#include "tests/programs/vocabulary.h"

#include <limits>

#include "taper/autograd/grad.h"
#include "tests/programs/dice.h"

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

}  // namespace

Tensor sample(const Shape& sizes, DType dtype, int64_t seed, bool special) {
  Dice dice(seed);
  return detail::visit_dtype(dtype, [&]<class T>(T) {
    std::vector<T> values(numel(sizes).value());
    for (auto&& value : values) value = sample_element<T>(dice, special && dice.percent(25));
    return tensor(values, sizes);
  });
}

const Tensor& clear_grad(const Tensor& x) {
  x.set_grad({});
  return x;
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
