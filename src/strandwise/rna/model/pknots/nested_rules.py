"""The one-segment matrices of PKNOTS: v (i pairs with j), b (multiloop or pseudoloop) and w
(exterior).
"""

from itertools import product
from typing import Any

import numpy as np

from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.energy_model import MAX_SEQUENCE_LENGTH
from strandwise.rna.model.grammar.affine_expressions import i, j, l, r, require_equal, s
from strandwise.rna.model.grammar.nonterminals import Grammar, Nonterminal
from strandwise.rna.model.grammar.terms import index_series
from strandwise.rna.model.pknots import loop_energies
from strandwise.rna.model.pknots.loop_energies import (
    MAX_TABULATED_SIZE,
    PknotsLoopEnergies,
    to_score,
)

TWO_FLAGS = list(product((0, 1), repeat=2))
THREE_FLAGS = list(product((0, 1), repeat=3))


def add_nested_rules(
    grammar: Grammar, tables: dict[str, Any], constraints: ConstraintTerms
) -> None:
    spans = grammar.require_pair_span()
    interior = grammar.add_matrix("interior", "ij", spans)
    v = grammar.add_matrix("v", "ij", spans, pairs=("ij",))
    branches = grammar.add_matrix("two branches", "ij", spans)
    b = grammar.add_matrix("b", "ij", spans)
    w = grammar.add_matrix("w", "ij", spans)

    multiloop = {name: to_score(kcal) for name, kcal in tables["multiloop"].items()}
    loops = PknotsLoopEnergies(tables, 1, multiloop["unpaired"], constraints)
    _add_two_loops(grammar, tables, loops, v, interior)
    _add_multiloops(loops, v, b, branches, multiloop["closing"], multiloop["helix"])
    _add_branches(loops, v, b, multiloop["helix"])
    _add_branches(PknotsLoopEnergies(tables, 1, 0, constraints), v, w, 0)
    branches.add_rules(b(i, l - 1) + b(l, j))
    b.add_rules(branches())
    w.add_rules(w(i, l - 1) + w(l, j))


def _add_two_loops(
    grammar: Grammar,
    tables: dict[str, Any],
    loops: PknotsLoopEnergies,
    v: Nonterminal,
    interior: Nonterminal,
) -> None:
    """Add the hairpin, stack, bulge and interior loop rules of `v`."""
    constraints = loops.constraints
    pair = constraints.allow_pair(i, j)
    for x, y, loop in loops.iterate_small_loops(i, j):
        v.add_rules(pair + loop + v(x, y))
    hairpin = (
        pair
        + constraints.allow_unpaired_between(i, j)
        + loops.score_hairpin_mismatch(i, j, i + 1, j - 1)
    )
    hairpin += loops.score_size("hairpin", j - i - 1)
    v.add_rules(
        hairpin,
        (hairpin + index_series("tetraloop")(i)).where(*require_equal(j, i + 5)),
        (
            pair
            + loops.score_size("bulge", r)
            + constraints.allow_unpaired_between(i, i + 1 + r)
            + v(i + 1 + r, j - 1)
        ).where(r >= 2),
        (
            pair
            + loops.score_size("bulge", r)
            + constraints.allow_unpaired_between(j - 1 - r, j)
            + v(i + 1, j - 1 - r)
        ).where(r >= 2),
        pair + loops.score_interior_mismatch(i, j, i + 1, j - 1) + interior(),
    )
    # Interior loops have no size limit but take O(n) per cell: beyond the table the score is
    # non-decreasing in size, so `within`, the best inner pair anywhere in a segment, suffices.
    inner = grammar.add_matrix("inner pair", "ij", grammar.require_pair_span())
    inner.add_rules(v() + loops.score_interior_mismatch(j, i, j + 1, i - 1))
    within = grammar.add_matrix("inner pair within", "ij", grammar.require_pair_span())
    within.add_rules(
        inner(),
        constraints.allow_unpaired(i) + within(i + 1, j),
        constraints.allow_unpaired(j) + within(i, j - 1),
    )
    x, y = i + 1 + r, j - 1 - s
    loop = (
        loops.score_size("interior", r + s)
        + constraints.allow_unpaired_between(i, x)
        + constraints.allow_unpaired_between(y, j)
    )
    interior.add_rules((loop + inner(x, y)).where(r >= 1, s >= 1, r + s < MAX_TABULATED_SIZE))
    for size in loop_energies.iterate_interior_plateaus(tables, MAX_SEQUENCE_LENGTH):
        plateau_score = loops.weight_percent * int(
            loop_energies.compute_size_tenths(tables, "interior", np.array(size))
        )
        y = j - 1 - size + r
        loop = (
            plateau_score
            + constraints.allow_unpaired_between(i, x)
            + constraints.allow_unpaired_between(y, j)
        )
        interior.add_rules((loop + within(x, y)).where(r >= 1, r < size))


def _add_multiloops(
    loops: PknotsLoopEnergies,
    v: Nonterminal,
    b: Nonterminal,
    branches: Nonterminal,
    closing: int,
    helix: int,
) -> None:
    """Add the multiloop rules of `v`. The closing pair may stack on the first or last branch."""
    for skips_left, skips_right in TWO_FLAGS:
        x, y = i + 1 + skips_left, j - 1 - skips_right
        loop = closing + helix + loops.constraints.allow_pair(i, j)
        left = skips_left * loops.score_dangle3(i + 1, j, i)
        right = skips_right * loops.score_dangle5(j - 1, j, i)
        v.add_rules(loop + left + right + branches(x, y))
        for dangles in (0, 1):
            stacked = loop + helix + loops.score_flush_stack(skips_left, skips_right, dangles)
            first = (
                loops.score_stack(i, j, x, r) + v(x, r) + dangles * loops.score_dangle3(r + 1, x, r)
            )
            last = (
                loops.score_stack(i, j, r, y) + v(r, y) + dangles * loops.score_dangle5(r - 1, r, y)
            )
            v.add_rules(
                stacked
                + skips_left * loops.score_unpaired(i + 1)
                + right
                + first
                + b(r + 1 + dangles, y),
                stacked
                + skips_right * loops.score_unpaired(j - 1)
                + left
                + last
                + b(x, r - 1 - dangles),
            )


def _add_branches(
    loops: PknotsLoopEnergies, v: Nonterminal, target: Nonterminal, helix: int
) -> None:
    """Add rules for one helix or two coaxially stacked ones, with dangles and flanking bases."""
    for left, right in TWO_FLAGS:
        x, y = i + left, j - right
        target.add_rules(
            helix
            + v(x, y)
            + left * loops.score_dangle5(i, x, y)
            + right * loops.score_dangle3(j, x, y)
        )
    for left, right, gap in THREE_FLAGS:
        x, y, second = i + left, j - right, r + 1 + gap
        ends = left * loops.score_dangle5(i, x, r) + right * loops.score_dangle3(j, second, y)
        stack = loops.score_stack(r, x, second, y) + loops.score_flush_stack(left, right, gap)
        target.add_rules(
            2 * helix + ends + stack + gap * loops.score_unpaired(r + 1) + v(x, r) + v(second, y)
        )
    target.add_rules(
        loops.score_unpaired(i) + target(i + 1, j), loops.score_unpaired(j) + target(i, j - 1)
    )
