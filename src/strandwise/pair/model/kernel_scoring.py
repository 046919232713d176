"""A scoring scheme as kernel arguments, and the score range that it needs."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from strandwise.alignment.modes import LOCAL
from strandwise.alignment.scoring import Scoring, ScoringOptions
from strandwise.alignment.substitution_matrices import is_built_in
from strandwise.pair.kernels.striped_rows import (
    PADDING_SCORE_INDEX,
    ROW_PADDING,
    TABLE_WIDTH,
    AffineCosts,
)
from strandwise.seq.alphabet import Alphabet


@dataclass(frozen=True, eq=False)
class KernelScoring:
    """`scoring.matrix[a, b]` scores row code a against column code b.

    With `merged_gaps` there is one gap state, so a gap may change direction without reopening.
    With `is_edit_distance`, every edit scores -1 and ambiguity codes are ordinary letters.
    """

    scoring: Scoring
    merged_gaps: bool = False
    is_edit_distance: bool = False

    @property
    def is_unambiguous(self) -> np.ndarray:
        """Whether each code can form an identity."""
        return self.scoring.is_unambiguous | self.is_edit_distance

    @property
    def _max_gap_open(self) -> int:
        return (self.scoring.long_gap or (self.scoring.gap_open,))[0]

    @functools.cached_property
    def costs(self) -> AffineCosts:
        scoring = self.scoring
        long_gap_open, long_gap_extend = scoring.long_gap or (0, 0)
        return AffineCosts(
            gap_open=scoring.gap_open,
            gap_extend=scoring.gap_extend,
            merged_gaps=int(self.merged_gaps),
            alphabet_size=scoring.alphabet.size,
            unambiguous_codes=sum(1 << int(code) for code in np.flatnonzero(self.is_unambiguous)),
            overflow_margin=self.overflow_margin,
            long_gap_open=long_gap_open,
            long_gap_extend=long_gap_extend,
        )

    @property
    def gap_models_agree(self) -> bool:
        """Whether merged gaps change no score: no residue pair costs more than two extensions."""
        return self.scoring.min_score >= -2 * self.scoring.gap_extend

    @functools.cached_property
    def transposed(self) -> "KernelScoring":
        """The scheme with rows and columns exchanged."""
        return replace(self, scoring=replace(self.scoring, matrix=self.scoring.matrix.T))

    @functools.cached_property
    def _tables(self) -> dict[DTypeLike, np.ndarray]:
        return {}

    def get_table(self, dtype: DTypeLike) -> np.ndarray:
        """Return the matrix in rows of TABLE_WIDTH, followed by the score of padding."""
        if dtype not in self._tables:
            table, size = np.full(PADDING_SCORE_INDEX + 1, -1, dtype), self.costs.alphabet_size
            table[:-1].reshape(-1, TABLE_WIDTH)[:size, :size] = self.scoring.matrix
            self._tables[dtype] = table
        return self._tables[dtype]

    @functools.cached_property
    def overflow_margin(self) -> int:
        """How far the intermediate values of a striped row may exceed its scores."""
        scoring = self.scoring
        gap_margin = 3 * self._max_gap_open + 2 * ROW_PADDING * scoring.gap_extend
        return gap_margin + max(scoring.max_score, -scoring.min_score) + 2

    def compute_floor(self, dtype: DTypeLike) -> int:
        """Return a value below every score that `compute_required_range` admits in `dtype`."""
        max_value = min(int(np.iinfo(np.dtype(dtype).name).max), 1 << 61)
        return self.overflow_margin - 2 * self._max_gap_open - max_value

    def compute_required_range(self, mode: int, height: Any, width: Any) -> Any:
        """Return the magnitude that an element type must hold, for scalar or array sizes.

        Local scores are not included: kernels detect their overflow.
        """
        if mode == LOCAL:
            return self.overflow_margin + 0 * height
        max_loss = (height + width) * self.scoring.gap_extend
        max_gain = np.minimum(height, width) * self.scoring.max_score
        return self.overflow_margin + np.maximum(max_loss, max_gain)

    def compute_max_span(self, lengths: Any) -> Any:
        """Return the most columns that a positive-scoring path over `lengths` rows can cover."""
        min_gap_extend = self.costs.long_gap_extend or self.costs.gap_extend
        return lengths + lengths * max(self.scoring.max_score, 0) // min_gap_extend


@functools.lru_cache(64)
def _build_cached(options: ScoringOptions, alphabet: Alphabet, merged_gaps: bool) -> KernelScoring:
    return KernelScoring(options.resolve(alphabet), merged_gaps)


def get_kernel_scoring(
    options: ScoringOptions, inferred_alphabet: Alphabet, merged_gaps: bool = False
) -> KernelScoring:
    """Return a cached scheme, unless the options name a matrix file, which may have changed."""
    is_cacheable = options.matrix is None or is_built_in(options.matrix)
    build = _build_cached if is_cacheable else _build_cached.__wrapped__
    return build(options, inferred_alphabet, merged_gaps)


@functools.lru_cache(64)
def get_edit_distance_scoring(alphabet: Alphabet) -> KernelScoring:
    """Return the scheme whose score is the negated Levenshtein distance."""
    alphabet = replace(alphabet, symbols=alphabet.symbols + alphabet.ambiguous, ambiguous="")
    matrix = np.eye(alphabet.size, dtype=np.int32) - 1
    return KernelScoring(Scoring(alphabet, matrix, 1, 1), is_edit_distance=True)
