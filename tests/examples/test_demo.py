"""Runs the GPT demo as a user would."""

import contextlib
import os
import pty
import re
import signal
import subprocess

import pytest

TEXT = b"".join(b"line %d of a text that repeats itself\n" % (i % 7) for i in range(100))
QUICK = ("--sample-bytes", "8", "--threads", "2", "--checkpoint", "out/run.safetensors")


@pytest.fixture(autouse=True)
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "a téxt.txt"
    path.write_bytes(TEXT)
    return path


def run(*arguments):
    return subprocess.run(["gpt", *map(str, arguments)], capture_output=True, check=False)


def train(*arguments):
    result = run(*arguments, *QUICK)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


def outcome(stdout):
    """The sample and the validation loss, without the speeds before them."""
    return stdout[stdout.index(b"\nsample:\n") :]


def validation_loss(stdout):
    return float(re.fullmatch(rb"validation loss (\d+\.\d+)", stdout.splitlines()[-1])[1])


def assert_refused(result, reason):
    assert (result.returncode, result.stdout) == (1, b"")
    (line,) = result.stderr.decode().splitlines()
    assert reason in line


def test_training_lowers_the_loss_and_reports_in_plain_lines(text):
    stdout = train(text.name, "--steps", 12)
    assert validation_loss(stdout) < 3.5  # Guessing gives 5.55.
    assert re.search(rb"^step 12/12  loss \d\.\d+  \d+ tokens/s$", stdout, re.MULTILINE)
    assert b"\r" not in stdout


def test_a_resumed_run_equals_an_uninterrupted_one(text, tmp_path):
    checkpoint = tmp_path / "out" / "run.safetensors"
    whole = outcome(train(text, "--steps", 3)), checkpoint.read_bytes()
    train(text, "--steps", 2)
    resumed = train(text, "--steps", 3, "--resume")
    assert b"from step 2" in resumed
    assert (outcome(resumed), checkpoint.read_bytes()) == whole
    assert outcome(train(text, "--steps", 3, "--resume")) == whole[0]
    assert_refused(run(text, "--steps", 2, "--resume", *QUICK), "already at step 3")


def test_a_signal_saves_the_step_and_a_new_run_keeps_that_checkpoint(text, tmp_path):
    command = ["gpt", text, "--steps", "1000000", "--batch-size", "1", *QUICK]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if line.startswith(b"step 1/"))
        process.terminate()
        saved = re.search(rb"saved \S+ at step (\d+)", process.stdout.read())[1]
    assert process.returncode == -signal.SIGTERM
    stopped = (tmp_path / "out" / "run.safetensors").read_bytes()
    assert b'"user.step":"%s"' % saved in stopped

    assert b"as out/run.1.safetensors" in train(text, "--steps", 1, "--batch-size", 1)
    assert (tmp_path / "out" / "run.1.safetensors").read_bytes() == stopped


def test_only_the_seed_decides_the_result_and_not_the_line_endings(text):
    clean = outcome(train(text, "--steps", 1))
    text.write_bytes(b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"))
    assert outcome(train(text, "--steps", 1)) == clean
    assert outcome(train(text, "--steps", 1, "--seed", 1)) != clean


def test_without_a_file_it_trains_on_the_projects_sources():
    assert validation_loss(train("--steps", 2)) < 5.5


def test_the_shortest_text_trains(text):
    text.write_bytes(TEXT[:1290])
    assert validation_loss(train(text, "--steps", 1)) < 6


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_an_untrained_sample_has_no_control_characters(text, monkeypatch, locale):
    monkeypatch.setenv("LC_ALL", locale)
    printed = run(text, "--steps", 0, "--checkpoint", "unused").stdout.decode()
    assert "?" in printed
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", printed)


def test_a_terminal_gets_a_progress_bar(text):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(["gpt", text, "--steps", "2", *QUICK], stdout=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # Raised once the other end is closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert re.search(rb"\r\[=+>?\] step 2/2  loss \d\.\d+  \d+ tokens/s", shown)
    assert validation_loss(shown) > 0


@pytest.mark.parametrize(
    ("contents", "reason"),
    [(b"", "empty"), (TEXT[:1289], "too short"), (TEXT.decode().encode("utf-16"), "UTF-16")],
    ids=["empty", "short", "utf-16"],
)
def test_an_unusable_text_gets_one_line(text, contents, reason):
    text.write_bytes(contents)
    assert_refused(run(text, *QUICK), reason)


def test_a_wrong_path_gets_one_line(text):
    assert_refused(run("absent.txt", *QUICK), "No such file")
    assert_refused(run(".", *QUICK), "Is a directory")
    assert_refused(run(text, "--resume", *QUICK), "No such file")
    assert_refused(run(text, "--checkpoint", "."), "is a folder")
    assert_refused(run(text, "--checkpoint", text / "run"), "Not a directory")
    assert_refused(run(text, "--checkpoint", text.name), "the text itself")
    assert_refused(run(text, "--checkpoint", f"new/../{text.name}"), "the text itself")
    assert text.read_bytes() == TEXT


@pytest.mark.parametrize(
    "usage", ["--steps -1", "--steps many", "--steps", "--threads 0", "--seed -1", "--fast", "a b"]
)
def test_bad_usage_exits_with_2(usage):
    result = run(*usage.split())
    assert (result.returncode, result.stdout) == (2, b"")
    assert b"--help" in result.stderr
