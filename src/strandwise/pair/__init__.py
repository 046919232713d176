"""Smith-Waterman and its relatives: a streaming scan, pairwise alignment and database search."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from strandwise.pair.api.align import align
    from strandwise.pair.api.scan import scan
    from strandwise.pair.api.search import search
    from strandwise.pair.results import Alignment, Hit, Match

__all__ = ["Alignment", "Hit", "Match", "align", "scan", "search"]

_MODULES = {"align": "aligning", "scan": "scanning", "search": "searching"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that other engines can take only the scoring and the cell."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_MODULES.get(name, 'results')}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return __all__
