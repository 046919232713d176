"""Reference implementation of the PKNOTS 1.1 recurrences, memoised and without sparsification.

Scores are in -0.001 kcal/mol. The symbols follow Rivas and Eddy (1999): w, b and v are wx, wbx and
vx, and W, V, Z and Y are whx, vhx, zhx and yhx. K is a pseudoknot. m, u and h are the multiloop's
closing, unpaired and helix scores, and M, q and p their counterparts in a pseudoknot, whose tables
are weighted by g percent. Gw, Gb and G initiate an exterior, enclosed and overlapping pseudoknot.
The flags A to E are 1 where a base dangles.
"""

import math
import tomllib
from functools import cache
from itertools import combinations, product

NEGATIVE_INFINITY = -math.inf
CANONICAL_PAIRS = {"AU", "UA", "CG", "GC", "GU", "UG"}
TWO_FLAGS = list(product((0, 1), repeat=2))


def build_matrices(sequence, parameter_text, allow_pseudoknots=True):
    """Return the matrices w, b, v, W, V, Z and Y by name, as functions of their indices."""
    tables, n = tomllib.loads(parameter_text), len(sequence)
    g = round(100 * tables["knot_weight"])
    m, u, h = (round(-1000 * tables["multiloop"][x]) for x in ("closing", "unpaired", "helix"))
    names = ("exterior", "enclosed", "crossing", "multiloop", "unpaired", "helix_end")
    Gw, Gb, G, M, q, p = (round(-1000 * tables["knot"][x]) for x in names)

    def to_tenths(kcal):
        return round(-10 * kcal) if math.isfinite(kcal) else NEGATIVE_INFINITY

    def can_pair(a, b):
        return 0 <= a < n and 0 <= b < n and sequence[a] + sequence[b] in CANONICAL_PAIRS

    def look_up(name, a, b, *others):
        if not can_pair(a, b):
            return NEGATIVE_INFINITY
        entry = tables[name][sequence[a] + sequence[b]]
        for position in others:
            entry = entry["ACGU".index(sequence[position])]
        return to_tenths(entry)

    def score_stack(a, b, c, d):
        return look_up("stack", a, b, c, d)

    def score_dangle5(is_dangling, x, a, b):
        return look_up("dangle5", a, b, x) if is_dangling else 0

    def score_dangle3(is_dangling, x, a, b):
        return look_up("dangle3", a, b, x) if is_dangling else 0

    def score_size(kind, t):
        extra = math.trunc(1.079 * math.log(t / 30)) if t > 30 else 0
        return to_tenths(tables["size"][kind][min(t, 30)]) + extra

    def score_two_loop(i, k, l, j):
        x, y = k - i - 1, j - l - 1
        if x + y <= 1:
            return score_stack(i, j, k, l) + (score_size("bulge", 1) if x + y else 0)
        if x == 0 or y == 0:
            return score_size("bulge", x + y)
        if x == y == 1:
            sides = score_stack(i, j, i + 1, j - 1) + score_stack(l, k, l + 1, k - 1)
            return NEGATIVE_INFINITY if can_pair(i + 1, j - 1) else sides - 30
        sides = look_up("interior_mismatch", i, j, i + 1, j - 1)
        return (
            sides
            + look_up("interior_mismatch", l, k, l + 1, k - 1)
            + score_size("interior", x + y)
            - 30
        )

    def get_maximum(terms):
        return max(terms, default=NEGATIVE_INFINITY)

    def define_matrix(exists):
        def decorate(terms):
            return cache(
                lambda *indices: (
                    get_maximum(terms(*indices)) if exists(*indices) else NEGATIVE_INFINITY
                )
            )

        return decorate

    def iterate_splits(i, j):
        return ((a, c, e) for a in range(i, j) for c in range(a + 3, j) for e in range(c, j - 2))

    @define_matrix(lambda i, j: allow_pseudoknots and j - i >= 5)
    def K(i, j):
        for a, c, e in iterate_splits(i, j):
            yield W(i, a, c, e) + W(a + 2, c - 1, e + 3, j)
            for gap in (0, 1):
                y = c - 1 - gap
                junction = (
                    score_dangle3(1, a + 1, c, a)
                    + score_dangle5(1, e + 2, e + 3, y)
                    + score_stack(y, e + 3, c, a)
                )
                yield 2 * p + gap * q + g * junction + Y(i, a, c, e) + Y(a + 2, y, e + 3, j)

    @define_matrix(lambda i, j: j - i >= 5 and can_pair(i, j))
    def v(i, j):
        bonus = to_tenths(tables["tetraloop"].get(sequence[i : j + 1], 0))
        yield 100 * (
            look_up("hairpin_mismatch", i, j, i + 1, j - 1)
            + score_size("hairpin", j - i - 1)
            + bonus
        )
        for k, l in product(range(i + 1, j), repeat=2):
            if v(k, l) > NEGATIVE_INFINITY:
                yield 100 * score_two_loop(i, k, l, j) + v(k, l)
        for A, B in TWO_FLAGS:
            x, y = i + 1 + A, j - 1 - B
            dA, dB = (
                A * u + 100 * score_dangle3(A, i + 1, j, i),
                B * u + 100 * score_dangle5(B, j - 1, j, i),
            )
            for r in range(x + 1, y):
                yield h + m + dA + dB + b(x, r) + b(r + 1, y)
                for E in (0, 1):
                    both = 2 * h + m + 1000 * (A + B + E == 0) + E * u
                    first = 100 * (score_stack(i, j, x, r) + score_dangle3(E, r + 1, x, r)) + v(
                        x, r
                    )
                    last = 100 * (score_stack(i, j, r, y) + score_dangle5(E, r - 1, r, y)) + v(r, y)
                    yield both + A * u + dB + first + b(r + 1 + E, y)
                    yield both + B * u + dA + last + b(x, r - 1 - E)
            z, eA, eB = (
                p + M + Gb + 3 * q,
                A * q + g * score_dangle3(A, i + 1, j, i),
                B * q + g * score_dangle5(B, j - 1, j, i),
            )
            yield z + eA + eB + K(x, y)
            for a, c, e in iterate_splits(x, y) if allow_pseudoknots else ():
                yield (
                    z
                    + p
                    + A * q
                    + eB
                    + g * score_stack(i, j, x, e)
                    + Z(x, a, c, e)
                    + W(a + 2, c - 1, e + 3, y)
                )
                yield (
                    z
                    + p
                    + B * q
                    + eA
                    + g * score_stack(y, a + 2, j, i)
                    + W(x, a, c, e)
                    + Z(a + 2, c - 1, e + 3, y)
                )

    def iterate_branch_scores(X, h, u, knot, i, j):
        yield from (u + X(i + 1, j), u + X(i, j - 1), knot + 3 * q + K(i, j))
        yield from (X(i, r) + X(r + 1, j) for r in range(i, j))
        for A, B in TWO_FLAGS:
            x, y = i + A, j - B
            yield (
                h
                + v(x, y)
                + (A + B) * u
                + 100 * (score_dangle5(A, i, x, y) + score_dangle3(B, j, x, y))
            )
            for r, E in product(range(x, y - 2), (0, 1)):
                ends = (
                    score_dangle5(A, i, x, r)
                    + score_dangle3(B, j, r + 1 + E, y)
                    + score_stack(r, x, r + 1 + E, y)
                )
                flush = 1000 * (A + B + E == 0)
                yield 2 * h + (A + B + E) * u + flush + 100 * ends + v(x, r) + v(r + 1 + E, y)

    b = define_matrix(lambda i, j: j - i >= 5)(
        lambda i, j: iterate_branch_scores(b, h, u, Gb, i, j)
    )
    w = define_matrix(lambda i, j: j - i >= 5)(
        lambda i, j: iterate_branch_scores(w, 0, 0, Gw, i, j)
    )

    def iterate_outer_ends(X, i, k, l, j):
        for A, B in TWO_FLAGS:
            ends = score_dangle5(A, i, i + 1, j - B) + score_dangle3(B, j, i + A, j - 1)
            yield p + (A + B) * q + g * ends + X(i + A, k, l, j - B)
            stacked = 2 * p + (A + B) * q + 10 * g * (A + B == 0)
            for r in range(i + 1, k):
                ends = (
                    score_dangle5(A, i, i + 1, r)
                    + score_dangle3(B, j, r + 1, j - 1)
                    + score_stack(r, i + A, r + 1, j - B)
                )
                yield stacked + g * ends + v(i + A, r) + X(r + 1, k, l, j - B)
            for s in range(l + 1, j):
                ends = (
                    score_dangle5(A, i, i + 1, s - 1)
                    + score_dangle3(B, j, s, j - 1)
                    + score_stack(s - 1, i + A, s, j - B)
                )
                yield stacked + g * ends + v(s, j - B) + X(i + A, k, l, s - 1)

    def iterate_inner_ends(X, left, right, i, k, l, j):
        for A, B in TWO_FLAGS:
            ends = score_dangle3(A, k, k - 1, l + B) + score_dangle5(B, l, k - A, l + 1)
            yield p + (A + B) * q + g * ends + X(i, k - A, l + B, j)
            stacked = 2 * p + (A + B) * q + 10 * g * (A + B == 0)
            for s in range(i + 1, k):
                ends = (
                    score_dangle3(A, k, s, k - 1)
                    + score_dangle5(B, l, l + 1, s - 1)
                    + score_stack(s - 1, l + B, s, k - A)
                )
                yield stacked + g * ends + v(s, k - A) + X(i, s - 1, l + B, j)
            for r in range(l + 1, j):
                ends = (
                    right(A, k, r + 1, k - 1)
                    + left(B, l, l + 1, r)
                    + score_stack(r, l + B, r + 1, k - A)
                )
                yield stacked + g * ends + v(l + B, r) + X(i, k - A, r + 1, j)

    def iterate_outer_extensions(X, i, k, l, j):
        yield from (q + X(i + 1, k, l, j), q + X(i, k, l, j - 1))
        yield from (b(i, r) + X(r + 1, k, l, j) for r in range(i, k))
        yield from (b(s, j) + X(i, k, l, s - 1) for s in range(l + 1, j))

    def iterate_inner_extensions(X, i, k, l, j):
        yield from (q + X(i, k - 1, l, j), q + X(i, k, l + 1, j))
        yield from (b(s, k) + X(i, s - 1, l, j) for s in range(i + 1, k))
        yield from (b(l, r) + X(i, k, r + 1, j) for r in range(l, j))

    def list_outer_closures(i, j):
        return [
            (
                1 + A,
                1 + B,
                p
                + (A + B) * q
                + g * (score_dangle3(A, i + 1, j, i) + score_dangle5(B, j - 1, j, i)),
            )
            for A, B in TWO_FLAGS
        ]

    def list_inner_closures(k, l):
        return [
            (
                1 + A,
                1 + B,
                p
                + (A + B) * q
                + g * (score_dangle5(A, k - 1, l, k) + score_dangle3(B, l + 1, l, k)),
            )
            for A, B in TWO_FLAGS
        ]

    def iterate_nestings(outer, inner, i, k, l, j):
        return (outer(i, r, s, j) + inner(r, k, l, s) for r in range(i, k) for s in range(l, j))

    def has_outer_pair(i, k, l, j):
        return i < k and k + 2 <= l < j and can_pair(i, j)

    def has_inner_pair(i, k, l, j):
        return i < k and k + 5 <= l < j and can_pair(k, l)

    @define_matrix(lambda *indices: has_outer_pair(*indices) and has_inner_pair(*indices))
    def V(i, k, l, j):
        yield g * score_two_loop(i, k, l, j)
        for (A, B, opens), (C, D, closes) in product(
            list_outer_closures(i, j), list_inner_closures(k, l)
        ):
            yield M + opens + closes + W(i + A, k - C, l + D, j - B)
        yield from iterate_nestings(V, V, i, k, l, j)

    @define_matrix(has_outer_pair)
    def Z(i, k, l, j):
        yield from (M + opens + W(i + A, k, l, j - B) for A, B, opens in list_outer_closures(i, j))
        yield from iterate_inner_ends(V, score_dangle5, score_dangle3, i, k, l, j)
        yield from iterate_inner_extensions(Z, i, k, l, j)
        yield from iterate_nestings(V, Z, i, k, l, j)

    @define_matrix(has_inner_pair)
    def Y(i, k, l, j):
        yield from (
            M + closes + W(i, k - C, l + D, j) for C, D, closes in list_inner_closures(k, l)
        )
        yield from iterate_outer_ends(V, i, k, l, j)
        yield from iterate_outer_extensions(Y, i, k, l, j)
        yield from iterate_nestings(Y, V, i, k, l, j)

    def iterate_right_stacks(i, k, r, s):
        for A, B in TWO_FLAGS:
            c = (A + B) * q + 10 * g * (A + B == 0)
            ends = (
                score_dangle5(A, i, i + 1, s - 1)
                + score_dangle3(B, r + 1, s, r)
                + score_stack(s - 1, i + A, s, r)
            )
            yield c + g * ends + Z(i + A, k, r + 1 + B, s - 1)
            ends = (
                score_dangle3(A, k, r + 1, k - 1)
                + score_dangle5(B, s - 1, s, r)
                + score_stack(r, s, r + 1, k - A)
            )
            yield c + g * ends + Y(i, k - A, r + 1, s - 1 - B)

    def iterate_left_stacks(r, s, l, j):
        for A, B in TWO_FLAGS:
            c = (A + B) * q + 10 * g * (A + B == 0)
            ends = (
                score_dangle3(A, j, r + 1, j - 1)
                + score_dangle5(B, s - 1, s, r)
                + score_stack(r, s, r + 1, j - A)
            )
            yield c + g * ends + Z(r + 1, s - 1 - B, l, j - A)
            ends = (
                score_dangle5(A, l, l + 1, s - 1)
                + score_dangle3(B, r + 1, s, r)
                + score_stack(s - 1, l + A, s, r)
            )
            yield c + g * ends + Y(r + 1 + B, s - 1, l + A, j)

    @define_matrix(lambda i, k, l, j: i <= k and k + 2 <= l <= j)
    def W(i, k, l, j):
        yield b(i, k) + b(l, j)
        yield from iterate_outer_ends(Z, i, k, l, j)
        yield from iterate_inner_ends(Y, score_dangle3, score_dangle5, i, k, l, j)
        yield from iterate_outer_extensions(W, i, k, l, j)
        yield from iterate_inner_extensions(W, i, k, l, j)
        yield from iterate_nestings(Y, Z, i, k, l, j)
        for r, s in product(range(i, k - 1), range(l, j + 1)):
            yield M + W(i, r, s, j) + W(r + 1, k, l, s - 1) if s >= l + 3 else NEGATIVE_INFINITY
            yield G + W(i, r, l, s) + W(r + 2, k, s + 3, j) if s + 3 <= j else NEGATIVE_INFINITY
        for r, s in combinations(range(l, j + 1), 2):
            yield G + W(i, k, r + 1, s - 1) + W(l, r, s, j)
            if Y(l, r, s, j) > NEGATIVE_INFINITY:
                yield G + 2 * p + get_maximum(iterate_right_stacks(i, k, r, s)) + Y(l, r, s, j)
        for r, s in combinations(range(i, k + 1), 2):
            yield G + W(r + 1, s - 1, l, j) + W(i, r, s, k)
            if Y(i, r, s, k) > NEGATIVE_INFINITY:
                yield G + 2 * p + get_maximum(iterate_left_stacks(r, s, l, j)) + Y(i, r, s, k)

    return {"w": w, "b": b, "v": v, "W": W, "V": V, "Z": Z, "Y": Y}
