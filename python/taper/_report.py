"""Tells the user what Taper cannot run."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple


class UnsupportedError(NotImplementedError):
    """Taper cannot run something, and may not or cannot leave it to PyTorch."""


class FallbackWarning(UserWarning):
    """Something runs in PyTorch because Taper cannot run it."""


class FallbackReason(NamedTuple):
    """Something that Taper cannot run, and the model's source line that asks for it."""

    what: str
    location: str = ""

    def __str__(self) -> str:
        return f"{self.what} at {self.location}" if self.location else self.what


class WholeGraphError(Exception):
    """The graph has something that cannot be split from the rest."""

    def __init__(self, reason: FallbackReason) -> None:
        super().__init__(reason.what)
        self.reason = reason


_reported: set[str] = set()


def _listing(reasons: Iterable[FallbackReason]) -> str:
    locations: dict[str, dict[str, None]] = {}
    for what, location in reasons:
        locations.setdefault(what, {})[location] = None
    lines = [(what, ", ".join(filter(None, places))) for what, places in locations.items()]
    return "".join(f"\n  {what} at {places}" if places else f"\n  {what}" for what, places in lines)


def report(reasons: list[FallbackReason], consequence: str, *, fallback: bool) -> None:
    """Raises without `fallback`. With it, warns of each reason once per process."""
    if reasons and not fallback:
        raise UnsupportedError(
            f"unsupported in Taper:{_listing(reasons)}\n"
            'Without options={"fallback": False}, PyTorch would run these.'
        )
    if new := [reason for reason in reasons if reason.what not in _reported]:
        _reported.update(reason.what for reason in new)
        message = f"unsupported in Taper, so {consequence}:{_listing(new)}"
        warnings.warn(message, FallbackWarning, stacklevel=2)
