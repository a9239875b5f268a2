"""Complex numbers, conjugate views and Fourier transforms under torch.compile."""

import pytest
import torch
from compare import assert_like_eager, compiled, leaf

C64, C128 = torch.complex64, torch.complex128


def complex_leaf(*sizes):
    return leaf(*sizes, dtype=C128)


def test_arithmetic_has_derivatives_of_any_order():
    def function(z, w, x):
        mixed = (z * w.conj() + 2j * x) / (w + 3) - torch.polar(x.abs(), x)
        return mixed.abs(), (z @ w.mH).sum(0), torch.exp(1j * z).angle(), z.sgn() ** 1.5

    build = lambda: (complex_leaf(3, 4), complex_leaf(3, 4), leaf(4, dtype=torch.float64))  # noqa: E731
    assert_like_eager(function, build, order=3, tolerance=1e-9)


FUNCTIONS = "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"


@pytest.mark.parametrize("dtype", [C64, C128])
def test_elementary_functions_take_the_same_side_of_each_cut(dtype):
    sizes = torch.tensor([0.0, 1e-12, 0.3, 0.99, 2.5, 30.0], dtype=dtype.to_real())
    parts = torch.cat([sizes, -sizes])
    z = torch.complex(parts[:, None], parts).flatten()[1:]
    z = z[z != 0]

    def function(z):
        return {name: getattr(torch, name)(z) for name in FUNCTIONS.split()}

    # PyTorch's own vectorized float32 formulas are less accurate than the reference.
    expected = {name: y.to(dtype) for name, y in function(z.to(C128)).items()}
    tolerance = 50 * torch.finfo(dtype).eps
    torch.testing.assert_close(compiled(function)(z), expected, rtol=tolerance, atol=tolerance)


def test_division_does_not_overflow_in_between():
    z = torch.tensor([1e30 + 1e30j, 1e-30 - 2e-30j, 3 + 0j, 1j], dtype=C64)
    expected = (z.flip(0).to(C128) / z.to(C128)).to(C64), z.abs()
    actual = compiled(lambda z: (z.flip(0) / z, z.abs()))(z)
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0)


def test_writes_go_through_parts_and_conjugate_views():
    def function(z, x):
        y = z * 2
        y.real.mul_(x)
        y.conj()[0] = z[1] + 1j
        y.imag[:, 1:] += x[1:]
        torch.view_as_real(y)[2, :, 0] = x
        y.mH.mul_(1 + 2j)
        return y, y.conj()

    build = lambda: (complex_leaf(3, 4), leaf(4, dtype=torch.float64))  # noqa: E731
    assert_like_eager(function, build, order=2, tolerance=1e-9)


def test_views_of_inputs_stay_views():
    def function(z, x):
        return z.conj(), z.real, z.imag[1:], torch.view_as_complex(x), z.mH

    def afterwards(*views):
        assert [view.is_conj() for view in views] == [True, False, False, False, True]

    build = lambda: (complex_leaf(3, 4), leaf(3, 2))  # noqa: E731
    assert_like_eager(function, build, afterwards=afterwards)


def test_an_input_may_be_a_conjugate_view():
    def function(z, w):
        w.add_(z.detach() * 1j)
        return z * w, z.conj()

    def build(conjugate):
        turn = torch.conj if conjugate else torch.clone
        return lambda: (turn(complex_leaf(5)), turn(torch.randn(5, dtype=C128)))

    assert_like_eager(function, build(True), build(False), tolerance=1e-9)


def test_inputs_may_be_a_complex_tensor_and_its_parts():
    def function(z, parts):
        parts.mul_(3)
        return z * z

    def build():
        z = torch.randn(4, dtype=C64)
        return z, z.imag

    assert_like_eager(function, build)


def test_branches_take_and_give_complex_tensors():
    def function(z):
        return torch.cond(z.real.sum() > 0, lambda z: z * 1j, lambda z: z.exp(), (z * z,))

    assert_like_eager(function, lambda: (complex_leaf(4),), lambda: (complex_leaf(4),))


def test_numbers_follow_the_default_dtype():
    def function(k, x):
        return k * 1j, torch.fft.fft(k), x * (2 + 1j), torch.full((2,), 1j)

    torch.set_default_dtype(torch.float64)
    try:
        assert_like_eager(function, lambda: (torch.arange(4), leaf(3)))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_a_spectral_layer_has_derivatives_of_any_order(norm):
    def function(x, weight):
        spectrum = torch.fft.rfft2(x, norm=norm)
        filtered = torch.zeros(x.shape[0], 3, *spectrum.shape[2:], dtype=C128)
        filtered[:, :, :2, :2] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, :2, :2], weight)
        return torch.fft.irfft2(filtered, s=x.shape[-2:], norm=norm).tanh()

    build = lambda: (leaf(2, 2, 5, 6, dtype=torch.float64), complex_leaf(2, 3, 2, 2))  # noqa: E731
    assert_like_eager(function, build, order=2, tolerance=1e-9)


def test_one_graph_transforms_any_length():
    def function(x):
        n = x.shape[-1]
        half = torch.fft.rfft(x) * torch.fft.rfftfreq(n, dtype=x.dtype)
        return torch.fft.irfft(half, n), torch.fft.fftshift(torch.fft.ifft(x, 2 * n + 1))

    builders = [lambda n=n: (leaf(3, n, dtype=torch.float64),) for n in (8, 9, 37, 100)]
    assert_like_eager(function, *builders, dynamic=True, tolerance=1e-9)


@pytest.mark.parametrize("sizes", [(1 << 18,), (131, 257), (40, 36, 50)])
def test_large_transforms_do_not_depend_on_the_threads(sizes):
    def function(x):
        return torch.fft.fftn(x), torch.fft.irfftn(torch.fft.rfftn(x), s=x.shape)

    x, threads = torch.randn(sizes, dtype=torch.float64), torch.get_num_threads()
    results = []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            results.append(compiled(function, dynamic=False)(x))
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(results[0], results[1], rtol=0, atol=0)
    torch.testing.assert_close(results[0], function(x), rtol=0, atol=1e-10)


def test_the_short_time_transform_and_its_inverse():
    def function(x, window):
        spectrum = torch.stft(x, 16, 3, 11, window, return_complex=True)
        aligned = torch.stft(
            x, 16, 4, 11, window, center=False, return_complex=True, align_to_window=True
        )
        return aligned, torch.istft(spectrum.square(), 16, 3, 11, window, length=37)

    def build():
        return leaf(2, 40, dtype=torch.float64), torch.rand(11).double().add(1).requires_grad_()

    assert_like_eager(function, build, order=2, tolerance=1e-9)


def test_windows_that_leave_samples_out_are_refused():
    def function(spectrum, window):
        return torch.ops.aten.istft(spectrum, 8, 8, 8, window)

    with pytest.raises(Exception, match="leave a sample out"):
        compiled(function)(torch.ones(5, 4, dtype=C64), torch.hann_window(8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_batches_of_transforms_in_every_layout(dtype):
    """Lines share vectors, whole or with a rest, and a large batch is cut into slabs."""

    def function(x):
        z, fft = torch.complex(x, x.flip(0)), torch.fft
        lines = [f(y, dim=d) for d in (0, 1, 2) for f, y in ((fft.ifft, z), (fft.ihfft, x))]
        lines += [f(z, n, d) for d in (0, 2) for f, n in ((fft.irfft, 13), (fft.hfft, 2))]
        planes = [fft.rfft2(x), fft.irfft2(z), fft.fft2(z[:, ::2]), fft.hfftn(z), fft.rfftn(x)]
        return [*lines, *planes, fft.rfft(x, 1), fft.fft(z[:1, :1].expand(9, 2, -1))]

    run, tolerance = compiled(function, dynamic=True), 20 * torch.finfo(dtype).eps
    for sizes in ((9, 4, 3), (19, 33, 64)):
        x = torch.randn(sizes, dtype=dtype)
        for ours, theirs in zip(run(x), function(x), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * theirs.abs().max())
