"""The loop energies of PKNOTS 1.1 as grammar terms. Scores are in -0.001 kcal/mol."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.grammar.affine_expressions import AffineExpression
from strandwise.rna.model.grammar.terms import ScoreSum, index_by_bases, index_series
from strandwise.rna.model.nucleotides import CAN_PAIR
from strandwise.rna.model.parameter_tables import build_pair_score_table

MAX_TABULATED_SIZE = 30  # larger loops are extrapolated


def to_score(kcal: float) -> int:
    return round(-1000 * kcal)


def compute_size_tenths(tables: dict[str, Any], kind: str, sizes: np.ndarray) -> np.ndarray:
    """Return the size term of a `kind` loop in -0.1 kcal/mol, or minus infinity if too small."""
    tabulated = np.round(-10 * np.array(tables["size"][kind]))
    extrapolation = np.trunc(
        -10 * tables["long_loop"] * np.log(np.maximum(sizes / MAX_TABULATED_SIZE, 1))
    )
    tenths = tabulated[np.clip(sizes, 0, MAX_TABULATED_SIZE)] + extrapolation
    if kind == "interior":
        tenths -= round(10 * tables["interior_loop"])
    return np.where(sizes >= {"hairpin": 4, "bulge": 2, "interior": 3}[kind], tenths, -np.inf)


def iterate_interior_plateaus(tables: dict[str, Any], max_size: int) -> Iterator[int]:
    """Yield the sizes at which the extrapolated interior loop score increases. It never falls."""
    step = 0
    while (
        size := math.ceil(MAX_TABULATED_SIZE * math.exp(step / (-10 * tables["long_loop"])))
    ) <= max_size:
        yield size
        step += 1


def compute_size_series(tables: dict[str, Any], sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Return each loop kind's size scores, at full weight and at the pseudoknot weight."""
    series = {}
    for kind in tables["size"]:
        tenths = compute_size_tenths(tables, kind, sizes)
        for weight in (100, round(100 * tables["knot_weight"])):
            series[f"{kind} x{weight}"] = weight * tenths
    return series


class PknotsLoopEnergies:
    """The loop terms scaled by `weight`: 1 in nested structure, `knot_weight` in a pseudoknot.

    `unpaired` is the score of an unpaired base in that context, dangling or not.
    """

    def __init__(
        self, tables: dict[str, Any], weight: float, unpaired: int, constraints: ConstraintTerms
    ) -> None:
        self.weight_percent = round(100 * weight)
        self._unpaired = unpaired
        self.constraints = constraints
        self._tables = tables
        self.score_stack = index_by_bases(self._scale_table("stack"))
        self.score_hairpin_mismatch = index_by_bases(self._scale_table("hairpin_mismatch"))
        self.score_interior_mismatch = index_by_bases(self._scale_table("interior_mismatch"))
        self._dangle5 = index_by_bases(self._scale_table("dangle5"))
        self._dangle3 = index_by_bases(self._scale_table("dangle3"))

    def _scale_table(self, name: str) -> np.ndarray:
        return self.weight_percent * build_pair_score_table(self._tables[name], 10)

    def _scale_energy(self, kcal: float) -> int:
        return self.weight_percent * round(-10 * kcal)

    def score_size(self, kind: str, size: AffineExpression) -> ScoreSum:
        return index_series(f"{kind} x{self.weight_percent}")(size)

    def score_unpaired(self, *positions: AffineExpression) -> ScoreSum:
        return self._unpaired * len(positions) + self.constraints.allow_unpaired(*positions)

    def score_dangle5(
        self, base: AffineExpression, first: AffineExpression, last: AffineExpression
    ) -> ScoreSum:
        """Score an unpaired `base` that dangles 5' of the pair (first, last)."""
        return self.score_unpaired(base) + self._dangle5(first, last, base)

    def score_dangle3(
        self, base: AffineExpression, first: AffineExpression, last: AffineExpression
    ) -> ScoreSum:
        """Score an unpaired `base` that dangles 3' of the pair (first, last)."""
        return self.score_unpaired(base) + self._dangle3(first, last, base)

    def score_flush_stack(self, *dangles: int) -> int:
        """Return the coaxial stacking bonus, which is 0 if any of `dangles` is set."""
        return 0 if any(dangles) else self._scale_energy(self._tables["flush_coaxial"])

    def iterate_small_loops(
        self, i: AffineExpression, j: AffineExpression
    ) -> Iterator[tuple[AffineExpression, AffineExpression, ScoreSum]]:
        """Yield (k, l, score) for a stack, both 1-nt bulges and the 1 x 1 loop."""
        constraints = self.constraints
        yield i + 1, j - 1, self.score_stack(i, j, i + 1, j - 1) + constraints.score_probing(i, j)
        bulge = self._scale_energy(self._tables["size"]["bulge"][1])
        yield (
            i + 2,
            j - 1,
            bulge + self.score_stack(i, j, i + 2, j - 1) + constraints.allow_unpaired(i + 1),
        )
        yield (
            i + 1,
            j - 2,
            bulge + self.score_stack(i, j, i + 1, j - 2) + constraints.allow_unpaired(j - 1),
        )
        mismatch = index_by_bases(np.where(CAN_PAIR, -np.inf, 0))(i + 1, j - 1)
        mismatch += self._scale_energy(self._tables["interior_loop"]) + constraints.allow_unpaired(
            i + 1, j - 1
        )
        sides = self.score_stack(i, j, i + 1, j - 1) + self.score_stack(j - 2, i + 2, j - 1, i + 1)
        yield i + 2, j - 2, mismatch + sides
