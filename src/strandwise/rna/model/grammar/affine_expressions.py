"""Affine index expressions and inequalities, and the loop bounds that they imply."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

# In a fill, i indexes SIMD lanes, k rows, l steps and j columns. r, s, t and u are split points.
# `span` is the maximum length of a pseudoknot.
VARIABLE_NAMES = ("i", "k", "l", "j", "r", "s", "t", "u", "span")
_GUARD_WEIGHT = 1 << 15  # exceeds any position; its product with a position fits in 32 bits


@dataclass(frozen=True)
class AffineExpression:
    """A weighted sum of the index variables plus a constant.

    A comparison returns a condition: an expression that is >= 0 where the comparison holds.
    """

    weights: tuple[int, ...] = (0,) * len(VARIABLE_NAMES)
    constant: int = 0

    @staticmethod
    def from_value(value: "AffineExpression | int") -> "AffineExpression":
        return value if isinstance(value, AffineExpression) else AffineExpression(constant=value)

    @property
    def slot(self) -> int:
        """The index in `VARIABLES` of the expression's only variable."""
        (variable,) = self.variables
        return variable.weights.index(1)

    @property
    def variables(self) -> list["AffineExpression"]:
        return [
            variable
            for variable, get_weight in zip(VARIABLES, self.weights, strict=True)
            if get_weight
        ]

    def get_weight(self, variable: "AffineExpression") -> int:
        return self.weights[variable.weights.index(1)]

    def substitute(
        self, values: Mapping["AffineExpression", "AffineExpression"]
    ) -> "AffineExpression":
        """Replace each variable that is a key of `values` by its value."""
        terms = (
            self.get_weight(variable) * values.get(variable, variable)
            for variable in self.variables
        )
        return sum(terms, AffineExpression(constant=self.constant))

    def __add__(self, other: "AffineExpression | int") -> "AffineExpression":
        if isinstance(other, int):
            return AffineExpression(self.weights, self.constant + other)
        weights = tuple(map(int.__add__, self.weights, other.weights))
        return AffineExpression(weights, self.constant + other.constant)

    def __rmul__(self, factor: int) -> "AffineExpression":
        return AffineExpression(
            tuple(factor * get_weight for get_weight in self.weights), factor * self.constant
        )

    def __sub__(self, other: "AffineExpression | int") -> "AffineExpression":
        return self + -1 * other

    def __ge__(self, other: "AffineExpression | int") -> "AffineExpression":
        return self - other

    def __le__(self, other: "AffineExpression | int") -> "AffineExpression":
        return -1 * self + other

    def __gt__(self, other: "AffineExpression | int") -> "AffineExpression":
        return self >= other + 1

    def __lt__(self, other: "AffineExpression | int") -> "AffineExpression":
        return self <= other - 1


VARIABLES = tuple(
    AffineExpression(tuple(int(name == other) for other in VARIABLE_NAMES))
    for name in VARIABLE_NAMES
)
i, k, l, j, r, s, t, u, span = VARIABLES

# Maps the weights of each inequality to its tightest constant.
_InequalitySystem = dict[tuple[int, ...], int]


def require_equal(
    left: AffineExpression, right: AffineExpression | int
) -> tuple[AffineExpression, AffineExpression]:
    """Return the two conditions that together state `left == right`."""
    return left <= right, left >= right


def _normalize_system(inequalities: Iterable[tuple[tuple[int, ...], int]]) -> _InequalitySystem:
    """Divide each inequality by the GCD of its weights, and drop those with a looser constant."""
    system: _InequalitySystem = {}
    for weights, constant in inequalities:
        if (divisor := math.gcd(*weights)) > 1:
            weights = tuple(get_weight // divisor for get_weight in weights)
            constant = constant // divisor
        system[weights] = min(constant, system.get(weights, constant))
    return system


def _eliminate_variable(system: _InequalitySystem, slot: int) -> _InequalitySystem:
    """Project the variable at `slot` out of `system` (Fourier-Motzkin elimination)."""
    rows = [row for row in system.items() if not row[0][slot]]
    uppers = [row for row in system.items() if row[0][slot] < 0]
    for lower, lower_constant in system.items():
        for upper, upper_constant in uppers if lower[slot] > 0 else ():
            lower_factor, upper_factor = -upper[slot], lower[slot]
            weights = tuple(
                [lower_factor * x + upper_factor * y for x, y in zip(lower, upper, strict=True)]
            )
            rows.append((weights, lower_factor * lower_constant + upper_factor * upper_constant))
    return _normalize_system(rows)


def is_feasible(conditions: Iterable[AffineExpression]) -> bool:
    """Return False if Fourier-Motzkin elimination proves that `conditions` have no solution."""
    system = _normalize_system((condition.weights, condition.constant) for condition in conditions)
    for slot in range(len(VARIABLE_NAMES)):
        if any(weights[slot] for weights in system):
            system = _eliminate_variable(system, slot)
    return all(constant >= 0 for constant in system.values())


def is_implied(conditions: Iterable[AffineExpression], condition: AffineExpression) -> bool:
    """Return whether `condition` holds wherever all `conditions` do."""
    return not is_feasible([*conditions, condition < 0])


@dataclass(frozen=True)
class LoopRange:
    """The inclusive range from the maximum of `lower` to the minimum of `upper`."""

    lower: tuple[AffineExpression, ...] = ()
    upper: tuple[AffineExpression, ...] = ()

    def substitute(self, values: Mapping[AffineExpression, AffineExpression]) -> "LoopRange":
        sides = (self.lower, self.upper)
        return LoopRange(*(tuple(bound.substitute(values) for bound in side) for side in sides))


def compute_loop_ranges(
    conditions: Iterable[AffineExpression],
    loops: Sequence[AffineExpression],
    assumptions: Iterable[AffineExpression] = (),
) -> list[LoopRange]:
    """Return the ranges of nested loops that visit exactly the points satisfying `conditions`.

    `loops` lists the loop variables, outermost first. A condition on no loop variable becomes a
    guard that empties the outermost loop when it fails. Bounds implied by the others and by
    `assumptions` are omitted.
    """
    system = _normalize_system((condition.weights, condition.constant) for condition in conditions)
    levels: list[list[AffineExpression]] = []
    for slot in (variable.slot for variable in reversed(loops)):
        levels.insert(
            0, [AffineExpression(*row) for row in system.items() if abs(row[0][slot]) == 1]
        )
        system = _eliminate_variable(system, slot)
    known_conditions = list(assumptions)
    guards = _remove_redundant([AffineExpression(*row) for row in system.items()], known_conditions)
    ranges: list[LoopRange] = []
    for variable, level in zip(loops, levels, strict=True):
        bounds = _remove_redundant(level, known_conditions + guards, variable)
        known_conditions += bounds
        lower = [variable - condition for condition in bounds if condition.get_weight(variable) > 0]
        upper = [variable + condition for condition in bounds if condition.get_weight(variable) < 0]
        if not ranges:
            upper += [_GUARD_WEIGHT * guard + (_GUARD_WEIGHT - 1) for guard in guards]
        ranges.append(LoopRange(tuple(lower), tuple(upper)))
    return ranges


def _remove_redundant(
    conditions: list[AffineExpression],
    assumptions: list[AffineExpression],
    variable: AffineExpression | None = None,
) -> list[AffineExpression]:
    """Drop each condition that the rest imply, keeping a lower and an upper bound on `variable`."""
    remaining = list(conditions)
    for condition in conditions:
        others = [other for other in remaining if other is not condition]
        side = condition.get_weight(variable) if variable else 0
        is_only_bound = variable and all(other.get_weight(variable) != side for other in others)
        if not is_only_bound and is_implied(assumptions + others, condition):
            remaining = others
    return remaining
