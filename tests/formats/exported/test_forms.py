"""In-place and `out=` forms load under ATen's overload names, parameter names and defaults."""

import torch
from safetensors.torch import load_file
from torch import nn

from tests.formats.exported.support import export, succeed


class Forms(nn.Module):
    def __init__(self):
        super().__init__()
        kinds = [nn.Dropout, nn.Dropout1d, nn.AlphaDropout, nn.FeatureAlphaDropout]
        self.dropouts = nn.Sequential(*(kind(inplace=True) for kind in kinds))

    def forward(self, x):
        def out(dtype=torch.float32, sizes=x.shape):
            return torch.empty(sizes, dtype=dtype)

        quotient = x * 9
        quotient //= 2
        return [
            self.dropouts(x + 1),
            quotient,
            x.clone().bernoulli_(0.5) * 0,
            out().copy_(x, non_blocking=True),
            torch.ops.aten.add.Scalar(x, 2, 3),
            torch.max(x, -x, out=out()),
            torch.eq(quotient, 0, out=out(torch.bool)),
            torch.div(x, 0.3, rounding_mode="floor", out=out()),
            torch.linspace(0, 0.1, 3, out=out(torch.float64, [3])),
            *torch.sort(x, out=(out(), out(torch.int64))),
            *torch.min(x, 0, out=(out(sizes=[4]), out(torch.int64, [4]))),
        ]


def test_forms_give_pytorchs_results(tmp_path):
    torch.manual_seed(0)
    model, x, out = Forms().eval(), torch.randn(3, 4), tmp_path / "out"
    succeed("run", export(tmp_path / "model.pt2", model, {"x": x}), "--out", out)
    torch.testing.assert_close(load_file(out), {f"output.{i}": y for i, y in enumerate(model(x))})
