"""BED6 output of a genome scan."""

from strandwise.rna.results import Knot

MAX_BED_SCORE = 1000


def format_hit(hit: Knot) -> str:
    """Return one line, whose score is the gain in hundredths of a kcal/mol."""
    label = f"gain={hit.gain:.2f}" + ("" if hit.z is None else f";z={hit.z:.2f}")
    score = min(round(100 * hit.gain), MAX_BED_SCORE)
    return f"{hit.name}\t{hit.start}\t{hit.end}\t{label}\t{score}\t{hit.strand}\n"
