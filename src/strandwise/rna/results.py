"""The results of the public RNA functions."""

import functools
import io
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from strandwise.errors import InputError
from strandwise.rna.model.pair_table import list_crossing_pairs, list_pairs, parse_dot_bracket

if TYPE_CHECKING:
    from strandwise.rna.plotting.panel import Panel
    from strandwise.seq.alignments import InputAlignment


@dataclass(frozen=True)
class Structure:
    """A sequence and its secondary structure. A notebook displays it as an arc diagram.

    Attributes:
        name: The record's name.
        sequence: The bases, as they were typed.
        structure: The dot-bracket string, with one symbol for each base.
        energy: The free energy in kcal/mol, or None if it is unknown.
        max_knot_span: The limit on pseudoknot length under which the structure was predicted:
            0 for nested structures only, and None for no limit.
        start: The 0-based position of `sequence` in the record that it was extracted from.
        description: The rest of the record's header line.
        gain: How far `energy` is below that of the best nested structure, in kcal/mol. Only `fold`
            computes it. It is None if the constraint allows no nested structure.
        rank: From `fold`: 1 for the optimum, and from 2 for suboptimal structures.
        optimal: Whether `energy` is proven to be the minimum under `max_knot_span`. It is False for
            a result of the long-range search. Only `fold` sets it, for rank 1.

    Raises:
        InputError: `structure` and `sequence` differ in length.
    """

    name: str
    sequence: str
    structure: str
    energy: float | None = None
    max_knot_span: int | None = None
    start: int = 0
    description: str = field(default="", repr=False)
    gain: float | None = field(default=None, compare=False)
    rank: int | None = field(default=None, compare=False)
    optimal: bool | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if len(self.structure) != len(self.sequence):
            position = self.start + min(len(self.structure), len(self.sequence)) + 1
            raise InputError(
                f"the structure has {len(self.structure)} positions but the sequence has "
                f"{len(self.sequence)}; position {position} is in only one of them"
            )

    @functools.cached_property
    def partners(self) -> np.ndarray:
        """The pair table: for each position of `sequence`, its 0-based partner, or -1."""
        return parse_dot_bracket(self.structure, offset=self.start)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The base pairs (i, j) with i < j, as 0-based positions in `sequence`."""
        return list_pairs(self.partners)

    @property
    def crossing_pairs(self) -> list[tuple[int, int]]:
        """The base pairs that cross another, and so belong to a pseudoknot."""
        return list_crossing_pairs(self.partners)

    def build_panel(self) -> "Panel":
        """Return the data of a diagram of this structure."""
        from strandwise.rna.plotting.panel import Panel

        return Panel(self.name, self.sequence, self.partners, self.start, self.energy)

    def _repr_svg_(self) -> str:
        from strandwise.rna.plotting.figure import build_figure

        svg = io.StringIO()
        build_figure([self.build_panel()], "arc").savefig(svg, format="svg", bbox_inches="tight")
        return svg.getvalue()


@dataclass(frozen=True, kw_only=True)
class Ensemble(Structure):
    """A Boltzmann ensemble, and its maximum expected accuracy (MEA) structure.

    The attributes that it inherits from `Structure` describe the MEA structure, whose `energy` is
    None in the rare case that it is outside the model.

    Attributes:
        ensemble_energy: The ensemble free energy, -RT ln Z, in kcal/mol.
        knot_probability: The probability that the molecule has at least one pseudoknot.
        probabilities: The entries (i, j, probability) of the base pairs that reach
            `min_probability`, sorted, with 0-based positions i < j in `sequence`.
        confidence: For each base, the probability of its state in `structure`: paired with that
            partner, or unpaired.
        samples: Dot-bracket strings, drawn independently by their Boltzmann weights.
    """

    ensemble_energy: float
    knot_probability: float
    probabilities: list[tuple[int, int, float]] = field(repr=False, hash=False)
    confidence: list[float] = field(repr=False, hash=False)
    samples: list[str] = field(repr=False, hash=False)

    def build_panel(self) -> "Panel":
        """Return the data of a diagram, with the probabilities and the confidence."""
        base_scores = "confidence", self.confidence
        panel = super().build_panel()
        return replace(panel, base_scores=base_scores, pair_probabilities=self.probabilities)


@dataclass(frozen=True)
class PairSupport:
    """The evidence for one base pair of a `Consensus`.

    Attributes:
        i: The 0-based column of the 5' base.
        j: The 0-based column of the 3' base.
        probability: The estimated probability that the pair is in the true structure.
        covariation: The weighted mean number of differences, from 0 to 2, between two rows' bases
            in these columns. Two rows count as 0 unless both can pair.
        pairing_rows: The number of distinct rows whose two bases can pair.
        pairing_fraction: Their share of the rows' total weight.
    """

    i: int
    j: int
    probability: float
    covariation: float
    pairing_rows: int
    pairing_fraction: float


@dataclass(frozen=True, kw_only=True)
class Consensus(Structure):
    """The consensus structure of an alignment, with one position for each column.

    `sequence` has each column's most frequent base, in lower case where most rows have a gap.
    `energy` is None.

    Attributes:
        row_count: The number of distinct rows that have a base.
        support: The evidence for each of `pairs`.
        conservation: For each column, the weighted fraction of the rows that have its base.
        alignment: The input, which the Stockholm output repeats.
    """

    row_count: int
    support: list[PairSupport] = field(repr=False, hash=False)
    conservation: list[float] = field(repr=False, hash=False)
    alignment: "InputAlignment" = field(repr=False, compare=False)

    def build_panel(self) -> "Panel":
        """Return the data of a diagram, with the conservation."""
        return replace(super().build_panel(), base_scores=("conservation", self.conservation))


def validate_structure(structure: Structure) -> None:
    """Raise `InputError` if the dot-bracket string has an unknown or unbalanced symbol."""
    _ = structure.partners


@dataclass(frozen=True)
class Knot:
    """A locally stable pseudoknot that `scan` found.

    Attributes:
        name: The record's name.
        start: The 0-based first position, on the forward strand.
        end: The position after the last, on the forward strand.
        strand: "+" or "-".
        energy: The minimum free energy of `sequence` folded alone, in kcal/mol.
        gain: How far `energy` is below that of the best nested structure, in kcal/mol.
        z: The z-score of the energy without probing data against dinucleotide shuffles; lower is
            more unusual. None if there are no shuffles or they all have one energy.
        sequence: The bases from 5' to 3' on `strand`.
        structure: The dot-bracket string of `sequence`.
        probability: The probability of a pseudoknot in the ensemble of `sequence` alone. None with
            the pknots model.
        slippery_site: The heptamer X XXY YYZ that ends 4 to 10 bases upstream, if there is one.
        spacer: The number of bases between `slippery_site` and `sequence`.
        score: What hits are ranked by: gain - 0.5 * energy - 0.12 * length, plus 1.8 after a
            slippery site.
        alternative: 0 for the best hit at its locus, and from 1 for those that overlap that hit.
    """

    name: str
    start: int
    end: int
    strand: str
    energy: float
    gain: float
    z: float | None
    sequence: str
    structure: str
    probability: float | None = None
    slippery_site: str | None = None
    spacer: int | None = None
    score: float = 0.0
    alternative: int = 0


@dataclass(frozen=True)
class Loop:
    """One term of a structure's free energy.

    Attributes:
        name: The record's name.
        kind: The loop type, such as "hairpin" or "band stack".
        start: The 0-based first position of the loop.
        end: The position after the last.
        energy: The loop's free energy in kcal/mol.
    """

    name: str
    kind: str
    start: int
    end: int
    energy: float


@dataclass(frozen=True)
class Comparison:
    """The accuracy of a predicted structure. A base pair is correct only if both ends match.

    Attributes:
        name: The record's name.
        sensitivity: The fraction of the reference pairs that are predicted.
        ppv: The positive predictive value: the fraction of the predicted pairs that are correct.
        f1: The harmonic mean of `sensitivity` and `ppv`.
        crossing_sensitivity: `sensitivity` over the pairs that cross another. The three crossing
            metrics are None if neither structure has a pseudoknot.
        crossing_ppv: `ppv` over the pairs that cross another.
        crossing_f1: `f1` over the pairs that cross another.
    """

    name: str
    sensitivity: float
    ppv: float
    f1: float
    crossing_sensitivity: float | None
    crossing_ppv: float | None
    crossing_f1: float | None
