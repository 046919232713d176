import numpy as np
import pytest

from strandwise import rna


@pytest.mark.parametrize("model", ["default", "pknots"])
@pytest.mark.parametrize(
    ("sequence", "dot_bracket", "expected_warning"),
    [
        ("AAAAAAAAAAAA", "((((....))))", "positions 1 and 12 are A and A"),
        ("GGGGAACCCC", "((((..))))", "positions 4 and 7 enclose fewer"),
        # Five pairs whose crossing graph is a cycle.
        ("AAAA".join("GGGCGCGCCC"), "....".join("([{)(}{)]}"), "outside the model"),
    ],
)
def test_structure_outside_the_grammar_has_no_energy(
    model, sequence, dot_bracket, expected_warning, caplog
):
    assert rna.energy((sequence, dot_bracket), model=model).energy is None
    assert expected_warning in caplog.text


def test_probing_adds_the_deigan_term_for_each_base_of_a_stack():
    structure, values = ("GCGAAAACGC", "(((....)))"), [1, 0, None, 5, 5, 5, 5, -999, -0.3, 0]
    unprobed = rna.energy(structure).energy
    term_at_one, term_at_zero = 1.8 * np.log(2) - 0.6, -0.6
    assert rna.energy(structure, shape=values).energy == pytest.approx(
        unprobed + term_at_one + 5 * term_at_zero, abs=2e-3
    )
    assert rna.energy(structure, dms=values).energy == pytest.approx(
        unprobed + 3 * term_at_zero, abs=2e-3
    )
