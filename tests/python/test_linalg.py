"""Matrices large enough for LAPACK, with sizes that change, to the second derivative."""

import os

import pytest
import torch
from compare import assert_like_eager, leaf
from torch import linalg


def gram(x):
    return x @ x.mH + torch.eye(x.size(-2), dtype=x.dtype)


def systems(a, b):
    definite = gram(a)
    factor = linalg.cholesky(definite)
    factors, pivots = linalg.lu_factor(a)
    return (
        linalg.solve(a, b),
        linalg.inv(a),
        linalg.det(a),
        *linalg.slogdet(a),
        linalg.lu_solve(factors, pivots, b, adjoint=True),
        linalg.solve_triangular(factor.mH, b, upper=True),
        linalg.solve_triangular(factor, b.mH, upper=False, left=False),
        torch.cholesky_solve(b, factor),
    )


def rectangles(a, _):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return *linalg.lu(a), *linalg.qr(a), u.abs(), s, vh.abs(), linalg.pinv(a)


def functions(a, _):
    values, vectors = linalg.eigh(gram(a))
    return (
        values,
        vectors.abs(),
        linalg.matrix_exp(a),
        linalg.matrix_sqrth(gram(a)),
        *linalg.polar(a),
    )


def general_eigenpairs(a, _):
    """Neither the order nor the phases show."""
    values, vectors = linalg.eig(a)
    weights = vectors.abs().square()
    return (weights * values.exp().unsqueeze(-2)).sum(-1), linalg.eigvals(a).abs().sum(-1)


def operands(batch, rows, columns, dtype):
    return lambda: (leaf(batch, rows, columns, dtype=dtype), leaf(rows, 4, dtype=dtype))


@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (systems, [(2, 10, 10), (3, 5, 5)]),
        (rectangles, [(2, 13, 10), (3, 5, 12)]),
        (functions, [(2, 10, 10), (3, 5, 5)]),
    ],
)
def test_second_derivatives_agree_at_changing_sizes(function, sizes):
    builders = [operands(*size, torch.float64) for size in sizes]
    assert_like_eager(function, *builders, order=2, tolerance=1e-6, dynamic=True)


@pytest.mark.parametrize(
    ("function", "columns", "dtype"),
    [
        (systems, 3, torch.complex128),
        (rectangles, 4, torch.complex128),
        (functions, 3, torch.complex128),
        (general_eigenpairs, 3, torch.complex128),
        (general_eigenpairs, 3, torch.float64),
    ],
)
def test_complex_results_agree(function, columns, dtype):
    order = 2 if os.environ.get("TAPER_LONG_TESTS") == "1" else 1
    assert_like_eager(function, operands(2, 3, columns, dtype), order=order, tolerance=1e-8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_matrix_for_several_threads_agrees(dtype):
    def function(x):
        a = x / 20 + 2 * torch.eye(len(x), dtype=dtype)
        spectra = linalg.eigvalsh(a), linalg.svdvals(a)
        return linalg.inv(a), linalg.cholesky(a), *linalg.qr(a), *spectra, linalg.matrix_exp(a)

    tolerance = 1e-4 if dtype == torch.float32 else 1e-11
    assert_like_eager(function, lambda: (torch.randn(200, 200, dtype=dtype),), tolerance=tolerance)
