"""Splits work into tasks by cost: `group_by_cost` for streams and `split_by_cost` for arrays."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from strandwise.errors import InputError

T = TypeVar("T")


def group_by_cost(
    items: Iterable[T], min_cost: float, get_cost: Callable[[T], float] = lambda _: 1
) -> Iterator[list[T]]:
    """Yield consecutive items in lists, each ending once its total cost reaches `min_cost`.

    If `items` raises InputError, the items before the error are yielded first.
    """
    group: list[T] = []
    total_cost = 0.0
    try:
        for item in items:
            group.append(item)
            if (total_cost := total_cost + get_cost(item)) >= min_cost:
                yield group
                group, total_cost = [], 0
    except InputError:
        yield from [group] if group else []
        raise
    yield from [group] if group else []


def split_by_cost(costs: np.ndarray, max_cost: float) -> Iterator[tuple[int, int]]:
    """Yield consecutive index ranges (start, stop) of nearly equal cost, at most about `max_cost`.

    Each item counts as its cost plus 1. A range has at least one item, whatever its cost.
    """
    cumulative_costs = np.cumsum(costs + 1, dtype=np.float64)
    if len(costs):
        range_cost = cumulative_costs[-1] / math.ceil(cumulative_costs[-1] / max_cost)
        range_indices = (cumulative_costs - costs / 2 - 0.5) // range_cost
        boundaries = np.flatnonzero(np.diff(range_indices)) + 1
        yield from itertools.pairwise([0, *boundaries.tolist(), len(costs)])
