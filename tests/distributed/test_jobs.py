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


@pytest.mark.parametrize("fault", ["host_ends_with_pending", "host_only_ends", "host_ends_early"])
def test_a_program_may_end_mpi_while_results_are_pending(fault):
    stdout = succeed(2, "distributed_faults", fault)
    assert stdout.count("the sum is 2") == stdout.count("can follow MPI_Finalize") == 2
    assert ("but rank 1 called exit" in stdout) == (fault == "host_ends_early")


def test_the_first_collective_times_out_in_a_program_that_started_mpi():
    assert "on rank 0 timed out after 0.2 s" in succeed(2, "distributed_faults", "host_never_comes")


@pytest.mark.skipif(os.environ.get("TAPER_LONG_TESTS") != "1", reason="it waits for 30 s")
def test_starting_mpi_times_out():
    result = run(2, "distributed_faults", "never_starts", TAPER_DISTRIBUTED_TIMEOUT="1")
    assert result.returncode != 0
    assert "starting MPI timed out" in result.stderr


def test_a_forked_child_may_exit_but_is_no_rank():
    assert succeed(2, "distributed_faults", "forks").count("a forked child is no rank") == 2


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


def test_a_signal_to_one_rank_saves_the_gpt_and_a_new_run_keeps_that():
    command = job(2, *GPT, "--parallel", "fsdp", "--batch-size", 1, "--steps", 10**6)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as stopped:
        next(line for line in stopped.stdout if line.startswith("step 1/"))
        os.kill(ranks_of(stopped)[-1], signal.SIGUSR1)
        saved = re.search(r"saved out at step (\d+)", stopped.communicate(timeout=HANG)[0])[1]
    assert stopped.returncode != 0
    assert safe_open("out/index.safetensors", "pt").metadata()["user.step"] == saved

    files = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    succeed(0, *GPT, "--parallel", "ddp", "--batch-size", 1, "--steps", 1)
    assert {path.name: path.read_bytes() for path in Path("out/earlier.1").iterdir()} == files


def test_the_gpt_does_not_run_twice_onto_one_file():
    assert "Pass --parallel" in run(2, *GPT).stderr
    assert not Path("out").exists()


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


def test_ending_the_launcher_leaves_the_weights_of_a_step_that_was_shown():
    x = torch.randn(30, 5)
    save_file({"x": x}, "data")
    torch.export.save(torch.export.export(Noisy(), (x[:4].clone(),)), "model.pt2")
    command = ("taper", "train", "model.pt2", "--data", "data", "--out", "out", "--threads", 1)
    flags = ("--parallel", "ddp", "--steps", 10**9)
    with subprocess.Popen(job(2, *command, *flags), stdout=subprocess.PIPE) as launcher:
        assert launcher.stdout.readline().startswith(b"step 1/")
        launcher.send_signal(signal.SIGTERM)
    Noisy().load_state_dict(load_file("out"))


class Noisy(nn.Module):
    """Its result depends on each rank's generator and on each rank's own buffer."""

    def __init__(self):
        super().__init__()
        self.line = nn.Linear(5, 1)
        self.spare = nn.Linear(2, 2)
        self.register_buffer("center", torch.zeros(5))

    def forward(self, x):
        self.center.lerp_(x.mean(0), 0.5)
        return self.line(nn.functional.dropout(x - self.center)).square().mean()


@pytest.mark.parametrize("mode", ["ddp", "fsdp"])
def test_taper_train_resumes_exactly_and_leaves_unused_parameters(mode):
    model, x = Noisy(), torch.randn(30, 5)
    save_file({"x": x}, "data")
    torch.export.save(torch.export.export(model, (x[:4].clone(),)), "model.pt2")
    command = ("taper", "train", "model.pt2", "--data", "data", "--threads", 1, "--parallel", mode)
    succeed(2, *command, "--out", "whole", "--steps", 8)
    succeed(2, *command, "--out", "parts", "--steps", 4)
    assert "from step 4" in succeed(2, *command, "--out", "parts", "--steps", 8, "--resume")
    torch.testing.assert_close(load_file("parts"), load_file("whole"), rtol=0, atol=0)
    assert torch.equal(load_file("whole")["spare.weight"], model.spare.weight)
