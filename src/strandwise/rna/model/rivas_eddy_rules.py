"""Model-independent rules that combine bands into any pseudoknot of the Rivas-Eddy class."""

from strandwise.rna.model.grammar.affine_expressions import i, j, k, l, r, s
from strandwise.rna.model.grammar.nonterminals import Grammar, Nonterminal, Retention
from strandwise.rna.model.grammar.terms import ScoreSum
from strandwise.rna.model.pseudoloop_rules import PseudoloopRules


def add_general_pseudoknot_rules(
    grammar: Grammar,
    pseudoloop: PseudoloopRules,
    band: ScoreSum,
    knot: Nonterminal,
    extended_band: ScoreSum | None = None,
) -> None:
    """Add the gap matrix W, and the rule of `knot` that interleaves two W cells.

    `band` is the full score of one band with outer pair i.j and inner pair k.l. W holds one or
    more bands, at least one of which spans the gap, so every `knot` cell has a real crossing. A
    `knot` cell may also absorb adjacent elements, so these must not be cheaper inside a pseudoknot
    than outside.

    `extended_band` is `band` preceded by a segment that starts at i. It changes no score, but saves
    most of the work of extending W at i.
    """
    from_other_planes = grammar.add_matrix("W extended", "iklj", retention=Retention.TEMPORARY)
    W = grammar.add_matrix("W", "iklj", is_left_closed=extended_band is not None)
    from_other_planes.add_rules(pseudoloop.extend_at_j(W), pseudoloop.extend_at_l(W))
    if extended_band is not None:
        from_other_planes.add_rules(extended_band)
    W.add_rules(band, from_other_planes(), pseudoloop.extend_at_k(W), pseudoloop.extend_at_i(W))
    # A second factor's extensions can be moved to the first factor or to the target.
    from_same_plane = grammar.add_scratch_matrix("W extended at i or k", W)
    from_same_plane.add_rules(pseudoloop.extend_at_i_by_base(W), pseudoloop.extend_at_k(W))
    extended = from_other_planes(), from_same_plane()
    # Unless it closes the pseudoknot, it must also beat its two segments without bands.
    candidates = W.select_candidates(*extended, pseudoloop.score_both_segments())
    W.add_rules(
        W(i, r, s, j) + candidates(r + 1, k, l, s - 1),
        W(i, r, l, s) + candidates(r + 1, k, s + 1, j),
        W(i, k, r + 1, s - 1) + candidates(l, r, s, j),
        W(r + 1, s - 1, l, j) + candidates(i, r, s, k),
    )
    knot.add_rules(W(i, r - 1, l, s - 1) + W.select_candidates(*extended)(r, l - 1, s, j))
    pseudoloop.add_extension_rules(knot, knot)
