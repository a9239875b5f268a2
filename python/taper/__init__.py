"""Taper as a backend of `torch.compile`: `torch.compile(model, backend="taper")`."""

from taper._backend import backend
from taper._report import FallbackWarning, UnsupportedError

__all__ = ["FallbackWarning", "UnsupportedError", "backend"]
