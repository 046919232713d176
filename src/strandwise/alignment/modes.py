"""Alignment modes: which ends of the two sequences may stay unaligned at no cost."""

from collections.abc import Sequence

from strandwise.errors import InputError

# Plain integers, which kernels use as compile-time constants.
LOCAL, SEMIGLOBAL, GLOBAL, OVERLAP = range(4)
MODES = {"local": LOCAL, "semiglobal": SEMIGLOBAL, "global": GLOBAL, "overlap": OVERLAP}


def parse_mode(name: str, allowed: Sequence[str] = ("local", "semiglobal", "global")) -> int:
    """Return the constant of the mode `name`, or raise InputError if it is not in `allowed`."""
    if name not in allowed:
        raise InputError(f"mode must be {', '.join(allowed[:-1])} or {allowed[-1]}, not {name!r}")
    return MODES[name]
