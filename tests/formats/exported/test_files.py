"""Checkpoints and data as PyTorch and NumPy write them."""

import argparse
import collections
import copy
import dataclasses
import datetime
import enum
import functools
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import load_file, save_model
from torch import nn

from tests.formats.exported.support import export, succeed, taper

X = torch.linspace(-1, 1, 6).view(2, 3)
Pair = collections.namedtuple("Pair", ["first", "second"])


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
        self.head = nn.Linear(3, 3)
        self.head.weight = self.body[0].weight
        self.register_buffer("gain", torch.tensor(2.0), persistent=False)
        self.eval()

    def forward(self, x):
        return self.gain * self.head(self.body(x))


class Copies(nn.Module):
    def forward(self, arrays):
        return [array.clone() for array in arrays]


@dataclasses.dataclass
class Record:
    content: object


@dataclasses.dataclass(slots=True, frozen=True)
class Frozen:
    content: object


class Stage(enum.Enum):
    FIT = 1


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return export(tmp_path_factory.mktemp("m") / "tied.pt2", Tied(), {"x": X})


@pytest.fixture(scope="module")
def model():
    return Tied()


@pytest.fixture(scope="module")
def optimizer():
    trained = Tied()
    optimizer = torch.optim.AdamW(trained.parameters())
    trained(X).sum().backward()
    optimizer.step()
    return optimizer


@pytest.fixture
def file(tmp_path):
    return tmp_path / "saved"


def outputs(path, *flags):
    out = path.with_suffix(".out")
    succeed("run", path, *flags, "--out", out)
    results = load_file(out)
    return [results[f"output.{i}"] for i in range(len(results))]


def expect_weights(path, file, model, *flags):
    torch.testing.assert_close(outputs(path, "--weights", file, *flags), [model(X)])


def refusal(*arguments):
    result = taper("run", *arguments)
    assert result.returncode == 1
    return result.stderr


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def test_weights_are_found_in_the_usual_layouts(path, file, model, optimizer):
    state = model.state_dict()
    compiled_body = {name.replace("body.", "body._orig_mod."): t for name, t in state.items()}
    lightning = prefixed("model.", state) | {"criterion.weight": torch.ones(3)}
    averaged = torch.optim.swa_utils.AveragedModel(model)
    for saved in (
        {"model": state, "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()},
        {**state, "optimizer": optimizer.state_dict(), "scale": Record(torch.ones(1))},
        {"state_dict": lightning, "optimizer_states": [optimizer.state_dict()]},
        {"net": prefixed("_orig_mod.module.", state)},
        prefixed("module.", compiled_body),
        averaged.state_dict(),
        (state, optimizer),
        Record(state),
        Pair(3, state),
        {"model": nn.DataParallel(model), "epoch": 3},
        model,
        {name: tensor for name, tensor in state.items() if "tracked" not in name},
    ):
        torch.save(saved, file)
        expect_weights(path, file, model)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
@pytest.mark.filterwarnings("ignore")
def test_other_objects_are_skipped(path, file, model, optimizer, protocol, zipped):
    settings = argparse.Namespace(lr=0.1, mean=torch.ones(2))
    settings.owner = Record(settings)
    circle = ([],)
    circle[0].append(circle)
    others = {
        "settings": settings,
        "numpy": [np.float64(0.3), np.arange(4.0), np.random.default_rng(0), np.dtype("int8")],
        "torch": [torch.float32, torch.device("cpu"), torch.__version__, X.shape, nn.ReLU()],
        "schedule": torch.optim.lr_scheduler.MultiStepLR(copy.deepcopy(optimizer), [3]),
        "counts": collections.Counter("aab"),
        "groups": collections.defaultdict(functools.partial(list, [1]), {(1, 2): [X], None: X}),
        "containers": [{1}, frozenset({2}), collections.deque([X], 5), range(3), circle],
        "classes": [Pair(X, 1), Record(X), Frozen(X), Stage.FIT, Path("a"), datetime.date.min],
        "values": [b"\xff", bytearray(b"a"), 1j, -(2**40), 2**5000, "é", len],
        "unreadable": [X.chalf(), X.to_sparse(), X.to("meta")],
        "trap": Trap(file.with_name("sprung")),
    }
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    torch.save(model.state_dict(keep_vars=True) | others, file, **options)
    expect_weights(path, file, model)
    assert not file.with_name("sprung").exists()


def test_two_sets_of_weights_need_a_choice(path, file, model):
    average = torch.optim.swa_utils.AveragedModel(Tied())
    torch.save({"model": model.state_dict(), "ema": average.state_dict()}, file)
    message = refusal(path, "--weights", file)
    assert '"ema.module", "model"' in message
    assert "--weights-prefix" in message
    expect_weights(path, file, model, "--weights-prefix", "model")
    expect_weights(path, file, average, "--weights-prefix", "ema")


def test_tied_weights_may_be_named_once(path, file, model, tmp_path):
    save_model(model, file)
    assert len(load_file(file)) == len(model.state_dict()) - 1
    expect_weights(path, file, model)
    save_torch_state_dict(model.state_dict(), tmp_path, max_shard_size=48, safe_serialization=False)
    expect_weights(path, tmp_path / "pytorch_model.bin.index.json", model)


def test_weights_that_do_not_fit_are_refused(path, file, model):
    state = model.state_dict()
    larger = copy.deepcopy(model)
    larger.body.append(nn.Linear(3, 3))
    for saved, options, reason in (
        ({"net": larger.state_dict()}, {}, '"net.body.2.bias" is unexpected'),
        (larger, {}, '"body.2.bias" is unexpected'),
        (state | {"head.bias": torch.ones(3) * 1j}, {}, '"head.bias" is complex'),
        (state | {"head.bias": torch.ones(3).view(torch.complex32)}, {}, "is complex32"),
        (state | {"head.bias": torch.ones(3)._neg_view()}, {}, "is a negated view"),
        (state, {"pickle_protocol": 0}, "protocol 0"),
    ):
        torch.save(saved, file, **options)
        assert reason in refusal(path, "--weights", file)
    torch.save(state, file, _use_new_zipfile_serialization=False)
    file.write_bytes(file.read_bytes()[:-1])
    assert "truncated" in refusal(path, "--weights", file)
    file.write_bytes(pickle.dumps(state))
    assert "bare pickle" in refusal(path, "--weights", file)


def test_arrays_of_each_dtype_and_order_are_read(tmp_path):
    numbers = np.arange(24).reshape(2, 3, 4) * 5
    codes = ["?", "u1", "i1", "i2", "i4", "i8", "u2", "u4", "u8", "f2", "f4", "f8"]
    arrays = [numbers.astype(order + code) for code in codes for order in "<>"]
    arrays += [np.asfortranarray(numbers.astype(code)) for code in (">f4", "u2")]
    arrays += [np.array(2.5), np.zeros((3, 0), order="F"), np.array([2**32 - 1], "u4")]

    def tensor_of(array):
        is_wide = array.dtype.kind == "u" and array.itemsize > 1
        dtype = np.int64 if is_wide else array.dtype.newbyteorder("=")
        return torch.from_numpy(array.astype(dtype, order="C"))

    expected = [tensor_of(array) for array in arrays]
    path = export(tmp_path / "m.pt2", Copies(), {"arrays": [torch.zeros_like(t) for t in expected]})
    file = tmp_path / "arrays.npz"
    np.savez(file, title="skipped", **{f"arrays.{i}": array for i, array in enumerate(arrays)})
    torch.testing.assert_close(outputs(path, "--inputs", file), expected, rtol=0, atol=0)
    np.savez_compressed(file, *arrays)
    torch.testing.assert_close(outputs(path, "--inputs", file), expected, rtol=0, atol=0)
    np.savez(file, *arrays[:2])
    assert "have no names and number 2" in refusal(path, "--inputs", file)


class MeanSquare(torch.nn.Linear):
    def __init__(self):
        super().__init__(3, 1)

    def forward(self, x):
        return super().forward(x).square().mean()


def test_a_lone_array_is_the_only_input(path, file, model, tmp_path):
    weights = tmp_path / "weights.npz"
    np.savez(weights, **model.state_dict())
    for version in ((1, 0), (2, 0), (3, 0)):
        with file.open("wb") as stream:
            np.lib.format.write_array(stream, -X.numpy(), version)
        found = outputs(path, "--inputs", file, "--weights", weights)
        torch.testing.assert_close(found, [model(-X)])
    trainable = export(tmp_path / "loss.pt2", MeanSquare(), {"x": X})
    assert "step 1/1" in succeed("train", trainable, "--data", file, "--out", tmp_path / "out")


def test_arrays_that_no_tensor_can_hold_are_refused(path, tmp_path):
    for array, reason in (
        (np.array([[1], [1, 2]], dtype=object), "it holds Python objects"),
        (np.zeros(2, dtype=[("a", "f4")]), "it is a structured array"),
        (np.zeros(2, dtype=np.clongdouble), 'it has the unsupported dtype "c32"'),
        (np.array([2**63], dtype="u8"), "it holds an integer of 2^63"),
    ):
        np.savez(tmp_path / "a.npz", x=array)
        assert f'"x": {reason}' in refusal(path, "--inputs", tmp_path / "a.npz")
    np.save(tmp_path / "a.npy", np.array(["text"]))
    assert "holds text" in refusal(path, "--inputs", tmp_path / "a.npy")
