"""Attention, which the samples of PyTorch's operator database do not reach."""

import math

import pytest
import torch
from compare import assert_like_eager, leaf
from torch.nn.functional import scaled_dot_product_attention

QUERIES, KEYS = 5, 19


def heads(query=4, key=4, queries=QUERIES, keys=KEYS, value_width=8, dtype=torch.float32):
    sizes = (query, queries, 8), (key, keys, 8), (key, keys, value_width)
    return tuple(leaf(2, *size, dtype=dtype) for size in sizes)


def allowed(*sizes, hidden_row=None):
    mask = torch.rand(*sizes, KEYS) > 0.4
    mask[..., -1] = True
    if hidden_row is not None:
        mask[..., hidden_row, :] = False
    return mask


def additive(mask):
    return torch.randn(mask.shape).masked_fill(~mask, -math.inf)


def projected():
    """As a model lays them out: parts of one product, with the heads inside the positions."""
    return [part.transpose(1, 2) for part in leaf(2, KEYS, 3, 4, 8).clone().unbind(2)]


CAUSAL, GROUPED = {"is_causal": True}, {"enable_gqa": True}
CASES = {
    "plain": (heads, {}),
    "scale and narrower values": (lambda: heads(value_width=3), {"scale": 0.9}),
    "no batch": (lambda: [x[0] for x in heads()], {}),
    "keys shared by the batch": (
        lambda: (leaf(2, 4, 5, 8), leaf(1, 4, 7, 8), leaf(1, 4, 7, 8)),
        {},
    ),
    "one query": (lambda: heads(queries=1), {}),
    "transposed": (projected, CAUSAL),
    "causal": (lambda: heads(queries=KEYS), CAUSAL),
    "causal with more keys": (heads, CAUSAL),
    "causal with more queries": (lambda: heads(keys=3), CAUSAL),
    "causal and long": (lambda: heads(1, 1, 150, 150), CAUSAL),
    "bool mask": (lambda: (*heads(), allowed(QUERIES)), {}),
    "padding mask": (lambda: (*heads(), allowed(2, 1, 1)), {}),
    "additive mask": (lambda: (*heads(), additive(allowed(2, 4, QUERIES))), {}),
    "learned bias": (lambda: (*heads(), leaf(1, 4, QUERIES, KEYS)), {}),
    "row hidden by a bool mask": (lambda: (*heads(), allowed(QUERIES, hidden_row=2)), {}),
    "row hidden by infinities": (lambda: (*heads(), additive(allowed(QUERIES, hidden_row=0))), {}),
    "everything hidden": (lambda: (*heads(), torch.zeros(QUERIES, KEYS, dtype=torch.bool)), {}),
    "grouped heads": (lambda: heads(6, 2), GROUPED),
    "one head of keys, causal": (lambda: heads(4, 1), GROUPED | CAUSAL),
    "grouped heads, row hidden": (
        lambda: (*heads(4, 2), allowed(4, QUERIES, hidden_row=4)),
        GROUPED,
    ),
}


def attend(**options):
    return lambda *tensors: scaled_dot_product_attention(*tensors, **options)


@pytest.mark.parametrize(("build", "options"), CASES.values(), ids=CASES)
def test_values_and_gradients(build, options):
    assert_like_eager(attend(**options), build)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.bfloat16, 4e-2)])
def test_other_dtypes(dtype, tolerance):
    assert_like_eager(attend(**CAUSAL), lambda: heads(dtype=dtype), tolerance=tolerance)


def test_lengths_that_change():
    calls = [lambda n=n: heads(6, 3, n, n + 2) for n in (7, 33)]
    assert_like_eager(attend(**GROUPED, **CAUSAL), *calls, dynamic=True)


def test_the_result_has_pytorchs_layout():
    def merge_heads(*tensors):
        return scaled_dot_product_attention(*tensors).transpose(1, 2).view(2, KEYS, 32)

    assert_like_eager(merge_heads, projected)


def test_second_derivatives():
    # PyTorch has them only in this form.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert_like_eager(
            attend(), lambda: (*heads(), allowed(QUERIES, hidden_row=1)), order=2, tolerance=1e-4
        )
