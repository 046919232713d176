import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from strandwise import rna
from strandwise.rna.model.pair_table import get_bracket_levels, list_pairs, parse_dot_bracket
from strandwise.rna.plotting.radial_layout import (
    MIN_BASE_DISTANCE,
    PAIR_WIDTH,
    compute_radial_layout,
)

unpaired_runs = st.sampled_from([0, 0, 0, 1, 1, 2, 4, 6, 15, 40]).map(lambda count: "." * count)
nested_structures = st.recursive(
    st.integers(3, 12).map(lambda count: "." * count),
    lambda contents: st.lists(
        st.builds(
            lambda before, length, inside, after: (
                f"{before}{'(' * length}{inside}{')' * length}{after}"
            ),
            unpaired_runs,
            st.sampled_from([1, 1, 2, 3, 9]),
            contents,
            unpaired_runs,
        ),
        min_size=1,
        max_size=5,
    ).map("".join),
    max_leaves=20,
)


def assert_no_overlap(partners):
    """No two bases are close, and no backbone step or base pair crosses another."""
    points = compute_radial_layout(partners)
    assert pdist(points).min() >= MIN_BASE_DISTANCE
    bases, pairs = points @ [1, 1j], list_pairs(partners)
    assert all(abs(bases[i] - bases[j]) == pytest.approx(PAIR_WIDTH) for i, j in pairs)
    starts, ends = bases[np.array([(i, i + 1) for i in range(len(bases) - 1)] + pairs).T]
    directions = (ends - starts).conj()[:, None]
    start_sides, end_sides = ((directions * (x - starts[:, None])).imag for x in (starts, ends))
    straddles = start_sides * end_sides < -1e-9
    assert not (straddles & straddles.T).any()


@given(nested_structures)
def test_random_structures_have_no_overlap(dot_bracket):
    assert_no_overlap(parse_dot_bracket(dot_bracket))


def test_validation_families_have_no_overlap(data):
    for structure in rna.read(data / "rna" / "rfam_validation.dbn.gz"):
        assert_no_overlap(np.where(get_bracket_levels(structure.partners), -1, structure.partners))


@pytest.mark.parametrize("dot_bracket", ["", ".", "()", "(.)", "(())()"])
def test_degenerate_structures_are_drawn(dot_bracket):
    figure = rna.draw(("A" * len(dot_bracket), dot_bracket), style="radial")
    assert np.isfinite(figure.axes[0].get_xlim()).all()
