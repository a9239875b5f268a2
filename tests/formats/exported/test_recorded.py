"""What a file records beside its operators: guards, dtypes, layouts, ties and sample inputs."""

import collections
import dataclasses
import math
import zipfile

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch._higher_order_ops import scan
from torch.utils import _pytree as pytree

from tests.formats.exported.support import expect_same, export, save, succeed, taper

AUTO = torch.export.Dim.AUTO


def module(forward, **state):
    model = type("Model", (nn.Module,), {"forward": forward})()
    for name, value in state.items():
        setattr(model, name, value)
    return model


def expect_outputs(path, expected, *flags, **tolerances):
    out = path.with_suffix(".results")
    succeed("run", path, "--out", out, *flags)
    wanted = {f"output.{i}": y.detach() for i, y in enumerate(pytree.tree_leaves(expected))}
    torch.testing.assert_close(load_file(out), wanted, **tolerances)


def refusal(path, inputs):
    result = taper("run", path, "--inputs", save(path.with_suffix(".inputs"), inputs))
    assert result.returncode == 1
    return result.stderr


# Each holds for 4 and 6, and fails for its number.
CONDITIONS = [
    (lambda n: abs(n - 5) < 2, 7),
    (lambda n: n & 1 == 0, 5),
    (lambda n: (n | 2) ^ 1 == 7, 8),
    (lambda n: 2**n < 100, 7),
    (lambda n: torch.sym_max(n, 9) < 10, 10),
    (lambda n: torch.sym_ite(n > 5, n, 2 * n) < 9, 5),
    (lambda n: n / 4 < 1.6, 7),
    (lambda n: n**-0.5 > 0.4, 7),
    (lambda n: math.ceil(n / 3) == 2, 7),
]


def test_guards_of_each_function(tmp_path):
    def forward(self, xs):
        return [
            x + 1 if holds(x.shape[0]) else x for x, (holds, _) in zip(xs, CONDITIONS, strict=True)
        ]

    shapes = {"xs": [{0: AUTO} for _ in CONDITIONS]}
    examples = {"xs": [torch.ones(4) for _ in CONDITIONS]}
    path = export(tmp_path / "model.pt2", module(forward), examples, shapes)
    good = {f"xs.{i}": torch.ones(6) for i in range(len(CONDITIONS))}
    given = save(tmp_path / "good", good)
    expect_outputs(path, [x + 1 for x in good.values()], "--inputs", given)
    for name, (_, bad) in zip(good, CONDITIONS, strict=True):
        assert f"{name}.size(0) is {bad}" in refusal(path, good | {name: torch.ones(bad)})


Ends = collections.namedtuple("Ends", ["near", "far"])
pytree._register_namedtuple(Ends, serialized_type_name="tests.Ends")


@dataclasses.dataclass
class Batch:
    unused: None
    rows: torch.Tensor


torch.export.register_dataclass(Batch, serialized_type_name="tests.Batch")


@pytest.mark.parametrize("strict", [False, True])
def test_guards_and_samples_of_each_kind_of_argument(tmp_path, strict):
    def forward(self, fixed, ends, *rest, batch, **more):
        tensors = ends.far, rest[1], batch.rows, more["table"]["it's"]
        return [x + fixed if x.shape[0] % 2 == 0 else x for x in tensors]

    names = ["ends.near", "ends.far", "rest_0", "rest_1", "table.it's", "batch.rows"]
    inputs = {name: torch.rand(4) for name in names}
    near, far, first, second, entry, rows = inputs.values()
    shapes = torch.export.ShapesCollection()
    for x in inputs.values():
        shapes[x] = {0: AUTO}
    table = {"it's": entry} if strict else collections.defaultdict(list, {"it's": entry})
    args, kwargs = (3, Ends(near, far), first, second), {"table": table, "batch": Batch(None, rows)}
    model, path = module(forward), tmp_path / "model.pt2"
    program = torch.export.export(model, args, kwargs, dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, path)
    expect_outputs(path, model(*args, **kwargs))
    for name in "ends.far", "rest_1", "batch.rows", "table.it's":
        assert f"{name}.size(0) is 5" in refusal(path, inputs | {name: torch.ones(5)})


@pytest.mark.parametrize("strict", [False, True])
def test_a_branch_on_the_gaps_of_the_example(tmp_path, strict):
    model = module(lambda self, n, x: x + n if x.is_contiguous() else x - n)
    path, shapes = tmp_path / "model.pt2", (None, {0: AUTO, 1: AUTO})
    x, other = torch.rand(5, 9)[:, :4], torch.rand(3, 7)[:, 1:]
    program = torch.export.export(model, (1, x), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, path)
    expect_outputs(path, model(1, x))
    torch.save({"x": other}, tmp_path / "other.pt")
    expect_outputs(path, model(1, other), "--inputs", tmp_path / "other.pt")
    assert "Lay them out like the example" in refusal(path, {"x": x})


def test_the_gaps_of_a_slice_with_more_dimensions_than_its_base(tmp_path):
    model = module(lambda self, x: x + 1 if x.is_contiguous() else x - 1)
    x, path = torch.rand(5, 9)[None, :, :4], tmp_path / "model.pt2"
    program = torch.export.export(model, (x,), dynamic_shapes=({1: AUTO, 2: AUTO},))
    torch.export.save(program, path)
    expect_outputs(path, model(x))
    assert "x.stride(1) > (x.stride(2) * x.size(2))" in refusal(path, {"x": x})


def test_an_integer_argument_keeps_its_range(tmp_path):
    model, x = module(lambda self, x, n: x * n if n >= 0 else x), torch.ones(2)
    path = export(tmp_path / "model.pt2", model, {"x": x, "n": 4}, {"x": None, "n": AUTO})
    assert ">= 0" in refusal(path, {"x": x, "n": torch.tensor(-1)})


def by_default(x, counts):
    """Results whose dtype, or that of a step on the way, is the default one."""
    yield from (x * torch.linspace(0, 1, 3), x + torch.arange(3) / 3, torch.eye(3) @ x)
    yield from (
        torch.zeros(2),
        torch.full((2,), 0.1),
        torch.arange(0.5, 2),
        torch.logspace(0, 1, 3),
    )
    yield from (counts * 0.1, counts + 0.1, 1 / counts, counts**0.5, counts.sqrt(), counts.log())
    yield from (counts.clamp(min=2.1), torch.where(x > 0, 0.1, 0.2), counts.where(x > 0, 0.1))
    yield from (counts > 16777216.5, counts == 1e9, counts >= 257.5, torch.isin(counts, 1e9))
    yield from (counts.clone().eq_(1e9), torch.bucketize(16777216.5, counts), counts.logsumexp(0))
    yield from (counts.float(), counts.float_power(1), counts.masked_fill(x > 0, 1001.0))


@pytest.mark.parametrize(
    ("dtype", "core_aten"), [(torch.float64, False), (torch.float64, True), (torch.bfloat16, False)]
)
def test_the_default_dtype(tmp_path, dtype, core_aten):
    model = module(lambda self, x, counts: list(by_default(x, counts)))
    torch.set_default_dtype(dtype)
    try:
        x, counts = torch.tensor([0.3, -1.0, 2.0]), torch.tensor([257, 2**24 + 1, 10**9 + 1])
        path = export(tmp_path / "m.pt2", model, {"x": x, "counts": counts}, core_aten=core_aten)
        expected = model(x, counts)
    finally:
        torch.set_default_dtype(torch.float32)
    exact = {"rtol": 1e-14, "atol": 0} if dtype == torch.float64 else {}
    expect_outputs(path, expected, **exact)


def test_autocast_around_the_export(tmp_path):
    model, x = module(lambda self, x: (x @ x, (x @ x).float())), torch.randn(4, 4)
    with torch.autocast("cpu"):
        path, expected = export(tmp_path / "model.pt2", model, {"x": x}), model(x)
    expect_outputs(path, expected)


def test_a_wide_mask_is_no_sign_of_autocast(tmp_path):
    def forward(self, x):
        narrow = x.bfloat16()[None, None]
        return nn.functional.scaled_dot_product_attention(narrow, narrow, narrow, x), x @ x

    model, x = module(forward), torch.eye(4)
    expect_outputs(export(tmp_path / "model.pt2", model, {"x": x}), model(x))


def test_the_regions_of_a_model_from_a_gpu(tmp_path):
    def forward(self, x):
        with torch.autocast("cpu"):
            return x @ x

    model, x = module(forward), torch.randn(4, 4)
    path, moved = export(tmp_path / "cpu.pt2", model, {"x": x}), tmp_path / "gpu.pt2"
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(moved, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            is_graph = name.endswith("model.json")
            target.writestr(name, content.replace(b'"cpu"', b'"cuda"') if is_graph else content)
    expect_outputs(moved, model(x))


@pytest.mark.filterwarnings("ignore:.*(CUDA|MPS|mps)")
def test_other_devices_huge_integers_and_a_scan_without_rows(tmp_path):
    def forward(self, x):
        with torch.autocast("cpu"), torch.autocast("cuda", enabled=False):
            narrow = x @ x
        with torch.autocast("mps", torch.float16):
            wide = x @ x
        total, _ = scan(lambda carry, row: (carry + row, None), torch.zeros(4), x)
        return narrow, wide, total, x * (2**64 - 1)

    model, x = module(forward), torch.randn(4, 4)
    expect_outputs(export(tmp_path / "model.pt2", model, {"x": x}), model(x))


def test_a_huge_integer_is_refused_among_integers(tmp_path):
    path = export(tmp_path / "m.pt2", module(lambda self, n: n * 2**63), {"n": torch.arange(2)})
    assert "an integer of 2^63 or more" in taper("run", path).stderr


def test_tied_and_twin_parameters_and_a_cache(tmp_path):
    def forward(self, x):
        self.layers[0].index_copy_(0, torch.arange(3), x * self.first)
        return self.layers[0].sum() + self.twin.square().sum() + self.second.sin().sum()

    def model():
        values, cache = torch.tensor([1.0, 2.0, 3.0]), nn.Buffer(torch.zeros(4), persistent=False)
        tied, twin = nn.Parameter(values), nn.Parameter(values)
        return module(forward, first=tied, second=tied, twin=twin, cache=cache, layers=[cache])

    inputs = {"x": torch.randn(3)}
    expect_same(export(tmp_path / "model.pt2", model(), inputs), model(), inputs)


def test_layouts_that_differ_from_the_examples(tmp_path):
    def forward(self, image, a):
        pixels = image.permute(0, 2, 3, 1).contiguous().view(2, -1)
        product = torch.einsum("ij,kj->ki", a, a + 1)
        product.contiguous().view(-1)[1::2].mul_(3)
        flat = (image * 2).as_strided([96], [1])
        return (pixels * flat.view(2, -1)).sum() + product.sum(), product, pixels

    image = torch.randn(2, 3, 4, 4).to(memory_format=torch.channels_last)
    model, inputs = module(forward), {"image": image, "a": torch.randn(3, 4)}
    expect_same(export(tmp_path / "model.pt2", model, inputs), model, inputs)


def test_a_write_after_a_reshape_reaches_what_it_does_in_pytorch(tmp_path):
    def forward(self, a):
        viewed, copied, in_region = (torch.einsum("ij,kj->ki", a, a + n) for n in range(3))
        viewed.reshape(-1)[1::2].mul_(3)
        copied.t()[:2].flatten().zero_()
        with torch.no_grad():
            in_region.contiguous().add_(1)
        return viewed + copied + in_region

    model, inputs = module(forward), {"a": torch.randn(3, 4)}
    expect_same(export(tmp_path / "model.pt2", model, inputs), model, inputs)


def test_a_cache_among_the_sample_inputs(tmp_path):
    from transformers import DynamicCache
    from transformers.integrations.executorch import register_dynamic_cache_export_support

    register_dynamic_cache_export_support()
    cache = DynamicCache()
    for layer in range(2):
        cache.update(torch.randn(1, 1, 2, 2), torch.randn(1, 1, 2, 2), layer)
    model = module(lambda self, past: past.layers[1].keys - 2 * past.layers[0].values)
    expect_outputs(export(tmp_path / "model.pt2", model, {"past": cache}), model(cache))
