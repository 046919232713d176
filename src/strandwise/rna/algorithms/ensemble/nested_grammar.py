"""The unambiguous grammar of nested structures, with pseudoknots as precomputed branches.

Every run of branches is decomposed at its 3' end, so each structure has one derivation and the
rules of one column can be evaluated in order. kernels/ensemble/nested.py defines the kinds of rule.
"""

import enum
import functools
import itertools
from dataclasses import dataclass

from strandwise.rna.algorithms.ensemble.loop_weights import LoopFunction
from strandwise.rna.kernels.ensemble.nested import (
    CLOSE_PAIR,
    EMPTY_MATRIX,
    EXTEND,
    EXTEND_LEFT,
    PRODUCT,
    PSEUDOKNOT,
    WEIGHT_PAIR,
)
from strandwise.rna.model.default.loop_energies import MAX_INTERIOR_LOOP_SIZE, MAX_SMALL_SIDE
from strandwise.rna.model.energy_model import MAX_SEQUENCE_LENGTH


class Segment(enum.IntEnum):
    """The nonterminals. Each is a matrix over the segments of the sequence."""

    EMPTY = EMPTY_MATRIX
    UNPAIRED = enum.auto()
    # The contents of a large two-loop, by the table of its two pairs; and the inner pair alone.
    BULGE = enum.auto()
    NARROW_LOOP = enum.auto()
    INTERIOR_LOOP = enum.auto()
    HELIX_IN_BULGE = enum.auto()
    HELIX_IN_NARROW_LOOP = enum.auto()
    HELIX_IN_INTERIOR_LOOP = enum.auto()
    STACKED_PAIR = enum.auto()  # the ends pair, and so do the bases next to them
    LOOP_PAIR = enum.auto()  # the ends pair, and close any other loop
    PAIR = enum.auto()  # either of these
    HELIX = enum.auto()  # either of these, as the first pair of a helix
    BRANCH_HELIX = enum.auto()  # a helix with the terms of its neighbouring bases
    PSEUDOKNOT = enum.auto()
    BRANCH = enum.auto()  # of a multiloop
    FIRST_BRANCH = enum.auto()  # unpaired bases, then a branch
    FIRST_PSEUDOKNOT = enum.auto()  # unpaired bases, then a pseudoknot
    LATER_BRANCH = enum.auto()  # at least two branches, of which the last ends the segment
    BRANCHES = enum.auto()  # at least one branch
    MULTILOOP = enum.auto()  # at least two branches, or one pseudoknot
    EXTERIOR_BRANCH = enum.auto()
    EXTERIOR = enum.auto()  # a prefix of the sequence
    PSEUDOLOOP_BRANCH = enum.auto()
    FIRST_PSEUDOLOOP_BRANCH = enum.auto()
    PSEUDOLOOP = enum.auto()  # a loop of a pseudoknot, with at least one branch


@dataclass(frozen=True, eq=False)
class Rule:
    """One rule. `energy` is a constant, or for a pair rule a function of the pair (i, j)."""

    kind: int
    target: Segment
    source: Segment
    energy: LoopFunction | None = None
    left_count: int = 0
    right_count: int = 0
    right_factor: Segment = Segment.EMPTY
    loop_sizes: range | None = None  # the values of j - i - 1 that a pair rule applies to


def _get_parameter(name: str) -> LoopFunction:
    return lambda loops: loops.get_constant(name)


def _build_two_loop_rule(x: int, y: int) -> Rule:
    target, source = (
        (Segment.LOOP_PAIR, Segment.HELIX) if x + y else (Segment.STACKED_PAIR, Segment.PAIR)
    )
    return Rule(
        CLOSE_PAIR, target, source, lambda loops, i, j: loops.score_two_loop(i, j, x, y), x, y
    )


def _build_hairpin_rule(size: int | None) -> Rule:
    return Rule(
        CLOSE_PAIR,
        Segment.LOOP_PAIR,
        Segment.UNPAIRED,
        lambda loops, i, j: loops.score_hairpin(i, j, size),
        loop_sizes=range(size, size + 1) if size else range(5, MAX_SEQUENCE_LENGTH),
    )


def _build_large_loop_rules(
    table: str, contents: Segment, inner: Segment, shorter_sides: range
) -> tuple[list[Rule], Rule, Rule]:
    """Return the rules of the unpaired bases, of the closing pair and of the inner pair."""

    def build_size_rule(x: int, y: int) -> Rule:
        return Rule(EXTEND, contents, inner, lambda loops: loops.score_two_loop_size(x, y), x, y)

    size_rules = [
        build_size_rule(x, y)
        for y, x in itertools.product(range(MAX_INTERIOR_LOOP_SIZE + 1), repeat=2)
        if x + y <= MAX_INTERIOR_LOOP_SIZE
        and max(x, y) > MAX_SMALL_SIDE
        and min(x, y) in shorter_sides
    ]
    return (
        size_rules,
        Rule(
            CLOSE_PAIR,
            Segment.LOOP_PAIR,
            contents,
            lambda loops, i, j: loops.score_loop_side(table, i, j),
        ),
        Rule(
            WEIGHT_PAIR,
            inner,
            Segment.HELIX,
            lambda loops, i, j: loops.score_loop_side(table, j, i),
        ),
    )


def _build_helix_rules() -> list[Rule]:
    """Return the rules up to BRANCH_HELIX. They include every pair rule of the grammar."""
    S = Segment
    rules = [Rule(EXTEND, S.UNPAIRED, S.EMPTY), Rule(EXTEND, S.UNPAIRED, S.UNPAIRED, right_count=1)]
    rules += map(_build_hairpin_rule, (3, 4, None))
    small_sides = range(MAX_SMALL_SIDE + 1)
    rules += itertools.starmap(_build_two_loop_rule, itertools.product(small_sides, repeat=2))
    large_loops = [
        _build_large_loop_rules("bulge_end", S.BULGE, S.HELIX_IN_BULGE, range(1)),
        _build_large_loop_rules("narrow_end", S.NARROW_LOOP, S.HELIX_IN_NARROW_LOOP, range(1, 2)),
        _build_large_loop_rules(
            "interior_mismatch",
            S.INTERIOR_LOOP,
            S.HELIX_IN_INTERIOR_LOOP,
            range(2, MAX_INTERIOR_LOOP_SIZE),
        ),
    ]
    size_rules, closing_rules, inner_rules = zip(*large_loops, strict=True)
    return [
        *rules,
        *closing_rules,
        Rule(
            CLOSE_PAIR,
            S.LOOP_PAIR,
            S.MULTILOOP,
            lambda loops, i, j: loops.score_multiloop_closure(i, j),
        ),
        Rule(EXTEND, S.PAIR, S.STACKED_PAIR),
        Rule(EXTEND, S.PAIR, S.LOOP_PAIR),
        Rule(EXTEND, S.HELIX, S.STACKED_PAIR),
        Rule(EXTEND, S.HELIX, S.LOOP_PAIR, _get_parameter("helix.lone_pair")),
        *inner_rules,
        *itertools.chain(*size_rules),
        Rule(WEIGHT_PAIR, S.BRANCH_HELIX, S.HELIX, lambda loops, i, j: loops.score_helix_end(i, j)),
    ]


def _build_branch_rules() -> list[Rule]:
    S, unpaired = Segment, _get_parameter("multiloop.unpaired")
    in_multiloop = _get_parameter("knot.in_multiloop")
    return [
        Rule(PSEUDOKNOT, S.PSEUDOKNOT, S.EMPTY),
        Rule(EXTEND, S.FIRST_PSEUDOKNOT, S.PSEUDOKNOT, in_multiloop),
        Rule(EXTEND_LEFT, S.FIRST_PSEUDOKNOT, S.FIRST_PSEUDOKNOT, unpaired),
        Rule(EXTEND, S.BRANCH, S.BRANCH_HELIX, _get_parameter("multiloop.helix")),
        Rule(EXTEND, S.BRANCH, S.PSEUDOKNOT, in_multiloop),
        Rule(EXTEND, S.FIRST_BRANCH, S.BRANCH),
        Rule(EXTEND_LEFT, S.FIRST_BRANCH, S.FIRST_BRANCH, unpaired),
        Rule(PRODUCT, S.LATER_BRANCH, S.BRANCHES, right_factor=S.BRANCH),
        Rule(EXTEND, S.BRANCHES, S.FIRST_BRANCH),
        Rule(EXTEND, S.BRANCHES, S.LATER_BRANCH),
        Rule(EXTEND, S.BRANCHES, S.BRANCHES, unpaired, right_count=1),
        Rule(EXTEND, S.MULTILOOP, S.LATER_BRANCH),
        Rule(EXTEND, S.MULTILOOP, S.FIRST_PSEUDOKNOT),
        Rule(EXTEND, S.MULTILOOP, S.MULTILOOP, unpaired, right_count=1),
        Rule(EXTEND, S.EXTERIOR_BRANCH, S.BRANCH_HELIX, _get_parameter("helix.exterior")),
        Rule(EXTEND, S.EXTERIOR_BRANCH, S.PSEUDOKNOT, _get_parameter("knot.exterior")),
        Rule(EXTEND, S.EXTERIOR, S.EMPTY),
        Rule(EXTEND, S.EXTERIOR, S.EXTERIOR, right_count=1),
        Rule(PRODUCT, S.EXTERIOR, S.EXTERIOR, right_factor=S.EXTERIOR_BRANCH),
    ]


def _build_pseudoloop_rules() -> list[Rule]:
    S, unpaired = Segment, _get_parameter("knot.unpaired")
    return [
        Rule(EXTEND, S.PSEUDOLOOP_BRANCH, S.BRANCH_HELIX, _get_parameter("knot.helix")),
        Rule(EXTEND, S.FIRST_PSEUDOLOOP_BRANCH, S.PSEUDOLOOP_BRANCH),
        Rule(EXTEND_LEFT, S.FIRST_PSEUDOLOOP_BRANCH, S.FIRST_PSEUDOLOOP_BRANCH, unpaired),
        Rule(EXTEND, S.PSEUDOLOOP, S.FIRST_PSEUDOLOOP_BRANCH),
        Rule(EXTEND, S.PSEUDOLOOP, S.PSEUDOLOOP, unpaired, right_count=1),
        Rule(PRODUCT, S.PSEUDOLOOP, S.PSEUDOLOOP, right_factor=S.PSEUDOLOOP_BRANCH),
    ]


# Rules compare by identity, so they are built on import: a lazy cache could give two threads
# different copies.
_HELIX_RULES, _BRANCH_RULES = _build_helix_rules(), _build_branch_rules()
_PSEUDOLOOP_RULES = _build_pseudoloop_rules()


@functools.cache
def get_pair_rules() -> list[Rule]:
    """Return the rules whose weights depend on a pair."""
    return [rule for rule in _HELIX_RULES if rule.kind in (CLOSE_PAIR, WEIGHT_PAIR)]


@functools.cache
def get_rules(has_pseudoknots: bool = False, has_pseudoloops: bool = False) -> tuple[Rule, ...]:
    """Return a grammar's rules in their order of evaluation.

    Args:
        has_pseudoknots: Whether precomputed pseudoknots may be branches.
        has_pseudoloops: Whether to fill `Segment.PSEUDOLOOP`, from which they are computed.
    """
    rules = _HELIX_RULES + _BRANCH_RULES
    if has_pseudoloops:
        rules += _PSEUDOLOOP_RULES
    omitted = () if has_pseudoknots else (Segment.PSEUDOKNOT, Segment.FIRST_PSEUDOKNOT)
    return tuple(
        rule for rule in rules if rule.target not in omitted and rule.source not in omitted
    )
