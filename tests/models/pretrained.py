"""Compares Taper with PyTorch on pretrained models, which it downloads from Hugging Face (1 GB).

./dev run python -m tests.models.pretrained [--route ROUTE] [MODEL...]
"""

import argparse
import copy
import sys

from torch import nn

from tests.models.catalog import MODELS
from tests.models.routes import ROUTES, TOLERANCE, Tensors, eager, worst_error


def distances_from_float64(model: nn.Module, inputs: Tensors, *results: Tensors) -> list[float]:
    def widened(tensors: Tensors) -> Tensors:
        return {name: x.double() if x.is_floating_point() else x for name, x in tensors.items()}

    exact = eager(copy.deepcopy(model).double(), widened(inputs))
    return [worst_error(widened(result), exact)[0] for result in results]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", choices=MODELS, help="default: all")
    parser.add_argument("--route", choices=ROUTES, help="default: both")
    args = parser.parse_args()
    passed = True
    for name in args.models or MODELS:
        model, inputs = MODELS[name].build(pretrained=True)
        expected = eager(model, inputs)
        for route in [args.route] if args.route else ROUTES:
            actual = ROUTES[route](model, inputs)
            error, where = worst_error(actual, expected)
            ok, detail = error < TOLERANCE, f"{error:.1e} in {where}"
            if not ok:
                # A deep network's gradients jump wherever rounding flips a ReLU, in PyTorch too.
                ours, theirs = distances_from_float64(model, inputs, actual, expected)
                ok = ours <= theirs
                detail += f"; from float64, Taper is {ours:.1e} away and PyTorch {theirs:.1e}"
            verdict = "ok" if ok else "WRONG"
            print(f"{verdict} {MODELS[name].repository}, {route}: {detail}", flush=True)
            passed = passed and ok
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
