"""PyTorch's side of compare.py. It measures and answers as gpt_bench.cpp does."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from bench.torch_gpt import Gpt, random_bytes

WARMUP_STEPS = 3
STEPS_PER_TURN = 3


def seconds_of(step: Callable[[], None]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def peak_rss_mb() -> float:
    """`getrusage` would include the parent's peak."""
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index("VmHWM:") + 1]) / 1024


def make_step(mode: str, workload: str) -> Callable[[], None]:
    model = Gpt()
    tokens, targets = random_bytes(), random_bytes()
    forward = model if mode == "eager" else torch.compile(model, fullgraph=True, dynamic=False)
    # The fused kernel is PyTorch's fastest AdamW on a CPU.
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        forward(tokens, targets).backward()
        if workload == "training":
            optimizer.step()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["eager", "inductor"])
    parser.add_argument("workload", choices=["gradients", "training"])
    parser.add_argument("threads", type=int)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    step = make_step(args.mode, args.workload)
    first_call = seconds_of(step)
    for _ in range(WARMUP_STEPS):
        step()
    print(json.dumps({"first_call_s": first_call}), flush=True)
    for _request in sys.stdin:
        step()
        seconds = statistics.median(seconds_of(step) for _ in range(STEPS_PER_TURN))
        print(json.dumps({"step_ms": 1e3 * seconds, "peak_rss_mb": peak_rss_mb()}), flush=True)


if __name__ == "__main__":
    main()
