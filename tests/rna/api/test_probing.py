import numpy as np
import pytest

from strandwise import rna
from strandwise.errors import InputError
from strandwise.rna.model.probing import compute_box_plot_scale

SEQUENCE = "GGAGCGAAAAGCUCCAAAAAGGAGC"
HAIRPIN = SEQUENCE, "(((((.....))))).........."
VALUES = np.random.default_rng(0).exponential(0.5, len(SEQUENCE)).round(3)


def format_xml(values, sequence=SEQUENCE):
    cells = [str(value) for value in values]
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<data reactive="ACGT" tool="rf-norm">\n'
        f'\t<transcript id="a" length="{len(sequence)}">\n'
        f"\t\t<sequence>\n\t\t\t{sequence.replace('U', 'T')}\n\t\t</sequence>\n"
        f"\t\t<reactivity>\n\t\t\t{','.join(cells[:9])},\n\t\t\t{','.join(cells[9:])}\n"
        "\t\t</reactivity>\n\t</transcript>\n</data>\n"
    )


def format_profile(values, column="Norm_profile"):
    rows = (f"{i + 1}\t{SEQUENCE[i]}\t{value}\n" for i, value in enumerate(values))
    return f"Nucleotide\tSequence\t{column}\n" + "".join(rows)


def get_energy(**options):
    return rna.energy(HAIRPIN, **options).energy


def test_directory_gives_each_record_its_own_file(tmp_path):
    values = {"a": [np.nan, *VALUES[1:]], "b_1": VALUES[::-1], "c/1-25": VALUES * 1.5}
    (tmp_path / "a.xml").write_text(format_xml(values["a"]))
    (tmp_path / "my_run_b_1_profile.txt").write_text(format_profile(values["b_1"]))
    (tmp_path / "my_run_b_1_profiles.pdf").write_text("%PDF")
    (tmp_path / "c_1-25.shape").write_text("\n".join(map(str, values["c/1-25"])))
    records = [(name, SEQUENCE) for name in values]
    expected = list(rna.fold(records, shape=values))
    assert list(rna.fold(records, shape=tmp_path)) == expected
    assert len({result.energy for result in expected}) == 3
    with pytest.raises(InputError, match=r"record d: .* has no reactivity file"):
        list(rna.fold([("d", SEQUENCE)], shape=tmp_path))
    (tmp_path / "a.csv").write_text("1,0.5\n")
    with pytest.raises(InputError, match=r"several files for it: a\.csv and a\.xml"):
        list(rna.fold(records, shape=tmp_path))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (format_xml(VALUES, "GGC" + SEQUENCE[3:]), "position 3 is C in the data but A"),
        (format_xml(VALUES[:-1]), "each of the 25 bases, but there are 24"),
        (format_xml(VALUES)[:-9], "invalid XML"),
        (format_profile(VALUES, "HQ_profile"), "use --normalize"),
    ],
)
def test_file_that_does_not_fit_is_rejected(tmp_path, text, expected_message):
    (tmp_path / "data").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        rna.fold(SEQUENCE, shape=tmp_path / "data")


def test_slope_and_intercept_set_the_pseudo_energy():
    stack_counts = np.array([1, 2, 2, 2, 1, 0, 0, 0, 0, 0, 1, 2, 2, 2, 1] + [0] * 10)
    expected = get_energy() + stack_counts @ (2.6 * np.log1p(VALUES) - 0.8)
    actual = get_energy(shape=VALUES, probing_slope=2.6, probing_intercept=-0.8)
    assert actual == pytest.approx(expected, abs=0.01)
    with pytest.raises(InputError, match="probing_slope must be between"):
        get_energy(shape=VALUES, probing_slope=np.nan)


@pytest.mark.parametrize("scale", [0.02, 300])
def test_raw_values_need_normalization_which_removes_their_scale(scale):
    with pytest.raises(InputError, match=r"not normalised .* use --normalize"):
        get_energy(shape=VALUES * scale)
    expected = get_energy(shape=VALUES / compute_box_plot_scale(VALUES))
    assert get_energy(shape=VALUES * scale, normalize=True) == pytest.approx(expected, abs=0.01)


def test_dms_is_normalized_on_adenine_and_cytosine_only():
    noisy = np.where([base in "AC" for base in SEQUENCE], VALUES, 50)
    assert get_energy(dms=noisy, normalize=True) == get_energy(dms=VALUES, normalize=True)


def test_box_plot_scale_is_the_mean_of_the_top_tenth_without_outliers():
    assert compute_box_plot_scale(np.array([*range(1, 99), 500, 900])) == np.mean(range(89, 99))
