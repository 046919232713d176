import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from strandwise.rna.model import pair_table


def assert_round_trip(partners):
    dot_bracket = pair_table.format_dot_bracket(partners)
    np.testing.assert_array_equal(pair_table.parse_dot_bracket(dot_bracket), partners)


@given(st.permutations(range(70)), st.integers(0, 35))
def test_any_pairs_round_trip_and_crossing_pairs_match_their_definition(order, pair_count):
    partners = pair_table.build_pair_table(zip(order[:pair_count], order[35:], strict=False), 70)
    assert_round_trip(partners)
    pairs = pair_table.list_pairs(partners)
    expected = {x for a in pairs for b in pairs if a[0] < b[0] < a[1] < b[1] for x in (a, b)}
    assert set(pair_table.list_crossing_pairs(partners)) == expected


def test_bracket_types_are_used_in_the_documented_order():
    partners = pair_table.build_pair_table([(i, 40 + i) for i in range(40)], 80)
    assert pair_table.format_dot_bracket(partners).startswith("([{<ABC")
    assert_round_trip(partners)
