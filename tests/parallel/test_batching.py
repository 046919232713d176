import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strandwise.errors import InputError
from strandwise.parallel import group_by_cost, split_by_cost


@given(st.lists(st.integers(0, 50)), st.integers(1, 200))
def test_ranges_partition_the_items(costs, max_cost):
    ranges = list(split_by_cost(np.array(costs), max_cost))
    assert [index for bounds in ranges for index in range(*bounds)] == list(range(len(costs)))
    assert all(
        stop - start > 0 and sum(costs[start:stop]) <= max_cost + 51 for start, stop in ranges
    )


def test_items_before_an_input_error_are_yielded():
    def generate_items():
        yield from (3, 4, 1)
        raise InputError("bad record")

    groups = group_by_cost(generate_items(), 5, float)
    assert [next(groups), next(groups)] == [[3, 4], [1]]
    with pytest.raises(InputError):
        next(groups)
