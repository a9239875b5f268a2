"""The 8-bit floats and the wide unsigned integers convert as in PyTorch, bit for bit."""

import pytest
import torch
from compare import assert_like_eager, compiled, leaf

FLOAT8 = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]


@pytest.mark.parametrize("name", FLOAT8)
def test_every_code_and_every_tie_of_a_float8(name):
    dtype = getattr(torch, f"float8_{name}")
    codes = torch.arange(256).to(torch.uint8).view(dtype)
    # Every bfloat16, which includes each tie, and its two neighbours in float32.
    coarse = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int32) << 16
    x = torch.cat([coarse - 1, coarse, coarse + 1]).view(torch.float32)

    def function(codes, x):
        return codes.float(), codes.T.flatten().double(), x.to(dtype), codes[3:9].clone()

    actual, expected = compiled(function)(codes.view(16, 16), x), function(codes.view(16, 16), x)
    assert [y.dtype for y in actual] == [y.dtype for y in expected]
    torch.testing.assert_close(actual[:2], expected[:2], rtol=0, atol=0, equal_nan=True)
    for ours, theirs in zip(actual[2:], expected[2:], strict=True):
        assert torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8))


def test_a_gradient_passes_through_a_float8():
    assert_like_eager(lambda x: x.to(torch.float8_e5m2).t().float() * 3, lambda: (leaf(4, 5),))


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
def test_unsigned_integers_convert_over_their_whole_range(dtype):
    top = torch.iinfo(dtype).max
    u = torch.tensor([0, 1, top // 2, top // 2 + 1, top // 2 + 130, top - 1, top], dtype=dtype)
    x = torch.tensor([0, 2.7, top * 0.3, top * 0.8], dtype=torch.float64)

    def function(u, x):
        others = [torch.bool, torch.int8, torch.int64, torch.uint16, torch.float32, torch.float64]
        made = [x.to(dtype), torch.arange(-2, 2).to(dtype), torch.full((2,), 7, dtype=dtype)]
        return [u.to(other) for other in others] + made + [torch.cat([u[1:], u])]

    for ours, theirs in zip(compiled(function)(u, x), function(u, x), strict=True):
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())
