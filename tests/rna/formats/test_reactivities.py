import numpy as np
import pytest

from strandwise.errors import InputError
from strandwise.rna.formats.reactivities import read_reactivities

SHAPEMAPPER_PROFILE = (
    "Nucleotide\tSequence\tModified_mutations\tReactivity_profile\tHQ_profile\tNorm_profile\n"
    "1\tG\t31\t0.01\t0.01\t0.5\n2\ta\t9\t0.02\tnan\tnan\n3\tU\t70\t0.03\t0.03\t1.25\n"
)


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5\n2 -999\n3 1.25\n",
        "1 0.5\n2 -99\n3 1.25\n",
        "1 0,5\n2 -1\n3 1,25\n",
        "0.5\nNA\n1.25\n",
        "\ufeffposition\treactivity\r\n1\t0,5\r\n2\tNA\r\n\r\n3\t1,25",
        "position,value\n1,0.5\n2,\n3, 1.25\n",
        "Experiment 3\n\nnt number;1M7 signal\n1;0,5\n3;1,25\n;\n",
        "1\t0.5\t0.1\tG\n2\t-999\t0\tA\n3\t1.25\t0.2\tT\n",
        "1\t0.5\t0.1\tG\n2\t\t7\tA\n3\t1.25\t0.2\tT\n",
        "# ViennaRNA's columns\n1 G 0.5\n2 A\n3 U 1.25\n",
        "#pos\tdepth\treactivity\n1\t900\t0.5\n3\t800\t1.25\n",
        "stderr,reactivity,base,position\n0.1,0.5,G,1\n0.1,1.25,U,3\n",
        "transcript,pos,DMS,SHAPE\ntx,1,9,0.5\ntx,3,9,1.25\n",
        '"pos" "shape"\n"1" 1 0.5\n"2" 3 1.25\n',
        '"","position","reactivity"\n"1",1,0.5\n"2",3,1.25\n',
        ",position,reactivity\n0,1.0,0.5\n1,3.0,1.25\n",
        ",reactivity\n0,0.5\n1,\n2,1.25\n",
        "base\treactivity\nG\t0.5\nA\t\nU\t1.25\n",
        "pos,reactivity\nnt,a.u.\n1,0.5\n3,1.25\n",
        SHAPEMAPPER_PROFILE,
    ],
)
def test_each_layout_gives_the_same_values(write_file, text):
    values = read_reactivities(write_file(text)).get_values("gau")
    np.testing.assert_array_equal(values, [0.5, np.nan, 1.25])


def test_omitted_last_position_is_missing_and_small_negatives_are_data(write_file):
    values = read_reactivities(write_file("1 -0.2\n2 -1\n")).get_values("GAU")
    np.testing.assert_array_equal(values, [-0.2, -1, np.nan])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("1 0\n2 0\n3 0\n4 0\n", "position 4 is past the end"),
        ("1 0 0 G\n2 0 0 A\n", "values end at position 2"),
        ("1 0 0 G\n2 0 0 C\n3 0 0 U\n", "position 2 is C in the data but A"),
        ("1 0\n1 0\n", "line 2: position 1 occurs twice"),
        ("1 0\n2 high\n", "line 2: expected a reactivity"),
        ("0 0\n1 0\n2 0\n", "line 1: expected a position, counted from 1"),
        ("1\n2\n3\n", "no reactivities"),
        ("pos;reactivity\n1;\n2;\n", "no reactivities"),
        ("1\t\t0.1\tG\n2\t\t0.1\tA\n3\t\t0.1\tU\n", "no reactivities"),
        ("1 0.5 0.1 G\n2 0.1 A\n3 0.5 0.1 U\n", "line 2: the row has 3 cells"),
        ("position,rep1,rep2\n1,0.1,0.2\n", "cannot choose among the columns position, rep1, rep2"),
        ("position,depth\n1,100\n", "cannot choose"),
        ('"1" 1 0.5\n"2" 2 0.5\n', "cannot choose among 3 columns"),
        ("position,reactivity\n1,0,5\n2,1,5\n", "line 2: the row has 3 cells"),
    ],
)
def test_unclear_or_inconsistent_file_is_rejected(write_file, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_reactivities(write_file(text)).get_values("GAU")
