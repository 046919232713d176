"""Overlapping windows that together contain every interval up to a maximum span."""

from collections.abc import Iterator

from strandwise.rna.model.fold_input import FoldInput

# The measured exponent of a sparse fill's time in the length. It makes windows of
# exponent / (exponent - 1) = 1.27 spans the cheapest per base.
TIME_EXPONENT = 4.7
# A cell that closes a pseudoknot may also cover the enclosing pair on which it stacks.
CLOSURE_OVERHANG = 2


def get_window_length(max_span: int) -> int:
    return max(round(max_span * TIME_EXPONENT / (TIME_EXPONENT - 1)), max_span + 16)


def iterate_windows(fold_input: FoldInput, max_span: int) -> Iterator[FoldInput]:
    """Yield windows from 5' to 3'.

    An interval of `max_span + CLOSURE_OVERHANG` bases lies within the last window that starts at
    or before it.
    """
    length = get_window_length(max_span)
    for start in range(0, len(fold_input), length - max_span - CLOSURE_OVERHANG + 1):
        yield fold_input.extract_region(start, min(start + length, len(fold_input)))
        if start + length >= len(fold_input):
            return
