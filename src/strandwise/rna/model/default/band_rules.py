"""The default model's bands: chains of crossing pairs joined by stacks and small two-loops."""

from strandwise.rna.kernels.loop_decomposition import MAX_BAND_LOOP_SIZE
from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.default.loop_energies import LoopEnergies
from strandwise.rna.model.grammar.affine_expressions import i, j, k, l, r, require_equal, s
from strandwise.rna.model.grammar.nonterminals import (
    Grammar,
    Nonterminal,
    Retention,
)
from strandwise.rna.model.pseudoloop_rules import PseudoloopRules


def add_band_rules(
    grammar: Grammar, loops: LoopEnergies, constraints: ConstraintTerms
) -> Nonterminal:
    """Add and return V: a band from outer pair i.j to inner pair k.l, with both its end terms.

    A band grows inwards, so that each rule maps a stored row to a stored row.
    """
    V = grammar.add_matrix(
        "V", "iklj", grammar.require_pair_span(k, l), pairs=("kl",), paired_rows=True
    )
    inner_pair = constraints.allow_pair(k, l) + loops.score_band_inner_end(k, l)
    outer_end = loops.score_band_outer_end(k, l)
    V.add_rules((inner_pair + outer_end).where(*require_equal(i, k), *require_equal(l, j)))
    new_pair, outer_end = inner_pair.substitute({l: j}), outer_end.substitute({l: j})
    for y in range(MAX_BAND_LOOP_SIZE + 1):
        # Cell (i, k, j) scores a step from the pair (i - 1, j + 1 + y) to the inner pair k.j.
        step = grammar.add_matrix(
            f"band step {y}", "ikj", grammar.require_pair_span(k, j), retention=Retention.TEMPORARY
        )
        unpaired = constraints.allow_unpaired(*(j + 1 + offset for offset in range(y)))
        for x in range(MAX_BAND_LOOP_SIZE + 1 - y):
            loop = loops.score_band_loop_size(x, y) + unpaired
            loop += constraints.allow_unpaired(*(i + offset for offset in range(x)))
            step.add_rules((new_pair + outer_end + loop).where(*require_equal(k, i + x)))
        if y == 0:
            old_inner_end = loops.score_band_inner_end(k - 1, j + 1)
            stack = loops.score_band_stack(k - 1, j + 1) + old_inner_end.negate()
            step.add_rules((new_pair + stack).where(*require_equal(k, i)))
        V.add_rules(V(i, s - 1, l + 1 + y, j) + step.select_candidates()(s, k, l))
    return V


def add_extended_band_rules(
    grammar: Grammar, constraints: ConstraintTerms, pseudoloop: PseudoloopRules, V: Nonterminal
) -> Nonterminal:
    """Add and return the matrix of a band preceded by a non-empty segment that starts at i."""
    segments = grammar.add_matrix(
        "segments before a band", "ikj", k + 2 <= j, retention=Retention.TEMPORARY
    )
    segments.add_rules(pseudoloop.segment(i, k) + constraints.require_canonical(k + 1, j))
    extended = grammar.add_scratch_matrix("V extended at i", V)
    return extended.add_rules(segments.select_candidates()(i, r, j) + V(r + 1, k, l, j))
