"""Scores given structures under the default model by loop decomposition, without a fill."""

from typing import Any

import numpy as np

from strandwise.rna.kernels import loop_decomposition as tree
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.default.loop_energies import LoopEnergies
from strandwise.rna.model.nucleotides import encode_kmers


def score_leaf(loops: LoopEnergies, kind: int, i: Any, j: Any, x: int, y: int) -> Any:
    """Return the score of a leaf of the loop tree."""
    match kind:
        case tree.CONSTANT:
            return loops.get_constant(tree.CONSTANT_NAMES[x]) * i
        case tree.HAIRPIN:
            return loops.score_hairpin(i, j, x or None)
        case tree.TWO_LOOP:
            return loops.score_two_loop(i, j, x, y)
        case tree.MULTILOOP:
            return loops.score_multiloop_closure(i, j)
        case tree.HELIX_END:
            return loops.score_helix_end(i, j)
        case tree.BAND_STACK:
            return loops.score_band_stack(i, j)
        case tree.PSEUDOKNOT_SPAN:
            return loops.score_pseudoknot_span(i, j)
        case tree.BAND_LOOP:
            return loops.score_band_loop(i, j, x, y)
        case tree.BAND_OUTER_END:
            return loops.score_band_outer_end(i, j)
        case tree.BAND_INNER_END:
            return loops.score_band_inner_end(i, j)
        case tree.LINKER:
            return loops.score_linker(("loop1", "loop3")[x], i, j)
    return loops.score_junction(i, j, x)


class ArrayScores:
    """The `ParameterSource` that returns the scores at arrays of positions."""

    def __init__(self, model: DefaultModel, codes: np.ndarray, probing: np.ndarray | None) -> None:
        self._model, self._tables = model, model.parameters.arrays
        self.get_by_size = model.parameters.get_by_size
        self._codes, self._probing = codes, probing  # index -1 is a separator too
        self._sums: dict[str, np.ndarray] = {}

    def get_constant(self, table: str, *index: Any) -> Any:
        return self._tables[table][index]

    def get_by_bases(self, table: str, *positions: Any) -> Any:
        return self.get_constant(table, *(self._codes[position] for position in positions))

    def sum_by_base(self, table: str, before: Any, after: Any) -> Any:
        if table not in self._sums:
            self._sums[table] = self._tables[table].take(self._codes).cumsum()
        return self._sums[table][after - 1] - self._sums[table][before]

    def get_special_hairpin(self, i: Any, size: int) -> Any:
        loop_codes = self._codes[i[:, None] + np.arange(size + 2)]
        return self._model.special_hairpin_tables[size][encode_kmers(loop_codes, size + 2)[:, 0]]

    def get_probing_score(self, i: Any, j: Any) -> Any:
        return 0 if self._probing is None else self._probing[[i, i + 1, j - 1, j]].sum(0)


class LoopDecomposition:
    """The loops of structures with canonical pairs, concatenated with a separator after each."""

    def __init__(
        self,
        model: DefaultModel,
        codes: np.ndarray,
        partners: np.ndarray,
        offsets: np.ndarray,
        probing: np.ndarray | None = None,
    ) -> None:
        self._starts, ends = offsets[:-1], offsets[1:] - 1
        nodes = np.empty((tree.MAX_NODES_PER_BASE * len(partners), tree.NODE_SIZE), np.int64)
        node_count = np.zeros(1, np.int64)
        tree.build_loop_trees(
            partners, ends, np.empty((3, len(partners)), np.int64), nodes, node_count
        )
        self._nodes = nodes[: node_count[0]]
        self._scores, self._is_selected = np.zeros(node_count[0]), np.empty(node_count[0], bool)
        self._score_leaves(LoopEnergies(ArrayScores(model, codes, probing)))
        tree.sum_tree_scores(
            self._nodes, self._scores, np.full(node_count[0], -1), self._is_selected
        )

    def _score_leaves(self, loops: LoopEnergies) -> None:
        """Score the leaves, with one vectorised call for those that differ only in position."""
        leaves, i, j, shapes = np.empty((4, len(self._nodes)), np.int64)
        shapes = shapes[: tree.list_leaves(self._nodes, leaves, i, j, shapes)]
        # NumPy radix-sorts 16-bit integers, which is several times faster.
        shapes = shapes.astype(np.min_scalar_type(shapes.max(initial=0)))
        order = shapes.argsort(kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(shapes.take(order))) + 1):
            if len(group):
                _, kind, _, _, *rest = self._nodes[leaves[group[0]]].tolist()
                scores = score_leaf(loops, kind, i.take(group), j.take(group), *rest)
                self._scores[leaves.take(group)] = scores

    def get_total_scores(self) -> np.ndarray:
        return self._scores[self._nodes[:, tree.PARENT] < 0].astype(int)

    def list_loops(self) -> np.ndarray:
        """Return columns (structure, loop kind, first base, last base, score), from 5' to 3'."""
        indices = np.flatnonzero(self._is_selected & (self._nodes[:, tree.KIND] == tree.LOOP))
        indices = indices[self._nodes[indices, tree.I].argsort(kind="stable")]
        _, _, first, last, names, _ = self._nodes[indices].T
        structure_indices = self._starts.searchsorted(first, "right") - 1
        positions = (position - self._starts[structure_indices] for position in (first, last))
        return np.array([structure_indices, names, *positions, self._scores[indices].astype(int)])

    def list_leaves(self) -> list[list[int]]:
        """Return the `score_leaf` arguments of each leaf that contributes to a total."""
        is_selected = self._is_selected & (self._nodes[:, tree.KIND] >= tree.CONSTANT)
        return self._nodes[is_selected, tree.KIND :].tolist()
