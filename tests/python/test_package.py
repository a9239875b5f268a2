"""The package as a whole: how it is found, threads, and a model's training."""

import copy
import importlib.metadata
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from compare import compiled, leaf
from torch import nn, randn

import taper


def test_the_entry_point_is_that_of_the_distribution():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (entry,) = importlib.metadata.distribution(project["name"]).entry_points
    assert project["entry-points"] == {entry.group: {entry.name: entry.value}}
    assert entry.load() is taper.backend


def test_training_follows_eager_mode():
    eager = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.GELU(), nn.Linear(6, 1))
    ours = copy.deepcopy(eager)
    x, y = randn(8, 2, 8), randn(8, 4, 1)
    for model, run in ((eager, eager), (ours, torch.compile(ours, backend="taper"))):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(4):
            optimizer.zero_grad()
            nn.functional.mse_loss(run(x), y).backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), eager.state_dict())


def test_an_optimizers_step():
    weights = [nn.Parameter(torch.ones(3)) for _ in range(2)]
    eager, ours = (torch.optim.Adam([weight], lr=0.1) for weight in weights)
    step = compiled(ours.step, fullgraph=False)
    for gradient in randn(3, 3):
        for weight in weights:
            weight.grad = gradient.clone()
        eager.step()
        step()
    torch.testing.assert_close(*weights)


def test_backward_between_the_graphs_of_one_function():
    def step(weight, x):
        (x @ weight).square().sum().backward()
        return weight.grad * 2

    x, weight = randn(3, 3), leaf(3, 3)
    result = compiled(step, fullgraph=False)(weight, x)
    torch.testing.assert_close(result, 4 * x.t() @ x @ weight.detach())


def test_threads_call_and_differentiate_at_once():
    function = compiled(lambda x: (x * x).sum())

    def gradient_is_right(size):
        x = leaf(size)
        return torch.equal(torch.autograd.grad(function(x), x)[0], 2 * x)

    assert gradient_is_right(64)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(gradient_is_right, [64] * 200))


def test_python_runs_while_a_program_does():
    run, x = compiled(lambda x: x @ x @ x), randn(400, 400)
    run(x)
    caller, seen = threading.get_ident(), threading.Event()

    def watch():
        while not (seen.is_set() or done.is_set()):
            frame = sys._current_frames()[caller]
            if frame.f_code is taper._boundary.call_program.__code__:
                seen.set()
            time.sleep(0)

    done, interval = threading.Event(), sys.getswitchinterval()
    sys.setswitchinterval(1e3)  # Threads now take turns only where one lets go of the GIL.
    watcher = threading.Thread(target=watch)
    try:
        watcher.start()
        assert any(run(x) is not None and seen.is_set() for _ in range(1000))
    finally:
        done.set()
        watcher.join()
        sys.setswitchinterval(interval)
