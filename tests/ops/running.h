#pragma once

// Runs the rows of the table, on any device.

#include <functional>

#include "tests/ops/table.h"
#include "tests/support/expect.h"

namespace taper::test {

Tensors run(const Row& row, const Tensors& inputs);
Tensors usual_inputs(const Row& row);
Tensors transformed(Tensors tensors, const std::function<Tensor(const Tensor&)>& change);
Tensors with_grad(const Tensors& inputs);

/// The same values with the dimensions reversed in memory and a gap after each element.
Tensor scrambled(const Tensor& x);

/// The gradients of the inputs that take one, for a tangent that differs in each element.
Tensors gradients(const Tensors& outputs, const Tensors& inputs);

template <class List>
void expect_all_close(const List& actual, const List& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].defined(), expected[i].defined());
    if (actual[i].defined()) expect_close(actual[i], expected[i]);
  }
}

/// Compare results and gradients with those of eager mode on the CPU.
void expect_same_on(Device device, const Row& row);
void expect_same_compiled_on(Device device, const Row& row);

}  // namespace taper::test
