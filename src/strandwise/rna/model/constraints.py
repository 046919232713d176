"""Hard constraints in ViennaRNA's notation, with further bracket types for crossing pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from strandwise.errors import InputError
from strandwise.rna.kernels import structure_validation as validation
from strandwise.rna.model.fold_input import (
    FREE,
    PAIRED,
    PAIRED_DOWNSTREAM,
    PAIRED_UPSTREAM,
    UNPAIRED,
)
from strandwise.rna.model.nucleotides import CAN_PAIR
from strandwise.rna.model.pair_table import NO_PARTNER, parse_dot_bracket
from strandwise.seq import RNA

_CODES_BY_SYMBOL = {
    ".": FREE,
    "x": UNPAIRED,
    "|": PAIRED,
    "<": PAIRED_DOWNSTREAM,
    ">": PAIRED_UPSTREAM,
}


def normalize_sequence(sequence: str) -> str:
    """Return `sequence` in upper case, with U for T."""
    return sequence.upper().replace("T", "U")


@dataclass(frozen=True)
class ConstraintSet:
    """One constraint for all records, or one for each.

    Attributes:
        shared_constraint: The constraint of every record, if there is only one.
        by_name: For each name, the constraint under each normalised sequence. The sequence is
            empty if the file omits it, and the constraint is None for an unconstrained record.
        source: The file to name in messages.
    """

    shared_constraint: str | None = None
    by_name: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    source: str = ""

    def get_constraint(self, name: str, sequence: str) -> str | None:
        """Return a record's constraint. Its sequence selects among records of the same name."""
        if self.shared_constraint is not None:
            return self.shared_constraint
        candidates, key = self.by_name.get(name, {}), normalize_sequence(sequence)
        if len(candidates) == 1:
            return next(iter(candidates.values()))
        if key not in candidates:
            raise InputError(f"{self.source} has no constraint for it; add one under '>{name}'")
        return candidates[key]


def encode_constraint(constraint: str, length: int, start: int) -> np.ndarray:
    """Return, for each of `length` bases, its required partner or its constraint code.

    Messages count positions from `start` + 1.
    """
    if len(constraint) != length:
        raise InputError(
            f"the constraint has {len(constraint)} positions but the sequence has {length}; "
            f"position {start + min(len(constraint), length) + 1} is in only one of them"
        )
    partners = parse_dot_bracket(constraint, "".join(_CODES_BY_SYMBOL), start).tolist()
    return np.array(list(map(_CODES_BY_SYMBOL.get, constraint, partners)), int)


def describe_violations(
    codes: np.ndarray,
    partners: np.ndarray,
    offsets: np.ndarray,
    starts: Sequence[int],
    min_pair_span: int,
    max_span: int | None,
) -> dict[int, str]:
    """Return the reason, by index, for each structure whose pairs no energy model can derive.

    Args:
        codes: The concatenated sequences, each followed by one separator position.
        partners: The pair table over `codes`. Any negative value means no required partner.
        offsets: The start of each structure in `codes`, followed by the total length.
        starts: The position of each structure in its record, for the messages.
        min_pair_span: The minimum j - i of a base pair.
        max_span: The maximum length of a pseudoknot: 0 for none, and None for no limit.
    """
    scratch = np.empty((validation.SCRATCH_ROW_COUNT, len(codes)), np.int64)
    violations = np.full((len(starts), 3), validation.VALID)
    span_limit = len(codes) if max_span is None else min(max_span, len(codes))
    partners = np.maximum(partners, NO_PARTNER)
    validation.find_violations(
        codes, partners, offsets, CAN_PAIR, min_pair_span, span_limit, scratch, violations
    )
    reasons = {}
    for index in np.flatnonzero(violations[:, 0]).tolist():
        violation, i, j = violations[index].tolist()
        shift = starts[index] - offsets[index] + 1
        pair = f"positions {shift + i} and {shift + j}"
        pseudoknot = f"the pseudoknot at position {shift + i}"
        if violation == validation.NONCANONICAL_PAIR:
            reason = f"{pair} are {' and '.join(RNA.decode(codes[[i, j]]))}, which cannot pair"
        elif violation == validation.HAIRPIN_TOO_SHORT:
            reason = f"{pair} enclose fewer than the {min_pair_span - 1} bases that a hairpin needs"
        elif violation == validation.OUTSIDE_RIVAS_EDDY_CLASS:
            reason = f"{pseudoknot} is outside the Rivas-Eddy class"
        elif max_span == 0:
            reason = f"{pseudoknot} is not allowed, as only nested pairs are enabled"
        else:
            reason = f"{pseudoknot} spans {j - i + 1} bases, more than max_knot_span ({max_span})"
        reasons[index] = reason
    return reasons
