"""The default model's one-segment matrices: v (i pairs with j), the multiloop parts, and w."""

from itertools import product
from typing import Any

import numpy as np

from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.default.loop_energies import (
    MAX_INTERIOR_LOOP_SIZE,
    MAX_SMALL_SIDE,
    LoopEnergies,
)
from strandwise.rna.model.grammar.affine_expressions import i, j, l, r, require_equal, s
from strandwise.rna.model.grammar.nonterminals import Grammar, Nonterminal, Retention
from strandwise.rna.model.grammar.terms import ScoreSum, index_table

# The table for each pair of a large two-loop, by the length of its shorter side: 0, 1, or more.
_SIDE_TABLES = ("bulge_end", "narrow_end", "interior_mismatch")


class NestedRules:
    """Adds the nested rules to a grammar. `pseudoknot` is the score of a pseudoknot on i..j."""

    def __init__(
        self,
        grammar: Grammar,
        loops: LoopEnergies,
        constraints: ConstraintTerms,
        pseudoknot: ScoreSum,
    ) -> None:
        self._grammar, self._loops, self._constraints = grammar, loops, constraints
        self._pseudoknot, self._pair = pseudoknot, constraints.allow_pair(i, j)
        self._large_loops = {
            table: self._add_matrix(f"inside {table}", retention=Retention.TEMPORARY)
            for table in _SIDE_TABLES
        }
        # Pair i.j closes a stack, or any other loop.
        self._stacked = self._add_matrix("stacked", retention=Retention.TEMPORARY)
        self._unstacked = self._add_matrix("unstacked", retention=Retention.TEMPORARY)
        # Pair i.j stacks on an enclosing pair, or (v) is the outermost pair of its helix.
        self._within_helix = self._add_matrix("v within a helix", pairs=("ij",))
        self.v = self._add_matrix("v", pairs=("ij",))
        self.helix = loops.score_helix_end(i, j) + self.v()

    def add_all_rules(self) -> None:
        lone_pair = self._loops.get_constant("helix.lone_pair")
        self._within_helix.add_rules(self._stacked(), self._unstacked())
        self.v.add_rules(self._stacked(), lone_pair + self._unstacked())
        self._add_small_two_loops()
        self._add_hairpins()
        self._add_large_two_loops()
        self._add_multiloops()
        self._add_exterior_loop()

    def _add_matrix(self, name: str, **options: Any) -> Nonterminal:
        return self._grammar.add_matrix(name, "ij", self._grammar.require_pair_span(), **options)

    def _add_small_two_loops(self) -> None:
        for x, y in product(range(MAX_SMALL_SIDE + 1), repeat=2):
            unpaired = [i + 1 + offset for offset in range(x)] + [
                j - 1 - offset for offset in range(y)
            ]
            loop = self._pair + self._constraints.allow_unpaired(*unpaired)
            loop += self._loops.score_two_loop(i, j, x, y)
            if x + y == 0:
                self._stacked.add_rules(loop + self._within_helix(i + 1, j - 1))
            else:
                self._unstacked.add_rules(loop + self.v(i + 1 + x, j - 1 - y))

    def _add_hairpins(self) -> None:
        closure = self._pair + self._constraints.allow_unpaired_between(i, j)
        self._unstacked.add_rules(
            (closure + self._loops.score_hairpin(i, j, None)).where(i + 5 < j)
        )
        for size in (3, 4):
            hairpin = closure + self._loops.score_hairpin(i, j, size)
            self._unstacked.add_rules(hairpin.where(*require_equal(j, i + size + 1)))

    def _add_large_two_loops(self) -> None:
        """Add the bulges and interior loops with r and s unpaired bases on their two sides."""
        loops, allow_unpaired = self._loops, self._constraints.allow_unpaired_between
        size_scores = np.zeros((MAX_INTERIOR_LOOP_SIZE + 1,) * 2)
        for x, y in np.ndindex(size_scores.shape):
            if x + y > MAX_SMALL_SIDE:
                size_scores[x, y] = loops.score_two_loop_size(x, y).constant
        first, last = i + 1 + r, j - 1 - s
        loop = index_table(size_scores)(r, s) + allow_unpaired(i, first) + allow_unpaired(last, j)
        loop = loop.where(r + s <= MAX_INTERIOR_LOOP_SIZE)
        for short_side, table in enumerate(_SIDE_TABLES):
            inner_pair = self._add_matrix(f"inner {table}")
            inner_pair.add_rules(self.v() + loops.score_loop_side(table, j, i))
            if table == "interior_mismatch":
                shapes = [(r >= short_side, s >= short_side, r + s > 2 * short_side)]
            else:
                shapes = [
                    (*require_equal(r, short_side), s > MAX_SMALL_SIDE),
                    (*require_equal(s, short_side), r > MAX_SMALL_SIDE),
                ]
            inside = self._large_loops[table]
            inside.add_rules(*((loop + inner_pair(first, last)).where(*shape) for shape in shapes))
            self._unstacked.add_rules(self._pair + loops.score_loop_side(table, i, j) + inside())

    def _add_multiloops(self) -> None:
        """A multiloop encloses two or more branches, or a single pseudoknot."""
        get_constant, allow_unpaired = self._loops.get_constant, self._constraints.allow_unpaired
        unpaired_i = get_constant("multiloop.unpaired") + allow_unpaired(i)
        unpaired_j = get_constant("multiloop.unpaired") + allow_unpaired(j)
        pseudoknot = get_constant("knot.in_multiloop") + self._pseudoknot
        branch = self._add_matrix("branch")
        branch.add_rules(get_constant("multiloop.helix") + self.helix, pseudoknot)
        two_or_more = self._add_matrix("two or more branches")
        one_or_more = self._add_matrix("one or more branches")
        two_or_more.add_rules(
            one_or_more(i, l - 1) + branch(l, j), two_or_more(i, j - 1) + unpaired_j
        )
        one_or_more.add_rules(branch(), two_or_more())
        single_pseudoknot = self._add_matrix("single pseudoknot", requires_pseudoknots=True)
        single_pseudoknot.add_rules(pseudoknot)
        for matrix in (one_or_more, single_pseudoknot):
            matrix.add_rules(unpaired_i + matrix(i + 1, j), matrix(i, j - 1) + unpaired_j)
        closure = self._pair + self._loops.score_multiloop_closure(i, j)
        for matrix in (two_or_more, single_pseudoknot):
            self._unstacked.add_rules(closure + matrix(i + 1, j - 1))

    def _add_exterior_loop(self) -> None:
        get_constant, allow_unpaired = self._loops.get_constant, self._constraints.allow_unpaired
        outermost = self._add_matrix("outermost")
        outermost.add_rules(get_constant("helix.exterior") + self.helix)
        outermost.add_rules(get_constant("knot.exterior") + self._pseudoknot)
        w = self._add_matrix("w")
        w.add_rules(allow_unpaired(j) + w(i, j - 1), outermost(), allow_unpaired(i) + w(i + 1, j))
        w.add_rules(w(i, l - 1) + outermost(l, j))
