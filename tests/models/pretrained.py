"""Compares Taper with PyTorch on pretrained models, which it downloads from Hugging Face (1 GB).

./dev run python -m tests.models.pretrained [--route ROUTE] [MODEL...]
"""

import argparse
import sys

from tests.models.catalog import MODELS
from tests.models.routes import ROUTES, TOLERANCE, eager, worst_error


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
            error, where = worst_error(ROUTES[route](model, inputs), expected)
            verdict = "ok" if error < TOLERANCE else "WRONG"
            print(
                f"{verdict} {MODELS[name].repository}, {route}: {error:.1e} in {where}", flush=True
            )
            passed = passed and error < TOLERANCE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
