"""The options that folding, scanning and energy evaluation share."""

from dataclasses import dataclass

import numpy as np

from strandwise.errors import InputError
from strandwise.rna.model.constraints import ConstraintSet, describe_violations, encode_constraint
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.probing import ProbingData

MAX_LENGTH_WITHOUT_SPAN_LIMIT = 200
DEFAULT_MAX_SPAN = 100


@dataclass(frozen=True)
class PreparedRegion:
    """The part of a record to fold, which begins at position `start` of that record."""

    sequence: str
    start: int
    fold_input: FoldInput


@dataclass(frozen=True)
class FoldOptions:
    """Validated options, with their files loaded.

    Attributes:
        model: The energy model.
        max_knot_span: The maximum pseudoknot length: 0 for none, and None for the default.
        constraints: The hard constraints, if any.
        probing: The probing data, if any.
        region: The 0-based, half-open part of each record to use, or None for all of it.
    """

    model: EnergyModel
    max_knot_span: int | None = None
    constraints: ConstraintSet | None = None
    probing: ProbingData | None = None
    region: tuple[int, int] | None = None

    def get_max_span(self, length: int) -> int | None:
        """Return the pseudoknot limit for `length` bases: 0 for none, and None for no limit."""
        if self.max_knot_span is None:
            return DEFAULT_MAX_SPAN if length > MAX_LENGTH_WITHOUT_SPAN_LIMIT else None
        return None if self.max_knot_span >= max(length, 1) else self.max_knot_span

    def prepare_region(
        self, name: str, sequence: str, codes: np.ndarray, offset: int = 0
    ) -> PreparedRegion:
        """Extract the region of a record, with its constraints and probing scores.

        `offset` is the position of `sequence` in a longer record that it was extracted from.

        Raises:
            InputError: The region, the constraint or the probing data do not fit the record.
        """
        start, stop = self.region or (0, len(codes))
        if stop > len(codes):
            raise InputError(f"the region ends at {stop}, but the record has {len(codes)} bases")
        constraint_codes = probing_scores = None
        constraint = self.constraints and self.constraints.get_constraint(name, sequence)
        if isinstance(constraint, str):
            constraint = constraint[start:stop] if len(constraint) == len(codes) else constraint
            constraint_codes = encode_constraint(constraint, stop - start, start)
            self._validate_required_pairs(codes[start:stop], constraint_codes, start)
        if self.probing:
            for profile in self.probing.get_profiles(name).values():
                if start > 0 and profile.length == stop - start:
                    raise InputError(
                        f"{profile.source} ends at position {profile.length}, the length of the "
                        "region; number its positions along the whole record"
                    )
            scores = self.probing.compute_scores(name, sequence, offset)
            probing_scores = None if scores is None else scores[start:stop]
        fold_input = FoldInput(codes[start:stop], 0, stop - start, constraint_codes, probing_scores)
        return PreparedRegion(sequence[start:stop], offset + start, fold_input)

    def _validate_required_pairs(self, codes: np.ndarray, partners: np.ndarray, start: int) -> None:
        offsets, max_span = np.array([0, len(codes) + 1]), self.get_max_span(len(codes))
        if reasons := describe_violations(
            codes, partners, offsets, [start], self.model.min_pair_span, max_span
        ):
            raise InputError(f"the constraint cannot be met: {reasons[0]}")
