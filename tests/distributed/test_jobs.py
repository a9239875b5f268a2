"""Starts whole jobs with mpirun: the GPT example, `taper train`, and some that go wrong."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

TEXT = b"".join(b"line %d of a text that repeats itself\n" % (i % 7) for i in range(100))
GPT = ("gpt", "text.txt", "--sample-bytes", 1, "--threads", 1, "--checkpoint", "out")
# Far beyond any of these jobs, and below the ten minutes that a collective waits by default.
HANG = 200


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_bytes(TEXT)


def job(ranks, *command):
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", ranks] if ranks else []
    return [str(word) for word in (*launcher, *command)]


def run(ranks, *command, **variables):
    environment = os.environ | variables
    return subprocess.run(
        job(ranks, *command), capture_output=True, text=True, env=environment, timeout=HANG
    )


def succeed(ranks, *command):
    result = run(ranks, *command)
    assert result.returncode == 0, result.stderr
    return result.stdout


def losses(stdout):
    return [float(loss) for loss in re.findall(r"loss (\S+)", stdout)]


def test_a_missing_collective_times_out_and_names_the_rank_and_the_operation():
    result = run(3, "distributed_faults", "absent", TAPER_DISTRIBUTED_TIMEOUT="2")
    assert result.returncode != 0
    message = r"all_reduce\(float32\[3\], sum\) on rank [01] timed out .*rank 2 has not started it"
    assert re.search(message, result.stderr)


def test_a_rank_that_waits_in_another_group_is_named():
    result = run(4, "distributed_faults", "other_group")
    assert result.returncode != 0
    # Any rank may be the first to end the job.
    waits = r"all_reduce\(float32\[3\], sum\) in the group \[1, 3\]"
    assert re.search(f"rank 3 waits in {waits}|{waits} on rank 3 timed out", result.stderr)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("exits", "rank 0 called all_reduce(float32[3], sum), but rank 1 called exit"),
        ("throws", "the last rank gives up"),
        ("killed", "signal 9"),
        ("own_mpi_without_threads", "MPI_THREAD_MULTIPLE"),
    ],
)
def test_a_rank_that_leaves_ends_the_job_without_any_timeout(fault, message):
    result = run(2, "distributed_faults", fault)
    assert result.returncode != 0
    assert message in result.stderr


def test_a_program_may_use_mpi_itself():
    assert succeed(2, "distributed_faults", "own_mpi").count("the sum is 2") == 2


def test_a_forked_child_may_exit():
    succeed(2, "distributed_faults", "forks")


def test_a_bad_timeout_is_refused():
    result = run(0, "distributed_faults", "none", TAPER_DISTRIBUTED_TIMEOUT="1,5")
    assert result.returncode == 1
    assert 'TAPER_DISTRIBUTED_TIMEOUT is "1,5"' in result.stderr


def ranks_of(launcher):
    children = Path(f"/proc/{launcher.pid}/task").glob("*/children")
    return [int(pid) for path in children for pid in path.read_text().split()]


def test_a_killed_gpt_fails_and_resumes_on_other_ranks_as_if_it_had_run_alone():
    command = job(2, *GPT, "--parallel", "fsdp", "--batch-size", 3, "--save-every", 1)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as killed:
        while not Path("out/index.safetensors").exists() and killed.poll() is None:
            time.sleep(0.1)
        os.kill(ranks_of(killed)[-1], signal.SIGKILL)
        assert killed.wait(HANG) != 0

    saved = int(safe_open("out/index.safetensors", "pt").metadata()["user.step"])
    rest = ("--steps", saved + 3, "--resume")
    resumed = succeed(3, *GPT, "--parallel", "ddp", "--batch-size", 2, *rest)
    assert f"from step {saved}, with 1 threads on each of 3 ranks" in resumed
    alone = succeed(0, *GPT[:-1], "alone.safetensors", "--batch-size", 6, *rest[:2])
    # The last step's and the validation loss, printed to four places.
    assert losses(resumed)[-2:] == pytest.approx(losses(alone)[-2:], abs=1.5e-4)

    # Without a launcher, it is a world of one.
    again = succeed(0, *GPT, "--parallel", "fsdp", *rest)
    assert losses(again) == losses(resumed)[-1:]


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 1))
        self.gain = nn.Parameter(torch.tensor(1.0))

    def forward(self, x, y):
        return nn.functional.mse_loss(self.layers(x) * self.gain, y)


def test_taper_train_takes_the_steps_of_one_process():
    torch.manual_seed(0)
    data = {"x": torch.randn(50, 5), "y": torch.randn(50, 1)}
    save_file(data, "data.safetensors")
    rows = {0: torch.export.Dim("rows")}
    program = torch.export.export(Regression(), (), data, dynamic_shapes={"x": rows, "y": rows})
    torch.export.save(program, "model.pt2")

    def train(ranks, *flags):
        command = ("taper", "train", "model.pt2", "--data", "data.safetensors", "--threads", 1)
        settings = ("--steps", 20, "--lr", 0.05, "--clip", 1, "--batch-size", 12 // max(ranks, 1))
        stdout = succeed(ranks, *command, *settings, "--out", "weights.safetensors", *flags)
        return losses(stdout), {k: t.clone() for k, t in load_file("weights.safetensors").items()}

    expected_losses, expected_weights = train(0)
    assert len(expected_losses) == 20
    for ranks, mode in [(2, "ddp"), (3, "fsdp"), (4, "fsdp")]:
        found_losses, weights = train(ranks, "--parallel", mode)
        assert found_losses == pytest.approx(expected_losses, abs=1e-4)
        torch.testing.assert_close(weights, expected_weights)
