"""Interpolation picks PyTorch's pixels, whichever kernel the sizes and the layout choose."""

import itertools
import os

import pytest
import torch
from compare import compiled, leaf
from torch.nn import functional

LONG = os.environ.get("TAPER_LONG_TESTS") == "1"
# Centres fall on edges between pixels, and some scales keep or double the size.
SIZES = [41, 82, 141, 166] + (list(range(1, 200, 7)) if LONG else [])
SCALES = [1.25, 2.3] + ([0.7, 1.001, 1.1, 2.01, 3.3] if LONG else [])


def numbered(*sizes, dtype, channels_last=False):
    x = torch.arange(torch.Size(sizes).numel(), dtype=dtype).view(sizes)
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nearest_neighbours(dtype):
    def resized(images):
        results = []
        for x, mode in itertools.product(images, ["nearest", "nearest-exact"]):
            others = x.shape[2:-1]
            results += [functional.interpolate(x, (*others, n), mode=mode) for n in SIZES]
            results += [functional.interpolate(x, scale_factor=s, mode=mode) for s in SCALES]
        return results

    images = [
        numbered(1, 1, 2, dtype=dtype),
        numbered(1, 1, 3, 2, dtype=dtype),
        numbered(1, 4, 3, 2, dtype=dtype, channels_last=True),
    ]
    if LONG:
        images += [
            numbered(1, 1, 3, 70, dtype=dtype),
            numbered(1, 3, 2, 17, dtype=dtype, channels_last=True),
            numbered(1, 4, 2, 3, 4, dtype=dtype),
            numbered(1, 4, 2, 3, 4, dtype=dtype, channels_last=True),
        ]
    torch.testing.assert_close(compiled(resized)(images), resized(images), rtol=0, atol=0)


def test_nearest_neighbours_of_changing_sizes():
    def resized(x):
        return functional.interpolate(x, (3, x.shape[-1] * 41))

    images = [numbered(1, 1, 3, n, dtype=torch.float64) for n in (2, 3, 4, 5)]
    function = compiled(resized, dynamic=True)
    torch.testing.assert_close([*map(function, images)], [*map(resized, images)], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("mode", "antialias"),
    [("nearest", False), ("bilinear", False), ("bilinear", True), ("bicubic", True)],
)
def test_a_scale_that_keeps_a_size_copies(mode, antialias):
    def resized(x):
        return functional.interpolate(x, scale_factor=(1.25, 1.5), mode=mode, antialias=antialias)

    x = leaf(1, 1, 3, 4, dtype=torch.float64)
    torch.testing.assert_close(compiled(resized)(x), resized(x))
    # With antialiasing, PyTorch's gradient is not that of its own result here.
    assert torch.autograd.gradcheck(compiled(resized), x)
