"""Compiles the RNA kernels and the bytecode of each grammar."""

import itertools

from strandwise.rna.algorithms.compiler.program import PseudoknotMode
from strandwise.rna.algorithms.compiler.program_cache import get_program
from strandwise.rna.api.compare import compare
from strandwise.rna.api.consensus import consensus
from strandwise.rna.api.energy import energy
from strandwise.rna.api.ensemble import ensemble
from strandwise.rna.api.fold import fold
from strandwise.rna.api.scan import scan
from strandwise.rna.formats.structure_files import format_structures, parse_structures
from strandwise.rna.model.registry import MODEL_CLASSES, load_model

_HAIRPIN, _PSEUDOKNOT = "GGGGGAAAACCCCC", "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"


def warmup() -> None:
    """Run each public function on a small input."""
    structures = list(fold([_HAIRPIN] * 100, threads=1))  # enough for the batch kernel
    list(compare(energy(structures), structures))
    stockholm_text = b"".join(format_structures([fold(_HAIRPIN)], "stockholm")).decode()
    list(parse_structures(stockholm_text.splitlines(keepends=True), "warm-up"))
    for knots in (True, False):
        ensemble(_PSEUDOKNOT, knots=knots, samples=20)
    list(consensus([_PSEUDOKNOT, _PSEUDOKNOT.replace("AAAA", "AUUA")]))
    list(scan(_HAIRPIN, shuffles=0))
    for name, mode, has_constraints in itertools.product(
        MODEL_CLASSES, PseudoknotMode, (False, True)
    ):
        get_program(load_model(name), mode, has_constraints)
