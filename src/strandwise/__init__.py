"""Exact dynamic programming on biological sequences, at the speed of the hardware."""

import lazy_loader

__version__ = "0.1.0"

ENGINES = ("rna", "pair", "graph", "hmm")

# Engines import Numba, so they are loaded on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, [*ENGINES, "errors", "seq"])
