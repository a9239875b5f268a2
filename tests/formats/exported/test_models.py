"""Models that are exported here, run by `taper run`, and compared with PyTorch."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.export import Dim

from tests.formats.exported.support import expect_same, export, save, succeed, taper
from tests.models.catalog import MODELS

both_graphs = pytest.mark.parametrize("core_aten", [False, True], ids=["default", "core aten"])


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.pt2"


def refusal(path, **inputs):
    result = taper("run", path, "--inputs", save(path.with_suffix(".bad"), inputs))
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize("name", MODELS)
def test_a_small_model_of_each_family(path, name):
    model, inputs = MODELS[name].build(pretrained=False)
    expect_same(export(path, model, inputs), model, inputs)


def test_a_language_model_at_other_sizes(path):
    model, inputs = MODELS["gpt2"].build(pretrained=False)
    export(path, model, inputs, dict.fromkeys(inputs, (Dim("batch"), Dim("length", max=32))))
    expect_same(path, model, {name: x.repeat(2, 1)[:3, :7] for name, x in inputs.items()})


class Stateful(nn.Module):
    """Every kind of state, and writes to some of it."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 4)
        self.norm = nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 7)
        self.head.weight = self.embed.weight
        self.head.bias.requires_grad_(False)
        whole = torch.randn(4, 6)
        self.left, self.right = nn.Parameter(whole[:, :2].t()), nn.Parameter(whole[:, 2:])
        self.unused = nn.Parameter(torch.ones(0))
        self.register_buffer("calls", torch.tensor(3))
        self.register_buffer("keep", torch.tensor([True, False, True, True]), persistent=False)
        self.scale = torch.tensor(0.5)

    def forward(self, tokens):
        self.calls += 1
        x = self.norm(self.embed(tokens)).relu_() @ self.right * self.keep + self.left.sum(0)
        return self.head(x * self.scale).square() * torch.tensor([2.0]), self.calls * 1


@both_graphs
def test_tied_weights_buffers_and_constants(path, core_aten):
    model, inputs = Stateful(), {"tokens": torch.tensor([1, 5, 1, 2, 6])}
    export(path, model, inputs, core_aten=core_aten)
    expect_same(path, model, inputs)

    # Two steps that learn nothing still update the buffers.
    data, out = save(path.with_suffix(".data"), inputs), path.with_suffix(".trained")
    succeed("train", path, "--data", data, "--out", out, "--steps", 2, "--lr", 0)
    model(**inputs)
    torch.testing.assert_close(load_file(out), dict(model.state_dict()))


class Nested(nn.Module):
    def forward(self, batch, factor, mode, nothing, *, shift):
        total = (
            batch["parts"][0] * factor
            + batch["parts"][1].masked_fill(batch["mask"], -torch.inf).exp()
        )
        batch["count"].add_(1)
        return {"total": total + shift, "rest": (None, 7, total.shape[0], [batch["count"] * 2])}


@both_graphs
def test_nested_inputs_and_outputs(path, core_aten):
    x = torch.randn(3, dtype=torch.float64)
    batch = {"parts": [x, x * 2], "mask": x > 0, "count": torch.tensor(4)}
    inputs = {"batch": batch, "factor": 2.5, "mode": "fast", "nothing": None, "shift": x * 3}
    export(path, Nested(), inputs, core_aten=core_aten)
    expect_same(path, Nested(), inputs)
    printed = succeed("run", path)
    assert "output.1 (rest.0): None\n" in printed
    assert "output.4 (rest.3.0): int64[]\ntensor(10)" in printed


class Regions(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        with torch.no_grad():
            norm = self.linear.weight.norm()
        with torch.autocast("cpu", enabled=False):
            y = self.linear(x) / norm
        y = torch.cond(x.sum() > 0, lambda t: self.linear(t).sin(), lambda t: t.cos(), (y,))
        steps, _ = torch.while_loop(
            lambda n, t: t.abs().sum() < 100,
            lambda n, t: (n + 1, t * 2),
            (torch.tensor(0), y.detach()),
        )
        return y, steps


def test_subgraphs(path):
    model, x = Regions(), torch.rand(2, 3)
    export(path, model, {"x": x})
    for sign in (1, -1):
        expect_same(path, model, {"x": sign * x})


class FromData(nn.Module):
    def forward(self, x, count):
        kept = x[x > 0]
        n = count.item()
        torch._check(n >= 0)
        torch._check(n <= x.shape[0])
        return kept.sqrt().sum() / (kept.shape[0] + 1) + x.narrow(0, 0, n).sum(), x.nonzero()


@both_graphs
def test_sizes_that_depend_on_data(path, core_aten):
    traced = {"x": torch.randn(6), "count": torch.tensor(2)}
    export(path, FromData(), traced, {"x": {0: Dim("n")}, "count": None}, core_aten)
    for x in (torch.randn(9), -torch.ones(4)):
        expect_same(path, FromData(), {"x": x, "count": torch.tensor(3)})
    assert "assertion failed" in refusal(path, x=torch.ones(4), count=torch.tensor(5))


class Related(nn.Module):
    def forward(self, pairs, x, n):
        return (pairs[1:].reshape(-1, 2).sum(1) * x * x.shape[0] ** -0.5).repeat(n)


def test_related_sizes_are_checked(path):
    half = Dim("half", min=3, max=9)
    shapes = {"pairs": {0: 2 * half + 1}, "x": {0: half}, "n": Dim.DYNAMIC}
    export(path, Related(), {"pairs": torch.randn(9), "x": torch.randn(4), "n": 3}, shapes)
    assert "float32[12]" in succeed("run", path)
    two = torch.tensor(2)
    expect_same(path, Related(), {"pairs": torch.randn(13), "x": torch.randn(6), "n": two})
    assert '"x" has the sizes [5]' in refusal(path, pairs=torch.ones(13), x=torch.ones(5), n=two)
    assert '"pairs" has the sizes [12]' in refusal(
        path, pairs=torch.ones(12), x=torch.ones(5), n=two
    )
    assert "exported assuming" in refusal(path, pairs=torch.ones(21), x=torch.ones(10), n=two)


class Even(nn.Module):
    def forward(self, batch):
        return batch["x"] + 1 if batch["x"].shape[0] % 2 == 0 else batch["x"] - 1


def test_a_branch_that_the_export_took_on_a_size_is_checked(path):
    export(path, Even(), {"batch": {"x": torch.ones(4)}}, {"batch": {"x": {0: Dim.AUTO}}})
    expect_same(path, Even(), {"batch": {"x": torch.ones(6)}})
    assert "batch.x.size(0) is 5" in refusal(path, **{"batch.x": torch.ones(5)})


class Sparse(nn.Module):
    def forward(self, x):
        packed = x.to_sparse()
        return packed.to_dense()


def test_one_error_lists_all_unsupported_operators(path):
    error = refusal(export(path, Sparse(), {"x": torch.ones(4)}))
    line = Sparse.forward.__code__.co_firstlineno
    assert "2 unsupported operators" in error
    assert f"aten.to_sparse.default at test_models.py:{line + 1} `packed = x.to_sparse" in error
    assert f"aten.to_dense.default at test_models.py:{line + 2}" in error
