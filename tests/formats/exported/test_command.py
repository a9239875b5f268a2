"""The `taper` command as its users meet it, with good files and bad ones."""

import collections
import io
import json
import os
import pty
import re
import resource
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import load_file
from torch import nn

from tests.formats.exported.support import expect_same, export, save, succeed, taper


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.line = nn.Linear(3, 1)
        self.register_buffer("gain", torch.tensor(2.0), persistent=False)

    def forward(self, x, y):
        return (self.gain * self.line(x).squeeze(1) - y).square().mean()


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Regression()


@pytest.fixture(scope="module")
def data():
    x = torch.randn(16, 3, generator=torch.Generator().manual_seed(1))
    return {"x": x, "y": x @ torch.tensor([1.0, -2.0, 3.0])}


@pytest.fixture(scope="module")
def path(tmp_path_factory, model, data):
    rows = {0: torch.export.Dim("rows")}
    first = {name: tensor[:4] for name, tensor in data.items()}
    return export(
        tmp_path_factory.mktemp("m") / "a módel.pt2", model, first, {"x": rows, "y": rows}
    )


@pytest.fixture
def training(path, data, tmp_path):
    """The arguments that train the model into the file `out`."""
    return ["train", path, "--data", save(tmp_path / "data", data), "--out", tmp_path / "out"]


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


def write_zip(path, entries, root=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            with archive.open(root + name, "w", force_zip64=True) as entry:
                entry.write(content)
    return path


def pickled(value, **options):
    torch.save(value, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def failure(*arguments):
    result = taper(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr) < 500
    return result.stderr


def test_help_version_and_bad_usage(path):
    assert re.fullmatch(r"taper \d+\.\d+\.\d+\n", succeed("--version"))
    assert {"run", "bench", "train", "explain", "export"} <= set(succeed("--help").split())
    assert "--lr" in succeed("train", "--help")
    train = ["train", path, "--data", "d", "--out", "o"]
    for arguments in (
        [],
        ["walk"],
        ["run"],
        ["run", path, "--grads", "--wrt", "x"],
        ["bench", path, "--threads", 0],
        ["bench", path, "--seconds", "nan"],
        train[:4],
        [*train, "--momentum", 0.9],
        [*train, "--batch-size", 0],
        [*train, "--lr", "0,001"],
    ):
        result = taper(*arguments)
        assert (result.returncode, result.stdout) == (2, ""), arguments


def test_run_prints_or_saves_the_chosen_gradients(path, model, data, tmp_path):
    assert re.search(r"grad.line.bias: float32\[1\]", succeed("run", path, "--grads"))
    succeed("run", "--wrt", "y, line.weight", path, "--out", tmp_path / "out")
    results = load_file(tmp_path / "out")
    assert results.keys() == {"output.0", "grad.y", "grad.line.weight"}
    torch.testing.assert_close(results["output.0"], model(data["x"][:4], data["y"][:4]))
    assert '"gain" is neither an input nor a parameter' in failure("run", path, "--wrt", "gain")
    assert "would replace a file that is read" in failure("run", path, "--out", path)
    assert "cannot write" in failure("run", path, "--out", tmp_path / "no" / "folder")


def test_bench_prints_one_line_of_json(path):
    (line,) = succeed(
        "bench", path, "--grads", "--seconds", 0, "--threads", 1, "--json"
    ).splitlines()
    assert all(json.loads(line)[key] > 0 for key in ["first_call_s", "step_ms", "peak_rss_mb"])


def test_explain_names_the_models_modules_and_lines(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert succeed("explain", path, "--grads") == "wrote report.html\n"
    page = (tmp_path / "report.html").read_text()
    assert "<h1>a módel.pt2</h1>" in page
    assert "\nin line" in page
    assert f"test_command.py:{Regression.forward.__code__.co_firstlineno + 1}" in page
    assert "would replace a file that is read" in failure("explain", path, "--out", path)


@pytest.mark.parametrize(
    ("flags", "kind", "settings"),
    [
        ([], torch.optim.AdamW, {}),
        (["--optimizer", "sgd", "--momentum", 0.5], torch.optim.SGD, {"momentum": 0.5}),
    ],
)
def test_train_takes_the_steps_of_pytorch(training, model, data, flags, kind, settings):
    printed = succeed(
        *training, *flags, "--batch-size", 16, "--epochs", 5, "--lr", 0.1, "--clip", 2
    )
    assert "step 5/5" in printed
    twin, trained = Regression(), Regression()
    twin.load_state_dict(model.state_dict())
    optimizer = kind(twin.parameters(), lr=0.1, **settings)
    for _ in range(5):
        optimizer.zero_grad()
        twin(**data).backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 2)
        optimizer.step()
    trained.load_state_dict(load_file(training[-1]))
    torch.testing.assert_close(trained.state_dict(), twin.state_dict())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_train_leaves_a_whole_checkpoint(training, stop):
    command = ["taper", *training, "--steps", "100000000", "--save-every", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while not training[-1].exists() and process.poll() is None:
            os.sched_yield()
        process.send_signal(stop)
        assert ("saved the weights" in process.stdout.read()) == (stop == signal.SIGINT)
    assert process.returncode == -stop
    Regression().load_state_dict(load_file(training[-1]))


def test_diverging_keeps_the_last_good_weights(training):
    result = taper(*training, "--optimizer", "sgd", "--lr", 1e6, "--steps", 99, "--save-every", 1)
    assert result.returncode == 1
    assert "diverged" in result.stderr
    assert all(tensor.isfinite().all() for tensor in load_file(training[-1]).values())


def test_progress_shows_on_a_terminal(training):
    reader, terminal = pty.openpty()
    subprocess.run(["taper", *training], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(reader, 10_000).decode()
    assert "compiling" in shown
    assert "] step 1/4" in shown


def test_a_bad_input_is_named(path, data, tmp_path):
    def error(**inputs):
        return failure("run", path, "--inputs", save(tmp_path / "inputs", inputs))

    x, y = data.values()
    assert '"y" is missing, and the model takes "x" float32[s' in error(x=x)
    assert '"y" is missing, "labels" is unknown' in error(x=x, labels=y)
    assert '"x" has the sizes [3, 16], but the model was exported for [s' in error(x=x.t(), y=y)
    assert 'is 16 from "x"' in error(x=x, y=y[1:])
    assert '"y" is float64, but the model was exported for float32' in error(x=x, y=y.double())


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_bad_file_is_named_with_its_cure(path, model, tmp_path):
    bad = tmp_path / "bad.pt2"

    def error(content):
        bad.write_bytes(content) if isinstance(content, bytes) else write_zip(bad, content, "m/")
        return failure("run", bad)

    assert "No such file" in failure("run", bad)
    torch.jit.save(torch.jit.trace(model.line, torch.ones(3)), bad)
    assert re.search("TorchScript.*torch.export", failure("run", bad))
    assert re.search(
        "Git LFS.*git lfs pull", error(b"version https://git-lfs.github.com/spec/v1\n")
    )
    assert re.search("truncated.*again", error(path.read_bytes()[:-500]))
    assert re.search("from torch.save.*torch.export.save", error(pickled(model.state_dict())))
    assert "safetensors file" in error(save(bad, model.state_dict()).read_bytes())
    weights = model.line.weight.detach().numpy().tobytes()
    assert "checksum" in error(path.read_bytes().replace(weights, bytes(len(weights))))

    entries = entries_of(path)
    newer = entries["models/model.json"].replace(b'"major": 8', b'"major": 9')
    assert re.search("version 9.*newer.*Upgrade", error(entries | {"models/model.json": newer}))
    assert re.search(
        "saved without any.\n.*--inputs", error(entries | {"data/sample_inputs/model.pt": b""})
    )
    del entries["models/model.json"]
    compiled = entries | {"data/aotinductor/model/model.wrapper.so": b"\x7fELF"}
    assert re.search("AOTInductor.*torch.export.save", error(compiled))


@pytest.mark.parametrize("root", ["", "any name/", "two/levels/"])
def test_an_archive_may_be_zipped_again(path, tmp_path, root):
    again = write_zip(tmp_path / "other.zip", dict(reversed(entries_of(path).items())), root)
    assert succeed("run", again, "--grads") == succeed("run", path, "--grads")


def test_the_layouts_of_older_versions(path, model, data, tmp_path):
    entries = entries_of(path)
    weights = pickled(model.state_dict(keep_vars=True))
    constants = pickled({"gain": model.gain})
    of_2_7 = {
        "serialized_exported_program.json": entries["models/model.json"],
        "serialized_state_dict.pt": weights,
        "serialized_constants.pt": constants,
        "serialized_example_inputs.pt": entries["data/sample_inputs/model.pt"],
    }
    of_2_8 = {name: content for name, content in entries.items() if not re.match("data/[wc]", name)}
    of_2_8 |= {"data/weights/model.pt": weights, "data/constants/model.pt": constants}
    for old in (of_2_7, of_2_8):
        expect_same(write_zip(tmp_path / "old.pt2", old), model, data)
        assert succeed("run", tmp_path / "old.pt2") == succeed("run", path)


@pytest.mark.parametrize("protocol", [2, 5])
def test_weights_may_come_from_torch_save(path, data, tmp_path, protocol):
    other = Regression()
    state = other.state_dict()
    state["line.weight"] = torch.cat([other.line.weight.detach()] * 2).t().contiguous().t()[1:]
    nested = {"line": collections.OrderedDict(weight=state["line.weight"], bias=other.line.bias)}
    for saved in (state, nested | {"epoch": 2**70, "notes": ["text", 0.5, None, {1}]}):
        (tmp_path / "weights").write_bytes(pickled(saved, pickle_protocol=protocol))
        succeed("run", path, "--weights", tmp_path / "weights", "--out", tmp_path / "out")
        expected = other(data["x"][:4], data["y"][:4])
        torch.testing.assert_close(load_file(tmp_path / "out")["output.0"], expected)


def test_weights_may_come_in_the_shards_of_hugging_face(path, data, tmp_path):
    other = Regression()
    save_torch_state_dict(other.state_dict(), tmp_path, max_shard_size=12)
    assert len(list(tmp_path.glob("*.safetensors"))) == 2
    index = tmp_path / "model.safetensors.index.json"
    succeed("run", path, "--weights", index, "--out", tmp_path / "out")
    expected = other(data["x"][:4], data["y"][:4])
    torch.testing.assert_close(load_file(tmp_path / "out")["output.0"], expected)


class Square(nn.Module):
    def forward(self, x):
        return x.square()


def test_a_full_disk_is_an_error_that_keeps_the_old_file(path, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        # With less, OpenMP leaves an empty file that crashes the next process with the same id.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))

    rows = {"input": torch.ones(32, 32)}
    layers = nn.Sequential(*(nn.Linear(32, 32) for _ in range(8)))
    large = export(tmp_path / "large.pt2", layers.append(Square()), rows)
    data = save(tmp_path / "data", rows)
    out = tmp_path / "out"
    out.write_text("old")
    for arguments in (
        ["run", large, "--out", out],
        ["explain", large, "--out", out],
        ["export", large, "--stablehlo", out],
        ["train", large, "--data", data, "--out", out],
    ):
        result = taper(*arguments, preexec_fn=fill_disk)
        assert result.returncode == 1
        assert f"cannot write {out}: File too large" in result.stderr
        assert out.read_text() == "old"
        assert sorted(file.name for file in tmp_path.iterdir()) == ["data", "large.pt2", "out"]

    with Path("/dev/full").open("w") as full:
        result = subprocess.run(["taper", "run", path], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert b"No space left" in result.stderr


def test_data_may_come_from_torch_save_in_either_format(training, data):
    training[3].write_bytes(pickled(data))
    assert "step 4/4" in succeed(*training)
    training[3].write_bytes(pickled(data, _use_new_zipfile_serialization=False))
    assert "step 4/4" in succeed(*training[:-1], training[-1].with_name("other"))


def test_a_pickle_runs_no_code(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    trapped = entries_of(path) | {"data/sample_inputs/model.pt": pickled(Trap())}
    assert "it has none for" in failure("run", write_zip(tmp_path / "trap.pt2", trapped))
    assert not (tmp_path / "sprung").exists()
