"""What `torch.compile(options=...)` may ask of the backend."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self


@dataclass(frozen=True)
class Options:
    fallback: bool = True
    """Whether PyTorch may run what Taper cannot."""
    freeze: bool = False
    """Whether inference keeps packed copies of the parameters."""

    @classmethod
    def read(cls, given: Mapping[str, object]) -> Self:
        names = [field.name for field in fields(cls)]
        flags = {}
        for name, value in given.items():
            if name not in names:
                known = " and ".join(map(repr, names))
                raise ValueError(f"Taper has no option {name!r}. Its options are {known}.")
            if not isinstance(value, bool):
                raise TypeError(f"the option {name!r} must be True or False, not {value!r}")
            flags[name] = value
        return cls(**flags)
