"""A compiled grammar: bytecode that is relocated once a sequence's length is known."""

import enum
from dataclasses import dataclass

import numpy as np

from strandwise.rna.model.grammar.nonterminals import StorageLayout

MAX_BASE_OFFSET = 4  # of a base term's position from its variable, unless that is the lane index
PROFILE_WIDTH = 3  # consecutive positions along the lanes that one profile depends on


class TableKind(enum.Enum):
    """Kinds of offset table. Each maps the value of an index variable to a part of an address."""

    MULTIPLE = enum.auto()  # a multiple of the variable
    BASES = enum.auto()  # a weighted sum of nearby base codes, optionally times the stride
    VECTORS = enum.auto()  # the start of each row in the list of vectors
    ROWS = enum.auto()
    PLANES = enum.auto()
    COLUMNS = enum.auto()


class PseudoknotMode(enum.Enum):
    """The source of a fill's pseudoknot scores."""

    FILLED = enum.auto()  # the gap matrices are filled
    PRECOMPUTED = enum.auto()  # copied from fills of overlapping windows
    NONE = enum.auto()


@dataclass(frozen=True, eq=False)
class Program:
    """The bytecode and the constant data of one grammar.

    Args:
        words: Shape (3, word_count). A word's value is `words[0] + words[1] * stride` plus the
            start of the memory region `words[2]`.
        tables: Maps each offset table's key, (kind, *parameters), to its first row.
        table_row_count: The total number of offset table rows.
        constants: Sequence-independent scores, copied to the start of the cell array.
        profiles: Shape (profile_count, CODE_COUNT ** PROFILE_WIDTH): a score for each k-mer.
        series: The name of each series, and whether it is stored in reverse.
        matrices: The layout of each matrix, in memory order.
        input_matrices: The leading matrices, which hold the hard constraints.
        closure_matrices: The matrices through which nested rules read pseudoknot scores.
        stage_targets: The matrix that each stage writes.
        head_table_count: The number of arrays of candidate list heads.
        min_pair_span: The minimum j - i of a base pair.
        paired_axes: For each matrix, the pairs of axes that form base pairs.
    """

    words: np.ndarray
    tables: dict[tuple, int]
    table_row_count: int
    constants: np.ndarray
    profiles: np.ndarray
    series: list[tuple[str, bool]]
    matrices: dict[str, StorageLayout]
    input_matrices: list[str]
    closure_matrices: list[str]
    stage_targets: list[str]
    head_table_count: int
    min_pair_span: int
    paired_axes: list[list[tuple[int, int]]]

    def get_matrix_index(self, matrix: str) -> int:
        return list(self.matrices).index(matrix)
