"""Compiles every kernel of `strandwise.pair` by running small inputs."""

import numpy as np

from strandwise.alignment.keywords import ScoringKeywords
from strandwise.pair import align, scan, search
from strandwise.pair.formats.paf import format_paf
from strandwise.pair.formats.pairwise_text import format_pairwise_text
from strandwise.pair.formats.sam import format_sam


def warmup() -> None:
    """Compile the kernels for each element type, gap model and output format."""
    sequence = "".join(np.random.default_rng(0).choice(list("ACGT"), 2200))
    prefix = sequence[:100]
    align(prefix, prefix)
    list(scan(prefix, sequence))
    for scale in (1, 50, 2000):  # larger scores need wider lanes
        # With this mismatch penalty the two gap models differ, and use different kernels.
        scoring = ScoringKeywords(
            match=2 * scale, mismatch=5 * scale, gap_open=7 * scale, gap_extend=2 * scale
        )
        list(align([prefix, sequence], sequence[::-1], **scoring))
        list(search(prefix, [prefix] * 64, **scoring))
        for merged_gaps in (False, True):
            list(scan(prefix, sequence, threshold=50 * scale, merged_gaps=merged_gaps, **scoring))
    list(scan(prefix, sequence * 400, threshold=201, threads=1))  # uses the coarse bound
    list(scan(prefix, sequence, threshold=50, waterman_eggert=True, cigar=True))
    align(sequence * 2, sequence[::-1] * 2, edit_distance=True)
    batches = list(align([prefix], [prefix]).iter_batches())
    for format_batches in (format_paf, format_sam, format_pairwise_text):
        list(format_batches(batches))
