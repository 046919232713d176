"""The energy of each loop of the default model, stated once for all algorithms.

`LoopEnergies` adds up values from a `ParameterSource`. Depending on the source, the result is a
grammar term, an array of scores, or a list of the parameters used.
"""

from typing import Any, Protocol

MAX_INTERIOR_LOOP_SIZE = 30  # in a fold, as in ViennaRNA
MAX_SMALL_SIDE = 2  # loops up to 2 x 2 have their own tables


class ParameterSource(Protocol):
    """Looks up parameters. Its results need only support addition."""

    def get_constant(self, table: str, *index: Any) -> Any:
        """Return a scalar parameter, or the entry of `table` at the integers `index`."""

    def get_by_bases(self, table: str, *positions: Any) -> Any:
        """Return the entry for the bases at `positions`, of which the first two are a pair."""

    def get_by_size(self, table: str, size: Any) -> Any:
        """Return the entry for a loop of `size` bases, extrapolated beyond the table."""

    def sum_by_base(self, table: str, before: Any, after: Any) -> Any:
        """Return the sum of the entries for the bases strictly between `before` and `after`."""

    def get_special_hairpin(self, i: Any, size: int) -> Any: ...

    def get_probing_score(self, i: Any, j: Any) -> Any: ...


class LoopEnergies:
    """Pair i.j closes the loop. x and y count the unpaired bases on its 5' and 3' sides."""

    def __init__(self, source: ParameterSource) -> None:
        self.source, self.get_constant = source, source.get_constant
        self.get_by_bases, self.get_by_size = source.get_by_bases, source.get_by_size

    def score_hairpin(self, i: Any, j: Any, size: int | None) -> Any:
        """`size` is 3 or 4 for those sizes, which have special sequences, and otherwise None."""
        loop = self.get_by_size("hairpin", j - i - 1)
        if size == 3:
            loop = loop + self.get_by_bases("bulge_end", i, j)
        else:
            loop = loop + self.get_by_bases("hairpin_mismatch", i, j, i + 1, j - 1)
        return loop + self.source.get_special_hairpin(i, size) if size else loop

    def score_loop_side(self, table: str, a: Any, b: Any) -> Any:
        """Score pair (a, b) in a two-loop whose unpaired bases follow a and precede b."""
        if table in ("bulge_end", "narrow_end"):
            return self.get_by_bases(table, a, b)
        return self.get_by_bases(table, a, b, a + 1, b - 1)

    def score_two_loop(self, i: Any, j: Any, x: int, y: int) -> Any:
        """Score a stack, a bulge or an interior loop."""
        k, l = i + 1 + x, j - 1 - y
        if x + y == 0:
            return self.get_by_bases("stack", i, j, l, k) + self.source.get_probing_score(i, j)
        if x + y == 1:
            return self.get_by_bases("stack", i, j, l, k) + self.get_by_size("bulge", 1)
        if x == y == 1:
            return self.get_by_bases("interior_1x1", i, j, l, k, i + 1, j - 1)
        outer_side = self.score_loop_side(get_side_table(x, y), i, j)
        inner_side = self.score_loop_side(get_side_table(y, x), l, k)
        return outer_side + inner_side + self.score_two_loop_size(x, y)

    def score_two_loop_size(self, x: int, y: int) -> Any:
        if x == 0 or y == 0:
            return self.get_by_size("bulge", x + y)
        return self.get_by_size("interior", x + y) + self.get_by_size("asymmetry", abs(x - y))

    def score_helix_end(self, a: Any, b: Any) -> Any:
        """Score pair (a, b) and its flanking bases in a multiloop, pseudoloop or exterior loop."""
        return (
            self.get_by_bases("helix_end", a, b)
            + self.get_by_bases("dangle5", a, b, a - 1)
            + self.get_by_bases("dangle3", a, b, b + 1)
        )

    def score_multiloop_closure(self, i: Any, j: Any) -> Any:
        return self.get_constant("multiloop.closing") + self.score_helix_end(j, i)

    def score_band_stack(self, i: Any, j: Any) -> Any:
        """Score a stack in a band. It counts only if it beats `score_band_loop(i, j, 0, 0)`."""
        adjustment = self.get_by_bases("band_stack", i, j, j - 1, i + 1)
        return self.score_two_loop(i, j, 0, 0) + adjustment

    def score_band_loop(self, i: Any, j: Any, x: int, y: int) -> Any:
        """Score a two-loop between consecutive pairs of a band."""
        inner_pair = self.score_band_outer_end(i + 1 + x, j - 1 - y)
        return self.score_band_inner_end(i, j) + inner_pair + self.score_band_loop_size(x, y)

    def score_band_loop_size(self, x: int, y: int) -> Any:
        """Score a band loop's size. With no unpaired base it costs as much as a new band."""
        return self.get_constant("band_loop", x, y) if x + y else self.get_constant("knot.band")

    def score_band_outer_end(self, i: Any, j: Any) -> Any:
        return (
            self.get_by_bases("helix_end", i, j)
            + self.get_by_bases("band_outer5", i, j, i - 1)
            + self.get_by_bases("band_outer3", i, j, j + 1)
        )

    def score_band_inner_end(self, k: Any, l: Any) -> Any:
        return (
            self.get_by_bases("helix_end", l, k)
            + self.get_by_bases("band_inner5", k, l, l - 1)
            + self.get_by_bases("band_inner3", k, l, k + 1)
        )

    def score_linker(self, name: str, before: Any, after: Any) -> Any:
        """Score an unpaired "loop1" or "loop3" of a compact H-type pseudoknot.

        It counts only if it beats `knot.unpaired` for each base.
        """
        composition = self.source.sum_by_base(f"{name}_bases", before, after)
        return self.get_by_size(name, after - before - 1) + composition

    def score_junction(self, k: Any, l: Any, spacer_count: int) -> Any:
        """Score the junction of a compact pseudoknot whose second band has inner pair k.l."""
        if spacer_count == 0:
            return self.get_by_bases("coaxial", k, l, k + 1)
        return self.get_constant("compact.spacer") + self.get_constant("knot.unpaired")

    def score_pseudoknot_span(self, first: Any, last: Any) -> Any:
        return self.get_by_size("knot_span", last - first + 1)


def get_side_table(near: int, far: int) -> str:
    """Return the table for a pair (a, b) with `near` unpaired bases after a and `far` before b."""
    if min(near, far) == 0:
        return "bulge_end"
    if max(near, far) <= MAX_SMALL_SIDE:
        return f"mismatch_{near}x{far}"
    return "narrow_end" if min(near, far) == 1 else "interior_mismatch"
