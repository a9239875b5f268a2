"""PyTorch's side of compare.py."""

import argparse
from collections.abc import Callable

import torch

from bench.answer import serve
from bench.torch_gpt import Gpt, random_bytes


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
    serve(lambda: step)


if __name__ == "__main__":
    main()
