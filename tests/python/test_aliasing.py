"""Memory that is shared between inputs, outputs and the two libraries."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest
import torch
from compare import assert_like_eager, compiled, leaf
from torch import nn, randn

from taper import FallbackWarning, _boundary


def scale_then_add(a, b):
    a.mul_(3)
    return a.sum() + b.sin()


def slices(make, *bounds):
    return lambda: (lambda whole: [whole[begin:end] for begin, end in bounds])(make())


def test_a_write_shows_in_exactly_the_inputs_that_overlap():
    assert_like_eager(
        scale_then_add,
        lambda: (randn(5), randn(5)),
        slices(lambda: randn(12), (0, 5), (6, 11)),
        slices(lambda: randn(12), (1, 6), (4, 9)),
        slices(lambda: randn(12), (4, 9), (1, 6)),
        lambda: [randn(5)] * 2,
    )


def test_a_write_to_one_view_joins_the_history_of_the_others():
    assert_like_eager(
        scale_then_add,
        slices(lambda: leaf(12) + 1, (1, 6), (4, 9)),
        slices(lambda: leaf(12) + 1, (0, 5), (6, 11)),
        lambda: (lambda whole: (whole[1:4], whole))(leaf(5) + 1),
        lambda: (lambda whole: (whole, whole[1:4]))(leaf(5) + 1),
        lambda: (lambda whole: (whole, whole.detach()))(leaf(5) + 1),
        order=2,
    )


def test_storages_that_overlap_are_found_by_address():
    def parts_of_one_array():
        array = np.arange(9, dtype=np.float32)
        return torch.from_numpy(array[3:8]), torch.from_numpy(array[1:6])

    assert_like_eager(scale_then_add, lambda: (randn(5), randn(5)), parts_of_one_array)


@pytest.fixture
def writing_call(monkeypatch):
    """The slower way across, which records how the inputs alias."""
    spy = mock.Mock(wraps=_boundary._call_writing)
    monkeypatch.setattr(_boundary, "_call_writing", spy)
    return spy


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: x.sin().relu_().add_(x), 0),
        (lambda x: x.sin()[1:].t().relu_(), 0),
        (lambda x: x[1:].t().relu_(), 1),
        (lambda x: x.t().reshape(-1).relu_(), 1),  # Only its strides make it a copy.
        (lambda x: torch.dropout(x, 0.5, train=False).relu_(), 1),
    ],
    ids=["own", "own view", "input's view", "reshape", "returned input"],
)
def test_aliases_are_recorded_only_where_an_input_may_be_written(function, count, writing_call):
    assert_like_eager(function, lambda: (randn(3, 4),))
    assert writing_call.call_count == count


def test_the_result_of_an_earlier_program_is_an_input(writing_call):
    def function(x):
        y = x.sin()
        return y.detach().chalf().real.float(), y.relu_()

    with pytest.warns(FallbackWarning):
        assert_like_eager(function, lambda: (randn(3, 4),), fallback=True)
    assert writing_call.call_count == 1


def test_memory_need_not_be_aligned():
    def unaligned(*sizes):
        memory = np.zeros(4 * np.prod(sizes) + 1, np.uint8)[1:]
        return torch.frombuffer(memory, dtype=torch.float32).view(sizes).normal_()

    def function(x, weight):
        return x.mul_(2) @ weight, weight.sin().sum(0)

    assert_like_eager(function, lambda: (unaligned(5, 37), unaligned(37, 20).requires_grad_()))


def test_a_written_input_gains_a_history():
    def accumulate(total, x):
        total[1].add_(x.exp())
        return total * 2

    assert_like_eager(
        accumulate,
        lambda: (randn(3, 4), leaf(4)),
        lambda: (leaf(3, 4) * 2, leaf(4)),
        lambda: ((leaf(4, 6) * 2)[1:, 2:], leaf(4)),
        order=2,
    )


def test_writes_without_gradients_leave_the_history_alone():
    def update(weight, bias, x):
        with torch.no_grad():
            weight.mul_(0.5)
        bias.data.add_(1)
        return (x * weight + bias).sin()

    assert_like_eager(update, lambda: (leaf(4), leaf(4), randn(2, 4)))


def test_operators_that_return_their_argument_pass_writes_on():
    def write(x):
        x.float().contiguous().add_(1)
        nn.functional.dropout(x, training=False).mul_(2)
        x.t().contiguous().zero_()
        return x.reshape(3, 2)

    assert_like_eager(write, lambda: (randn(2, 3),))


def test_a_write_touches_only_its_own_elements():
    def write(x):
        x.unfold(1, 1, 3).add_(10)
        return x.as_strided((2, 2), (1, 9), 3) * 2

    assert_like_eager(write, lambda: (randn(4, 9)[1:, 2:7],))


def test_a_tensor_may_be_overwritten_with_a_rearrangement_of_itself():
    def rearrange(square, row):
        before = square.slice_scatter(row[None, :17], 0, 1, 2)
        square.copy_(square.t().flip(0))
        row[:-2] = row[2:] * 1
        return before

    assert_like_eager(rearrange, lambda: (randn(17, 17), randn(41)))


def test_outputs_alias_as_in_eager_mode():
    def aliases(x, n):
        y = x.sin()
        return y, y[:, 1], y.detach()[1], x.t(), x.detach(), x + 0, n * 1, n.view(torch.float32)

    assert_like_eager(aliases, lambda: (leaf(3, 4), torch.arange(6, dtype=torch.int32)), order=2)


def test_views_that_come_back_can_be_written_to():
    def views(x):
        y = x * 2
        return y[1:], y[:, :2], (x + 1)[::2]

    def write(rows, columns, lone):
        rows.mul_(3)
        lone.mul_(columns.sum())

    assert_like_eager(views, lambda: (leaf(3, 4),), afterwards=write)


def test_a_view_of_a_broadcast_input_has_its_own_gradient():
    x = randn(1, 3).expand(4, 3).requires_grad_()
    compiled(lambda x: x[2])(x).sum().backward()
    assert x.grad.tolist() == [[0] * 3, [0] * 3, [1] * 3, [0] * 3]


def test_batch_norm_updates_its_statistics_on_every_call():
    def twice(norm, x):
        norm(x + 3)
        return norm(x)

    assert_like_eager(twice, lambda: (nn.BatchNorm1d(3), leaf(5, 3)))


def test_a_constant_is_fresh_on_every_call():
    assert_like_eager(lambda x: torch.tensor([1.0, 2.0]).add_(x), *[lambda: (randn(2),)] * 2)


def test_a_write_is_in_place_and_counts_as_a_new_version():
    x, weight = randn(4), leaf(4)
    address, product = x.data_ptr(), x * weight
    assert compiled(lambda x: x.add_(1))(x) is x
    assert x.data_ptr() == address
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize("which", [0, 1])
def test_changing_a_saved_tensor_is_noticed(which):
    x = leaf(50, 50) * 1
    y = compiled(lambda x: (x @ x).exp())(x)
    (x, y)[which].detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_tensor_that_is_not_saved_may_change_or_die():
    source = leaf(4)
    x = source * 1
    y = compiled(lambda x: x * 2)(x)
    x.detach().zero_()
    storage = weakref.ref(x.untyped_storage())
    del x
    assert storage() is None
    y.mul_(2).sum().backward()
    assert source.grad.tolist() == [4] * 4


def test_saved_memory_lives_until_the_backward_pass_and_no_longer():
    function = compiled(lambda x, w: (x @ w).exp())
    function(randn(9, 9), leaf(9, 9))
    gc.disable()
    try:
        x, weight = randn(9, 9), leaf(9, 9)
        storage = weakref.ref(x.untyped_storage())
        loss = function(x, weight).sum()
        del x
        assert storage() is not None
        loss.backward()
        assert storage() is None
    finally:
        gc.enable()


def test_saved_memory_may_move():
    x, weight = randn(8, 8), leaf(8, 8)
    expected = x.sum(0)[:, None].expand(8, 8)
    y = compiled(torch.mm)(x, weight)
    x.share_memory_()
    torch.testing.assert_close(torch.autograd.grad(y.sum(), weight)[0], expected)

    y = compiled(torch.mm)(freed := randn(8, 8), weight)
    freed.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="has been freed"):
        y.sum().backward()


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_write_after_a_reshape_reaches_what_it_does_in_pytorch(dynamic):
    def function(a):
        viewed, copied, kept = (torch.einsum("ij,kj->ki", a, a + n) for n in range(3))
        viewed.reshape(-1)[1::2].mul_(3)
        copied.t().flatten().zero_()
        kept.contiguous().add_(1)
        return viewed, copied, kept

    assert_like_eager(function, lambda: (leaf(3, 4),), dynamic=dynamic)
