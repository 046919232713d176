"""Rules for the unpaired bases and closed regions between the bands of a pseudoknot."""

from strandwise.rna.model.grammar.affine_expressions import i, j, k, l, r, require_equal, s
from strandwise.rna.model.grammar.nonterminals import Grammar, Nonterminal, Retention
from strandwise.rna.model.grammar.terms import ScoreSum


class PseudoloopRules:
    """The matrices of a pseudoloop's contents, and terms that extend a gap cell with them.

    `element(i, j)` is one unpaired base or closed region, and `segment(i, j)` is the best
    concatenation of elements (WP in Dirks and Pierce, 2003). An element is a candidate only if it
    scores more than every concatenation of two or more on the same bases.
    """

    def __init__(self, grammar: Grammar, unpaired: ScoreSum, closed_region: ScoreSum) -> None:
        """`unpaired` is the score of base j, and `closed_region` that of a region from i to j."""
        self._unpaired = unpaired
        self.element = grammar.add_matrix("pseudoloop element", "ij").add_rules(
            unpaired.where(*require_equal(i, j)), closed_region
        )
        concatenation = grammar.add_matrix("pseudoloop concatenation", "ij")
        self.segment = grammar.add_matrix("pseudoloop segment", "ij").add_rules(
            self.element(), concatenation()
        )
        self.add_extension_rules(concatenation, self.segment)
        self._elements = self.element.select_candidates(concatenation())
        column_segments = grammar.add_matrix(
            "pseudoloop segments by column", "ikj", k + 2 <= j, retention=Retention.TEMPORARY
        )
        self._segments = column_segments.add_rules(self.segment(i, k)).select_candidates()

    def add_extension_rules(self, target: Nonterminal, source: Nonterminal) -> None:
        """Add the rules `target(i, j) = source(i, x) + element(x + 1, j)`."""
        with_element = (source(i, l - 1) + self.element(l, j)).where(l < j)
        target.add_rules(source(i, j - 1) + self._unpaired, with_element)

    def extend_at_i(self, source: Nonterminal) -> ScoreSum:
        """Return the term for a cell of `source` preceded by a segment that starts at i."""
        return self._segments(i, r, j) + source(r + 1, k, l, j)

    def extend_at_i_by_base(self, source: Nonterminal) -> ScoreSum:
        """Return the term for a cell of `source` preceded by the unpaired base i."""
        return self._unpaired.substitute({j: i}) + source(i + 1, k, l, j)

    def extend_at_k(self, source: Nonterminal) -> ScoreSum:
        """Return the term for a cell of `source` plus an element that ends at k."""
        return source(i, s - 1, l, j) + self._elements(s, k)

    def extend_at_l(self, source: Nonterminal) -> ScoreSum:
        """Return the term for a cell of `source` plus an element that starts at l."""
        return self._elements(l, r) + source(i, k, r + 1, j)

    def extend_at_j(self, source: Nonterminal) -> ScoreSum:
        """Return the term for a cell of `source` plus an element that ends at j."""
        return source(*source.axes[:-1], s - 1) + self._elements(s, j)

    def score_both_segments(self) -> ScoreSum:
        """Return the score of segments i..k and l..j with no pair between them."""
        return self.segment(i, k) + self.segment(l, j)
