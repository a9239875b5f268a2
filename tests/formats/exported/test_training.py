"""`taper train`: what it refuses, which files it may replace, and how it stops and goes on."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from tests.formats.exported.support import export, save, succeed, taper


class Classifier(nn.Module):
    """It has dropout, statistics, and a counter that its state dict leaves out."""

    def __init__(self, result="loss"):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 4))
        self.register_buffer("calls", torch.zeros(()), persistent=False)
        self.result = result

    def forward(self, x, y):
        self.calls += 1
        logits = self.net(x) * (1 + 1 / self.calls)
        losses = functional.cross_entropy(logits, y, reduction="none")
        results = {"loss": losses.mean(), "losses": losses * 2 / 2, "scores": logits[:, 0].exp()}
        return results.get(self.result, (logits, losses.mean()))


X = torch.randn(22, 3, generator=torch.Generator().manual_seed(0))
DATA = {"x": X, "y": (X[:, 0] > 0).long()}


def exported(path, result="loss"):
    torch.manual_seed(0)
    return export(path, Classifier(result), {name: rows[:4].clone() for name, rows in DATA.items()})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("m") / "model.pt2")


@pytest.fixture
def train(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("data", DATA)
    return ["train", model, "--data", "data", "--threads", 1, "--warmup", 9, "--lr", 0.01]


def refusal(*arguments, **options):
    result = taper(*arguments, **options)
    assert result.returncode == 1
    return result.stderr


def assert_same_bits(path, other):
    torch.testing.assert_close(load_file(path), load_file(other), rtol=0, atol=0)


def step_of(path):
    return int(safe_open(path, "pt").metadata()["step"])


def test_a_run_that_goes_on_gives_the_bits_of_an_uninterrupted_one(train):
    succeed(*train, "--out", "whole", "--steps", 17)
    succeed(*train, "--out", "part", "--steps", 7)
    Classifier().load_state_dict(load_file("part"))
    assert "from step 7" in succeed(*train, "--weights", "part", "--out", "more", "--steps", 10)
    assert_same_bits("more", "whole")

    # As if a save had been cut off between its two files.
    checkpoint = Path("part.resume").read_bytes()
    succeed(*train, "--weights", "part", "--out", "part", "--steps", 4)
    Path("part.resume").write_bytes(checkpoint)
    assert "from step 7" in succeed(*train, "--out", "part", "--steps", 17, "--resume")
    assert_same_bits("part", "whole")
    assert "already at step 17" in refusal(*train, "--out", "part", "--steps", 9, "--resume")


def test_another_run_does_not_take_over_the_optimizer(train):
    succeed(*train, "--out", "first")
    assert "the seed has changed" in refusal(*train, "--out", "first", "--resume", "--seed", 1)
    save("data", {name: rows[1:] for name, rows in DATA.items()})
    assert "the data has changed" in succeed(*train, "--weights", "first", "--out", "tuned")
    succeed(*train, "--weights", save("plain", load_file("first")), "--out", "anew")
    assert_same_bits("tuned", "anew")
    assert "no checkpoint" in refusal(*train, "--out", "plain", "--resume")


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGPIPE])
def test_a_stopped_run_is_saved_and_finishes_by_the_same_command(train, stop):
    # It cannot end by itself before the signal, since its lines do not fit the pipe.
    command = [*train, "--steps", 40, "--out", "cut"]
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with pytest.raises(BlockingIOError):  # noqa: PT012
        while True:
            os.write(writer, b" " * 4096)
    os.set_blocking(writer, True)
    with subprocess.Popen(
        ["taper", *map(str, command), "--save-seconds", "0"],
        stdout=writer,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        os.close(writer)
        while not Path("cut.resume").exists() and process.poll() is None:
            os.sched_yield()
        with os.fdopen(reader) as lines:
            if stop != signal.SIGPIPE:
                process.send_signal(stop)
                lines.read()
    assert process.returncode == -stop
    stopped_at = step_of("cut")
    assert stopped_at in (1, 2)

    succeed(*train, "--steps", 40, "--out", "whole")
    assert f"from step {stopped_at}" in succeed(*command[:-1], "further", "--weights", "cut")
    assert_same_bits("further", "whole")
    assert f"from step {stopped_at}" in succeed(*command)
    assert_same_bits("cut", "whole")


def test_a_run_saves_when_its_parent_dies(train):
    never = ("--steps", 10**9, "--save-every", 10**9, "--save-seconds", 10**9)
    command = map(str, ["taper", *train, "--out", "out", *never])
    shell = ["sh", "-c", '"$@" & echo $!; read line', "sh", *command]
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        orphan = int(parent.stdout.readline())
        assert parent.stdout.readline().startswith(b"step 1/")
        parent.stdin.close()
        while not Path("out.resume").exists() and Path(f"/proc/{orphan}").exists():
            os.sched_yield()
        os.kill(orphan, signal.SIGKILL)
    assert step_of("out") > 1


def test_a_clip_of_zero_sets_no_limit(train):
    succeed(*train, "--out", "zero", "--clip", 0)
    succeed(*train, "--out", "none")
    assert_same_bits("zero", "none")


def test_only_a_loss_is_minimized(train):
    succeed(*train, "--out", "mean")
    succeed("train", exported("losses.pt2", "losses"), *train[2:], "--out", "each")
    assert_same_bits("each", "mean")
    message = refusal("train", exported("logits.pt2", "logits"), *train[2:], "--out", "out")
    assert re.search(r'float32\[4, 4\] and does not come from a loss.*its output "1"', message)
    assert "float32[4] and" in refusal(
        "train", exported("scores.pt2", "scores"), *train[2:], "--out", "out"
    )


def test_errors_name_the_cause_in_the_data(train):
    def error(**changed):
        save("data", DATA | changed)
        return refusal(*train, "--out", "out", "--epochs", 9)

    assert '22 rows of "x", but 4 of "y"' in error(y=DATA["y"][:4])
    assert '22 rows of "x", but 21 of "y"' in error(y=DATA["y"][:21])
    row = torch.tensor([13])
    assert '"x" has a NaN in row 13' in error(x=X.index_fill(0, row, torch.nan))
    assert '"x" has an infinity in row 13' in error(x=X.index_fill(0, row, torch.inf))
    assert re.search(r"on rows .*\b13\b.* of the data", error(y=DATA["y"].index_fill(0, row, 9)))
    assert not Path("out").exists()


def test_a_shared_input_may_have_the_rows_of_a_batch_or_of_the_data(train):
    class Shared(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.zeros(()))

        def forward(self, x, like_batch, like_data):
            return self.gain * (x.mean() + like_batch[1] + like_data[1])

    inputs = {"x": torch.ones(4), "like_batch": torch.arange(4.0), "like_data": torch.arange(8.0)}
    dynamic = dict.fromkeys(inputs) | {"x": {0: torch.export.Dim("rows")}}
    export("shared.pt2", Shared(), inputs, dynamic)
    save("data", inputs | {"x": torch.ones(8)})
    succeed("train", "shared.pt2", "--data", "data", "--out", "o", "--optimizer", "sgd", "--lr", 1)
    assert load_file("o")["gain"] == -6


def test_a_launchers_processes_do_not_repeat_one_run(train):
    launched = os.environ | {"SLURM_STEP_NUM_TASKS": "2"}
    assert "Pass --parallel" in refusal(*train, "--out", "out", env=launched)
    assert not Path("out").exists()
    assert taper(*train, "--out", "out", "--parallel", "none", env=launched).returncode == 0


def test_no_output_replaces_a_file_that_is_read(train, model):
    state = Classifier().state_dict()
    torch.save(state, "pickled")
    save("plain", state)
    save("shard", state)
    Path("index.json").write_text(json.dumps({"weight_map": dict.fromkeys(state, "shard")}))
    Path("soft").symlink_to("shard")
    Path("hard").hardlink_to("shard")
    Path("dangling").symlink_to("module")
    Path("other.resume").symlink_to("data")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.exists()}

    sharded = (model, "--weights", "index.json")
    for arguments in (
        [*train, "--weights", "pickled", "--out", "pickled"],
        [*train, "--weights", "plain", "--out", "plain"],
        [*train, "--weights", "index.json", "--out", "index.json"],
        [*train, "--out", "absent/../data"],
        [*train, "--out", "other"],
        ["run", *sharded, "--out", "shard"],
        ["run", model, "--inputs", "index.json", "--out", "shard"],
        ["explain", *sharded, "--out", "soft"],
        ["export", *sharded, "--stablehlo", "hard"],
        ["export", *sharded, "--stablehlo", "module", "--out", "./shard"],
    ):
        assert "would replace a file that is read" in refusal(*arguments), arguments
    assert "one file" in refusal("export", model, "--stablehlo", "module", "--out", "dangling")
    assert {path: path.read_bytes() for path in Path().iterdir() if path.exists()} == before
