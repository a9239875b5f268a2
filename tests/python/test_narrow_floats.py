"""Operators of several steps round 16-bit floats where PyTorch does."""

import pytest
import torch
from compare import assert_like_eager
from torch.nn import functional

pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])


def assert_rounds_like_eager(function, dtype, *shapes, order=1):
    """The inputs are coarse, so that sums in float32 are exact in any order."""

    def arguments():
        return [
            (torch.randint(1, 200, s) / 32 - 3.015625).to(dtype).requires_grad_() for s in shapes
        ]

    assert_like_eager(function, arguments, order=order, tolerance=0)


def test_rounded_quotients(dtype):
    def function(a, b):
        divisors = b, b[:1], 0.3
        return [
            torch.div(a * 77, by, rounding_mode=mode)
            for by in divisors
            for mode in ("trunc", "floor")
        ]

    assert_rounds_like_eager(function, dtype, [999], [999], order=0)


def test_addbmm(dtype):
    assert_rounds_like_eager(
        lambda x, a, b: torch.addbmm(x, a, b, beta=0.5, alpha=2), dtype, [6], [4, 5, 3], [4, 3, 6]
    )


def test_addr(dtype):
    assert_rounds_like_eager(
        lambda x, a, b: torch.addr(x, a, b, beta=0.6, alpha=0.2), dtype, [6], [9], [6], order=0
    )


def test_addmv(dtype):
    assert_rounds_like_eager(
        lambda x, a, b: torch.addmv(x, a, b, beta=0.6, alpha=0.2),
        dtype,
        [40],
        [40, 5],
        [5],
        order=0,
    )


def test_bilinear(dtype):
    assert_rounds_like_eager(functional.bilinear, dtype, [2, 4, 3], [2, 4, 4], [5, 3, 4], [5])


def test_logcumsumexp(dtype):
    assert_rounds_like_eager(lambda x: x.logcumsumexp(0), dtype, [9, 5])


@pytest.mark.parametrize(
    "function",
    [
        torch.xlogy,
        torch.special.xlog1py,
        torch.linalg.cross,
        torch.linalg.vecdot,
        functional.cosine_similarity,
        functional.pairwise_distance,
        lambda a, b: functional.hinge_embedding_loss(a, b, 0.3, reduction="none"),
        lambda a, b: functional.margin_ranking_loss(a, b, b, 0.3, reduction="none"),
        lambda a, b: functional.cosine_embedding_loss(a, b, b[:, 0].sign(), reduction="none"),
        lambda a, b: functional.triplet_margin_loss(a, b, b.flip(0), reduction="none"),
        lambda a, b: functional.kl_div(a, b.abs(), reduction="none"),
        lambda a, b: functional.poisson_nll_loss(a, b.abs(), full=True, reduction="none"),
    ],
)
def test_functions_of_two_batches_of_vectors(function, dtype):
    assert_rounds_like_eager(function, dtype, [20, 3], [20, 3], order=0)
