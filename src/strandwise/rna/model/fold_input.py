"""The input of one fold: a sequence region with its hard constraints and probing scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from strandwise.rna.kernels.bytecode_format import NEGATIVE_INFINITY, PADDING
from strandwise.rna.kernels.initialization import ANY_PARTNER, NO_ALLOWED_PARTNER
from strandwise.rna.model.nucleotides import CODE_COUNT, PAIR_CODES

# Hard constraints on one base. A non-negative value is the position of its required partner.
FREE, UNPAIRED, PAIRED, PAIRED_DOWNSTREAM, PAIRED_UPSTREAM = range(-1, -6, -1)


@dataclass(frozen=True)
class FoldInput:
    """Positions `start` to `stop` of `codes`. Flanking bases contribute dangling ends only.

    Args:
        codes: The base codes of the region and its flanks.
        start: The index in `codes` of the region's first base.
        stop: The index after its last base.
        constraints: For each of `codes`, the required partner or one of the constants above.
        probing: For each of `codes`, the score added for each stack that contains the base.
        array_offset: The position of `codes[0]` in the full sequence.
    """

    codes: np.ndarray
    start: int
    stop: int
    constraints: np.ndarray | None = None
    probing: np.ndarray | None = None
    array_offset: int = 0

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def origin(self) -> int:
        """The position of the region's first base in the full sequence."""
        return self.array_offset + self.start

    def extract_region(self, start: int, stop: int) -> Self:
        """Return positions `start` to `stop` of this region, with PADDING flanking bases."""
        first = max(0, self.start + start - PADDING)
        retained = slice(first, self.start + stop + PADDING)
        return replace(
            self,
            codes=self.codes[retained],
            start=self.start + start - first,
            stop=self.start + stop - first,
            constraints=None if self.constraints is None else self.constraints[retained],
            probing=None if self.probing is None else self.probing[retained],
            array_offset=self.array_offset + first,
        )

    @property
    def has_constraints(self) -> bool:
        return self.constraints is not None or self.probing is not None

    @property
    def allows_open_chain(self) -> bool:
        return self.constraints is None or bool(
            self._get_unpaired_mask()[self.start : self.stop].all()
        )

    def compute_pairing_probability(self) -> float:
        """Return the probability that two random bases of the region can pair: 3/8 if uniform."""
        counts = np.bincount(self.codes[self.start : self.stop], minlength=CODE_COUNT).tolist()
        return sum(counts[first] * counts[second] for first, second in PAIR_CODES) / len(self) ** 2

    def _get_constraints(self) -> np.ndarray:
        return np.full(len(self.codes), FREE) if self.constraints is None else self.constraints

    def _get_unpaired_mask(self) -> np.ndarray:
        constraints = self._get_constraints()
        return (constraints == FREE) | (constraints == UNPAIRED)

    def score_unpaired(self, score: int) -> np.ndarray:
        """Return `score` for each base of the region, or minus infinity if it must pair."""
        return np.where(self._get_unpaired_mask()[self.start : self.stop], score, NEGATIVE_INFINITY)

    def copy_to_padded_row(self, values: np.ndarray, row: np.ndarray) -> None:
        """Copy `values`, which align with `codes`, into `row` with `start` at index PADDING."""
        first = max(0, self.start - PADDING)
        source = values[first : self.start - PADDING + len(row)]
        destination = first - self.start + PADDING
        row[destination : destination + len(source)] = source

    def build_constraint_rows(self, stride: int) -> np.ndarray:
        """Return an array of shape (4, stride), with the region's first base at index PADDING.

        Its rows are the score of leaving a base unpaired, the probing score of a base and its 3'
        neighbour, and the allowed 3' and 5' partner.
        """
        constraints, rows = self._get_constraints(), np.zeros((4, stride), int)
        unpaired, stacked, downstream_partners, upstream_partners = rows
        self.copy_to_padded_row(np.where(self._get_unpaired_mask(), 0, NEGATIVE_INFINITY), unpaired)
        if self.probing is not None:
            self.copy_to_padded_row(self.probing, stacked)
            stacked[:-1] += stacked[1:]
        partners = np.where(
            constraints >= self.origin, constraints - self.origin, NO_ALLOWED_PARTNER
        )
        has_any_partner = (constraints == FREE) | (constraints == PAIRED)
        for row, direction in (
            (downstream_partners, PAIRED_DOWNSTREAM),
            (upstream_partners, PAIRED_UPSTREAM),
        ):
            self.copy_to_padded_row(
                np.where(has_any_partner | (constraints == direction), ANY_PARTNER, partners), row
            )
        return rows
