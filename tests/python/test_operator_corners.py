"""Corners of operators where PyTorch's answer is not the obvious one."""

import pytest
import torch
from compare import assert_like_eager, leaf

aten = torch.ops.aten


def test_the_statistics_of_a_group_normalization_have_gradients():
    assert_like_eager(
        lambda x, w: torch.native_group_norm(x, w, None, 1, 6, 3, 2, 0.5),
        lambda: (leaf(1, 6, 3), leaf(6)),
    )


@pytest.mark.parametrize("extreme", [torch.fmax, torch.fmin])
def test_equal_extremes_share_the_gradient(extreme):
    def arguments():
        rows = [[1, 2, 3, torch.nan, 4], [1, 3, 2, 5, torch.nan]]
        return [torch.tensor(row, requires_grad=True) for row in rows]

    assert_like_eager(extreme, arguments)


def test_a_result_that_ignores_its_input_keeps_a_history():
    assert_like_eager(lambda x: torch.linalg.matrix_power(x, 0), lambda: (leaf(2, 3, 3),))

    def unpooled(grad, x):
        settings = [2, 2], [1, 1], [0, 0], [1, 1], False
        _, indices = aten.max_pool2d_with_indices(x, *settings)
        return aten.max_pool2d_with_indices_backward(grad, x, *settings, indices)

    assert_like_eager(
        unpooled,
        lambda: (torch.ones(1, 2, 2), leaf(1, 3, 3)),
        lambda: (leaf(1, 2, 2), leaf(1, 3, 3)),
    )


def test_a_norm_of_negative_order_is_flat_at_zero():
    rows = [[0.0, 0.0], [0.0, 2.0], [3.0, -2.0]]
    assert_like_eager(
        lambda x: torch.linalg.vector_norm(x, -1.5, dim=1),
        lambda: (torch.tensor(rows, requires_grad=True),),
    )


def test_integer_powers_start_and_end_at_whole_exponents():
    assert_like_eager(
        lambda end: [torch.logspace(0.7, x, 3, 5.0, dtype=torch.int64) for x in (3.9, end)],
        lambda: (torch.tensor(2.5),),
    )


def test_rsub_takes_a_tensor():
    assert_like_eager(
        lambda a, b: torch.rsub(a, b, alpha=2),
        lambda: (leaf(3), leaf(1)),
        lambda: (leaf(3), leaf(2, 3)),
    )


def test_a_reflected_coordinate_stays_in_its_pixel():
    def arguments():
        just_inside = [[[[[-0.75 + 2**-24, 0, 0], [-0.25 - 2**-23, 0, 0]]]]]
        return leaf(1, 1, 1, 1, 4), torch.tensor(just_inside, requires_grad=True)

    assert_like_eager(lambda x, grid: torch.grid_sampler_3d(x, grid, 0, 2, False), arguments)


def test_narrow_floats_round_in_pytorchs_order():
    def narrow(*shapes):
        return lambda: [leaf(*sizes, dtype=torch.bfloat16) for sizes in shapes]

    assert_like_eager(lambda *x: torch.addcmul(*x, value=3.14), narrow([9], [9], [9]), tolerance=0)
    chain = narrow([6, 2], [2, 7], [7, 3], [3, 5], [5])
    assert_like_eager(lambda *x: torch.linalg.multi_dot(x), chain, order=0, tolerance=0)
