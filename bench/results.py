"""What suite.py measures, and the targets that it is held to."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from bench.turns import Timing

# How many times as fast as the faster of PyTorch eager and Inductor a step should be.
STEP_TARGETS = {
    "gpt-train": 2.0,
    "llama-train": 2.0,
    "resnet-train": 1.35,
    "resnet-infer": 1.15,
    "bert-infer": 1.25,
    "mlp-train": 8.0,
    "lstm-train": 2.5,
    "potential-infer": 4.0,
    "softmax": 1.5,
    "layernorm": 1.5,
    "swiglu": 1.5,
    "cross-entropy": 1.5,
}
INFERENCE_WORKLOADS = ("resnet-infer", "bert-infer")
PRODUCT_WORKLOADS = ("gpt-train", "llama-train")

# The systems.
TAPER = "Taper"
THROUGH_TORCH = "Taper through torch.compile"
FROZEN_THROUGH_TORCH = "Taper frozen through torch.compile"
EAGER = "PyTorch eager"
INDUCTOR = "Inductor"
ONNX = "ONNX Runtime"
TAPER_PRODUCTS = "Taper's products"
ONEDNN_PRODUCTS = "oneDNN's products"
TORCH_PRODUCTS = "PyTorch's products"
LARGE_PRODUCT = "oneDNN's large product"

# The contests that are not workloads.
ADDITIONS = "additions"
EAGER_GPT = "eager GPT"
FEW_LAYERS, MANY_LAYERS = 4, 40

ADDITIONS_PER_STEP = 1000
LARGE_SIZE = 2048


def layers_contest(layers: int) -> str:
    return f"{layers} layers"


@dataclass
class Contest:
    """Systems that took turns at one job. One that failed is absent."""

    timings: dict[str, Timing] = field(default_factory=dict)
    # Taper from an empty cache, and then from the one that this filled.
    cold: Timing | None = None
    warm_calls_s: list[float] = field(default_factory=list)
    flop: int = 0

    def step_ms(self, system: str) -> float | None:
        return self.timings[system].median_ms if system in self.timings else None

    def ratios(self, system: str, base: str = TAPER) -> list[float]:
        """How many times as long as `base` the system took, in each round."""
        if system not in self.timings or base not in self.timings:
            return []
        return self.timings[system].ratios_to(self.timings[base])

    def ratio(self, system: str, base: str = TAPER) -> float | None:
        ratios = self.ratios(system, base)
        return statistics.median(ratios) if ratios else None

    def faster_peer(self) -> str:
        """Eager mode alone does not count, since it would flatter Taper."""
        return EAGER if (self.ratio(INDUCTOR, EAGER) or 0) > 1 else INDUCTOR

    def lead(self, system: str = TAPER) -> float | None:
        return self.ratio(self.faster_peer(), system)

    def warm_call_s(self) -> float | None:
        return statistics.median(self.warm_calls_s) if self.warm_calls_s else None


@dataclass
class Results:
    machine: str
    contests: dict[str, Contest] = field(default_factory=dict)

    def workloads(self) -> dict[str, Contest]:
        return {name: self.contests[name] for name in STEP_TARGETS if name in self.contests}

    def save(self, path: Path) -> None:
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps(asdict(self), indent=1))
        unfinished.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        for contest in saved["contests"].values():
            contest["timings"] = {name: Timing(**t) for name, t in contest["timings"].items()}
            contest["cold"] = contest["cold"] and Timing(**contest["cold"])
        return cls(saved["machine"], {n: Contest(**c) for n, c in saved["contests"].items()})
