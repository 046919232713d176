"""RNA secondary structure with general pseudoknots."""

from strandwise.rna.api.compare import compare
from strandwise.rna.api.draw import draw
from strandwise.rna.api.energy import energy, loops
from strandwise.rna.api.fold import fold
from strandwise.rna.api.read_write import read, write
from strandwise.rna.api.scan import scan
from strandwise.rna.results import Comparison, Knot, Loop, Structure

__all__ = [
    "Comparison",
    "Knot",
    "Loop",
    "Structure",
    "compare",
    "draw",
    "energy",
    "fold",
    "loops",
    "read",
    "scan",
    "write",
]
