"""The gap matrices of PKNOTS, on segments i..k and l..j, and the pseudoknots that two of them form.

V (vhx in Rivas and Eddy, 1999) has pairs i.j and k.l, Z (zhx) has i.j, Y (yhx) has k.l, and W (whx)
requires neither. To extend a cell is to add an unpaired base or a closed region at one of its four
ends. The comment on each candidate filter names the rules that match the cells it rejects.
"""

from typing import Any

from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.grammar.affine_expressions import (
    AffineExpression,
    i,
    j,
    k,
    l,
    r,
    require_equal,
    s,
    span,
)
from strandwise.rna.model.grammar.nonterminals import (
    CandidateFilter,
    Grammar,
    Nonterminal,
    Retention,
)
from strandwise.rna.model.grammar.terms import ScoreSum, compute_min_difference
from strandwise.rna.model.pknots.loop_energies import PknotsLoopEnergies, to_score
from strandwise.rna.model.pknots.nested_rules import TWO_FLAGS
from strandwise.rna.model.pseudoloop_rules import PseudoloopRules


class GapRules:
    """Adds the gap matrices and their rules to a grammar that has the nested rules."""

    def __init__(
        self, grammar: Grammar, tables: dict[str, Any], constraints: ConstraintTerms
    ) -> None:
        self.grammar, self.constraints = grammar, constraints
        self.knot_scores = {name: to_score(kcal) for name, kcal in tables["knot"].items()}
        self.helix_end_score = self.knot_scores["helix_end"]
        self.unpaired_score = self.knot_scores["unpaired"]
        self.loops = PknotsLoopEnergies(
            tables, tables["knot_weight"], self.unpaired_score, constraints
        )
        self.v, self.b = grammar["v"], grammar["b"]
        self.pseudoloop = PseudoloopRules(grammar, self.loops.score_unpaired(j), self.b())

        outer, inner = (i < k, l < j), (i < k, l < j, grammar.require_pair_span(k, l))
        self.split_v = grammar.add_matrix(
            "V split", "iklj", *inner, paired_rows=True, retention=Retention.TEMPORARY
        )
        self.V = grammar.add_matrix("V", "iklj", *inner, pairs=("ij", "kl"), paired_rows=True)
        self.closed = grammar.add_scratch_matrix(
            "Y closing a multiloop", self.V, Retention.THREE_COLUMNS
        )
        self.y_at_j = grammar.add_scratch_matrix("Y extended at j", self.V)
        self.Y = grammar.add_matrix("Y", "iklj", *inner, pairs=("kl",), paired_rows=True)
        self.extendable_z = grammar.add_matrix(
            "Z extendable by V", "iklj", *outer, retention=Retention.TEMPORARY
        )
        self.Z = grammar.add_matrix("Z", "iklj", *outer, pairs=("ij",))
        self.w_at_j = grammar.add_matrix("W extended at j", "iklj", retention=Retention.TEMPORARY)
        self.w_at_l = grammar.add_matrix("W extended at l", "iklj", retention=Retention.TEMPORARY)
        self.left_stacked = grammar.add_matrix(
            "stacked on i.k", "iklj", grammar.require_pair_span(i, k), retention=Retention.TEMPORARY
        )
        self.W = grammar.add_matrix("W", "iklj")
        self.right_stacked = grammar.add_matrix(
            "stacked on l.j", "iklj", grammar.require_pair_span(l, j), paired_planes=True
        )

    def add_all_rules(self) -> None:
        self._add_helix_ends()
        self._add_extensions()
        self._add_coaxial_extensions()
        self._add_nestings()
        self._add_crossings()
        self._add_stacked_crossings()
        self._add_closures()

    def _score_outer_end(
        self, left: int, right: int, first: AffineExpression = i, last: AffineExpression = j
    ) -> ScoreSum:
        """Score a helix's outer end. `left` and `right` are 1 if `first` and `last` dangle."""
        loops = self.loops
        return (
            self.helix_end_score
            + left * loops.score_dangle5(first, first + 1, last - right)
            + right * loops.score_dangle3(last, first + left, last - 1)
        )

    def _score_inner_end(
        self, left: int, right: int, first: AffineExpression = k, last: AffineExpression = l
    ) -> ScoreSum:
        """Score a helix's inner end. PKNOTS indexes the dangle tables as if the pair faced
        outwards.
        """
        loops = self.loops
        return (
            self.helix_end_score
            + left * loops.score_dangle3(first, first - 1, last + right)
            + right * loops.score_dangle5(last, first - left, last + 1)
        )

    def _add_helix_ends(self) -> None:
        """Add the rules that close a two-loop or multiloop in a band, or that end a helix."""
        V = self.V
        Y = self.Y
        Z = self.Z
        W = self.W
        loops = self.loops
        constraints = self.constraints
        pairs = constraints.allow_pair(i, j) + constraints.allow_pair(k, l)
        for x, y, loop in loops.iterate_small_loops(i, j):
            V.add_rules((pairs + loop).where(*require_equal(k, x), *require_equal(l, y)))
        size = k - i + j - l - 2
        unpaired = constraints.allow_unpaired_between(i, k) + constraints.allow_unpaired_between(
            l, j
        )
        bulge = pairs + unpaired + loops.score_size("bulge", size)
        mismatches = loops.score_interior_mismatch(i, j, i + 1, j - 1)
        mismatches += loops.score_interior_mismatch(l, k, l + 1, k - 1)
        interior = pairs + unpaired + loops.score_size("interior", size) + mismatches
        V.add_rules(bulge.where(*require_equal(k, i + 1)), bulge.where(*require_equal(j, l + 1)))
        V.add_rules(interior.where(i + 1 < k, l + 1 < j))

        multiloop = self.knot_scores["multiloop"]
        for left, right in TWO_FLAGS:
            opens = constraints.allow_pair(i, j) + self.helix_end_score
            opens += left * loops.score_dangle3(i + 1, j, i) + right * loops.score_dangle5(
                j - 1, j, i
            )
            closes = constraints.allow_pair(k, l) + self.helix_end_score
            closes += left * loops.score_dangle5(k - 1, l, k) + right * loops.score_dangle3(
                l + 1, l, k
            )
            self.closed.add_rules(multiloop + closes + W(i, k - 1 - left, l + 1 + right, j))
            V.add_rules(opens + self.closed(i + 1 + left, k, l, j - 1 - right))
            Z.add_rules(multiloop + opens + W(i + 1 + left, k, l, j - 1 - right))
            for target, source in ((Y, V), (W, Z)):
                target.add_rules(
                    self._score_outer_end(left, right) + source(i + left, k, l, j - right)
                )
            for target, source in ((self.extendable_z, V), (W, Y)):
                target.add_rules(
                    self._score_inner_end(left, right) + source(i, k - left, l + right, j)
                )
        Y.add_rules(self.closed())
        Z.add_rules(self.extendable_z())
        W.add_rules(self.b(i, k) + self.b(l, j))

    def _add_extensions(self) -> None:
        """Add the extension rules, and the scratch matrices that bound the candidate filters."""
        Y, Z, W, pseudoloop = self.Y, self.Z, self.W, self.pseudoloop
        Y.add_rules(self.y_at_j.add_rules(pseudoloop.extend_at_j(Y))(), pseudoloop.extend_at_i(Y))
        self.extendable_z.add_rules(pseudoloop.extend_at_l(Z))
        Z.add_rules(pseudoloop.extend_at_k(Z))
        W.add_rules(
            self.w_at_j.add_rules(pseudoloop.extend_at_j(W))(),
            self.w_at_l.add_rules(pseudoloop.extend_at_l(W))(),
        )
        W.add_rules(pseudoloop.extend_at_k(W), pseudoloop.extend_at_i(W))

        def add_bound(name: str, template: Nonterminal, rule: ScoreSum) -> ScoreSum:
            return self.grammar.add_scratch_matrix(name, template).add_rules(rule)()

        self.z_at_k = add_bound("Z extended at k", Z, pseudoloop.extend_at_k(Z))
        self.w_at_k = add_bound("W extended at k", W, pseudoloop.extend_at_k(W))
        self.base_at_i = add_bound(
            "W with unpaired i", W, self.loops.score_unpaired(i) + W(i + 1, k, l, j)
        )
        self.base_at_l = add_bound(
            "W with unpaired l", W, self.loops.score_unpaired(l) + W(i, k, l + 1, j)
        )

    def _add_coaxial_extensions(self) -> None:
        """Add the rules in which a hairpin at one end stacks coaxially on the helix that spans the
        gap.

        The hairpin is a candidate only if it beats the best segment beside an unstacked helix end.
        """
        V, Y, Z, W, v = self.V, self.Y, self.Z, self.W, self.v
        loops = self.loops
        constraints = self.constraints
        grammar = self.grammar
        segment = self.pseudoloop.segment

        def score_junction(*dangles: int) -> int:
            return 2 * self.helix_end_score + loops.score_flush_stack(*dangles)

        for far in (0, 1):  # whether a base dangles on the spanning helix, across the gap
            hairpin_at_i = grammar.add_matrix(
                f"hairpin at i, {far}", "ikj", k + 2 <= j, retention=Retention.TEMPORARY
            )
            hairpin_at_k = grammar.add_matrix(
                f"hairpin at k, {far}", "ikj", k + 2 <= j, retention=Retention.TEMPORARY
            )
            for near in (0, 1):  # and whether one dangles on the hairpin
                stack = loops.score_stack(
                    k, i + near, k + 1, j - far
                ) + constraints.require_canonical(k + 1, j - far)
                ends = near * loops.score_dangle5(i, i + 1, k) + far * loops.score_dangle3(
                    j, k + 1, j - 1
                )
                hairpin_at_i.add_rules(score_junction(near, far) + stack + ends + v(i + near, k))
                stack = loops.score_stack(i - 1, j + far, i, k - near)
                ends = near * loops.score_dangle3(k, i, k - 1) + far * loops.score_dangle5(
                    j, j + 1, i - 1
                )
                hairpin_at_k.add_rules(score_junction(near, far) + stack + ends + v(i, k - near))
            candidates = hairpin_at_i.select_candidates(
                segment(i, k) + self._score_outer_end(0, far, k + 1, j)
            )
            for target, source in ((Y, V), (W, Z)):
                target.add_rules(candidates(i, r, j) + source(r + 1, k, l, j - far))
            candidates = hairpin_at_k.select_candidates(
                segment(i, k) + self._score_inner_end(0, far, i - 1, j)
            )
            for target, source in ((self.extendable_z, V), (W, Y)):
                target.add_rules(candidates(s, k, l) + source(i, s - 1, l + far, j))

        def filter_hairpins(
            name: str,
            hairpin: ScoreSum,
            stacked: ScoreSum,
            unstacked: ScoreSum,
            ends: dict,
            fixed_positions: list,
        ) -> CandidateFilter:
            margin = compute_min_difference([(unstacked, stacked)], fixed_positions).substitute(
                ends
            )
            matrix = grammar.add_matrix(
                f"{name} {len(grammar.matrices)}", "ij", retention=Retention.TEMPORARY
            )
            return matrix.add_rules(hairpin).select_candidates(segment() + margin)

        for far, near in TWO_FLAGS:
            stacked = score_junction(near, far) + loops.score_stack(s - 1, i + far, s, j - near)
            stacked += far * loops.score_dangle5(i, i + 1, s - 1)
            hairpin = v(i, j - near) + near * loops.score_dangle3(j, i, j - 1)
            unstacked = self._score_outer_end(far, 0, i, s - 1)
            candidates = filter_hairpins(
                "hairpin at j", hairpin, stacked, unstacked, {s: i}, [s - 1, s, j - near]
            )
            for target, source in ((Y, V), (W, Z)):
                target.add_rules(candidates(s, j) + stacked + source(i + far, k, l, s - 1))
            # For W, PKNOTS has the two dangle tables swapped.
            for target, source, left, right in (
                (Z, V, loops.score_dangle5, loops.score_dangle3),
                (W, Y, loops.score_dangle3, loops.score_dangle5),
            ):
                stacked = score_junction(near, far) + loops.score_stack(r, l + near, r + 1, k - far)
                stacked += far * right(k, r + 1, k - 1) + constraints.require_canonical(
                    r + 1, k - far
                )
                hairpin = v(i + near, j) + near * left(i, i + 1, j)
                unstacked = self._score_inner_end(far, 0, k, r + 1)
                fixed_positions = [l + near, r, r + 1]
                candidates = filter_hairpins(
                    "hairpin at l", hairpin, stacked, unstacked, {l: i, r: j}, fixed_positions
                )
                target.add_rules(candidates(l, r) + stacked + source(i, k - far, r + 1, j))

    def _add_nestings(self) -> None:
        """Add the rules in which one gap cell lies in the gap of another."""
        V, Y, Z, W, unpaired = self.V, self.Y, self.Z, self.W, self.loops.score_unpaired
        # Nesting is associative, so the inner factor need not be a nesting itself.
        unsplit = V.select_candidates(self.split_v())
        V.add_rules(self.split_v.add_rules(V(i, r, s, j) + unsplit(r, k, l, s))())
        Y.add_rules(Y(i, r, s, j) + unsplit(r, k, l, s))
        # Nor need it be a V extended at its inner end, since the target can be extended instead.
        opening = Z.select_candidates(self.extendable_z(), self.z_at_k)
        self.extendable_z.add_rules(V(i, r, s, j) + opening(r, k, l, s))
        W.add_rules(Y(i, r, s, j) + opening(r, k, l, s))
        # Extensions move to the outer factor or the target, subject to PKNOTS's minimum lengths.
        multiloop = self.knot_scores["multiloop"]
        candidates = W.select_candidates(
            self.pseudoloop.score_both_segments() - multiloop,
            self.base_at_i.where(i + 2 <= k),
            self.base_at_l.where(l + 3 <= j),
            (unpaired(k) + W(i, k - 1, l, j)).where(i + 2 <= k),
            (unpaired(j) + W(i, k, l, j - 1)).where(l + 3 <= j),
        )
        nested = multiloop + W(i, r, s, j) + candidates(r + 1, k, l, s - 1)
        W.add_rules(nested.where(r <= k - 2, s >= l + 3))

    def _add_crossings(self) -> None:
        """Add the rules that interleave two W cells.

        The second factor needs no extension, which can move to the first factor or the target, and
        must score more than its two segments do independently.
        """
        W, crossing = self.W, self.knot_scores["crossing"]
        without_crossing = self.pseudoloop.score_both_segments() - crossing
        self.extension_bounds = (self.base_at_i, self.base_at_l, self.w_at_k, self.w_at_j())
        interleaved = W.select_candidates(
            without_crossing + 3 * self.unpaired_score, *self.extension_bounds
        )
        skipped = self.constraints.allow_unpaired(r + 1, s + 1, s + 2)
        W.add_rules(crossing + skipped + W(i, r, l, s) + interleaved(r + 2, k, s + 3, j))
        unextended = W.select_candidates(
            without_crossing,
            self.pseudoloop.extend_at_i(W),
            self.w_at_k,
            self.w_at_l(),
            self.w_at_j(),
        )
        W.add_rules(
            crossing + W(i, k, r + 1, s - 1) + unextended(l, r, s, j),
            crossing + W(r + 1, s - 1, l, j) + unextended(i, r, s, k),
        )

    def _add_stacked_crossings(self) -> None:
        """Add the crossings in which the second factor's inner pair r.s stacks on a helix of the
        first.
        """
        Y, Z, W, loops = self.Y, self.Z, self.W, self.loops
        left = loops.score_dangle5
        right = loops.score_dangle3
        stack = loops.score_stack
        can_pair = self.constraints.require_canonical
        alternatives = []
        for far, near in TWO_FLAGS:
            flush = loops.score_flush_stack(far, near) + can_pair(r, s)
            after, before = near * right(r + 1, s, r), near * left(s - 1, s, r)
            for matrix, junction, source, unstacked in (
                (
                    self.right_stacked,
                    far * left(i, i + 1, s - 1) + after + stack(s - 1, i + far, s, r),
                    Z(i + far, k, r + 1 + near, s - 1),
                    self._score_outer_end(far, 0, i, s - 1),
                ),
                (
                    self.right_stacked,
                    far * right(k, r + 1, k - 1)
                    + before
                    + stack(r, s, r + 1, k - far)
                    + can_pair(r + 1, k - far),
                    Y(i, k - far, r + 1, s - 1 - near),
                    self._score_inner_end(far, 0, k, r + 1),
                ),
                (
                    self.left_stacked,
                    far * right(j, r + 1, j - 1)
                    + before
                    + stack(r, s, r + 1, j - far)
                    + can_pair(r + 1, j - far),
                    Z(r + 1, s - 1 - near, l, j - far),
                    self._score_outer_end(0, far, r + 1, j),
                ),
                (
                    self.left_stacked,
                    far * left(l, l + 1, s - 1) + after + stack(s - 1, l + far, s, r),
                    Y(r + 1 + near, s - 1, l + far, j),
                    self._score_inner_end(0, far, s - 1, l),
                ),
            ):
                substitutions = {r: l, s: j} if matrix is self.right_stacked else {r: i, s: k}
                matrix.add_rules((flush + junction + source).substitute(substitutions))
                alternatives.append(
                    (
                        unstacked + near * self.unpaired_score,
                        2 * self.helix_end_score + flush + junction,
                    )
                )
        margin = compute_min_difference(alternatives, [r, r + 1, s - 1, s]).substitute({r: k, s: l})
        crossing = self.knot_scores["crossing"]
        candidates = Y.select_candidates(
            W() + margin,
            self.pseudoloop.score_both_segments() - crossing + margin,
            self.pseudoloop.extend_at_i(Y),
            self.y_at_j(),
        )
        crossing += 2 * self.helix_end_score
        W.add_rules(
            crossing + self.right_stacked(i, k, r, s) + candidates(l, r, s, j),
            crossing + self.left_stacked(r, s, l, j) + candidates(i, r, s, k),
        )

    def _add_closures(self) -> None:
        """Add the rules in which two interleaved gap cells and three unpaired bases form a
        pseudoknot.
        """
        Y, Z, W, v, helix_end_score = self.Y, self.Z, self.W, self.v, self.helix_end_score
        grammar = self.grammar
        loops = self.loops
        constraints = self.constraints
        pseudoloop = self.pseudoloop
        spacers = loops.score_unpaired(r - 1, l - 2, l - 1)

        knot = grammar.add_matrix(
            "knot", "ij", grammar.require_pair_span(), closes_pseudoknots=True
        )
        knot.add_rules(
            spacers
            + W(i, r - 2, s + 1, l - 3)
            + W.select_candidates(*self.extension_bounds)(r, s, l, j)
        )
        for gap in (0, 1):
            stacked = grammar.add_scratch_matrix(f"Y stacked across {gap}", Y)
            junction = loops.score_stack(k, l, k + 1 + gap, i - 2) + gap * loops.score_unpaired(
                k + 1
            )
            junction += loops.score_dangle3(i - 1, k + 1 + gap, i - 2) + loops.score_dangle5(
                l - 1, l, k
            )
            stacked.add_rules(Y() + junction + 2 * helix_end_score + loops.score_unpaired(l - 2))
            # Bounded by the rule above, whose first factor scores at least Y plus a helix end.
            unstacked = W() + helix_end_score + 3 * self.unpaired_score + gap * self.unpaired_score
            extended = self.y_at_j() + junction + 2 * helix_end_score + loops.score_unpaired(l - 2)
            knot.add_rules(
                Y(i, r - 2, s + 1 + gap, l - 3)
                + stacked.select_candidates(unstacked, extended)(r, s, l, j)
            )
        pseudoloop.add_extension_rules(knot, knot)
        within_span = j - i < span
        self.b.add_rules((self.knot_scores["enclosed"] + knot()).where(within_span))
        grammar["w"].add_rules((self.knot_scores["exterior"] + knot()).where(within_span))

        # A pair that encloses a knot may stack on its first helix, i.(l-3), or on its last, k.j.
        first = grammar.add_matrix("knot from a helix", "ilj", i < l)
        unextended = W.select_candidates(self.base_at_i, self.w_at_k, self.w_at_j())
        first.add_rules(
            spacers + Z(i, r - 2, s + 1, l - 3) + unextended(r, s, l, j),
            pseudoloop.extend_at_j(first),
        )
        last = grammar.add_matrix("knot up to a helix", "ikj", retention=Retention.TEMPORARY)
        any_stack = compute_min_difference(
            [(ScoreSum(), helix_end_score + loops.score_stack(j, i, r, s))], [i, j]
        )
        candidates = Z.select_candidates(
            W() + any_stack, self.z_at_k, loops.score_unpaired(l) + Z(i, k, l + 1, j)
        )
        spacers = loops.score_unpaired(k - 1, l - 2, l - 1)
        last.add_rules(spacers + W(i, k - 2, s + 1, l - 3) + candidates(k, s, l, j))

        loop = (
            constraints.allow_pair(i, j)
            + helix_end_score
            + self.knot_scores["multiloop"]
            + self.knot_scores["enclosed"]
        )
        for right in (0, 1):
            # Cell (i, j) is a knot that ends at j, stacked on a pair from i to beyond it.
            stacked = grammar.add_matrix(f"knot stacked {right}", "ij", closes_pseudoknots=True)
            close = j + 1 + right
            for left in (0, 1):
                x = i + 1 + left
                dangle5 = left * loops.score_dangle3(i + 1, close, i)
                dangle3 = right * loops.score_dangle5(j + 1, close, i)
                on_first = (
                    loops.score_stack(i, close, x, l - 3)
                    + left * loops.score_unpaired(i + 1)
                    + dangle3
                )
                on_last = (
                    loops.score_stack(j, l, close, i)
                    + right * loops.score_unpaired(j + 1)
                    + dangle5
                )
                stacked.add_rules(
                    (helix_end_score + on_first + first(x, l, j)).where(j - x < span),
                    (helix_end_score + on_last + last(x, l, j)).where(j - x < span),
                )
                unstacked_knot = (dangle5 + dangle3 + knot(x, j)).where(j - x < span)
                v.add_rules(loop + unstacked_knot.substitute({j: j - 1 - right}))
            v.add_rules(loop + stacked(i, j - 1 - right))
