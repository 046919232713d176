import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strandwise.columns.row_formatter import format_columns, format_rows, join_row_groups
from strandwise.columns.string_array import StringArray

WORDS = st.text("ab \xa0\xe0\u00e9\u4e2d{", max_size=40)
ROWS = st.lists(st.tuples(st.integers(-(10**18), 10**18), WORDS, st.floats(1, 9)), min_size=1)


@pytest.mark.parametrize(
    "template", ["{}{}{:.2f}", "{{{:5}|{:<7}|{:>8.3g}\n", "{:>30} {:>45}{:.0f}"]
)
@given(ROWS)
def test_rows_match_str_format(template, rows):
    numbers, words, floats = zip(*rows, strict=True)
    text = format_rows(template, np.array(numbers), StringArray.from_rows(words), np.array(floats))
    assert text.decode() == "".join(template.format(*row) for row in rows)


def test_groups_lose_their_last_separator():
    groups = join_row_groups(
        format_columns("{}, ", np.arange(3)), np.array([0, 0, 2, 2, 3]), separator_length=2
    )
    assert groups.tolist() == ["", "0, 1", "", "2"]


@given(st.lists(WORDS))
def test_split_first_word_matches_str_split(texts):
    words, remainders = StringArray.from_rows(texts).split_first_word()
    split_texts = [[*text.strip().split(maxsplit=1), "", ""] for text in texts]
    assert (words.tolist(), remainders.tolist()) == (
        [x[0] for x in split_texts],
        [x[1] for x in split_texts],
    )


def test_extreme_numbers_and_long_words():
    numbers = np.array([0, 9, 10, -1, -(2**62), 2**63 - 1])
    words = ["", "é", "x" * 200, "{}", "a b", "z"]
    expected = "".join(f"<{n}\t{word}>\n" for n, word in zip(numbers, words, strict=True))
    assert format_rows("<{}\t{}>\n", numbers, StringArray.from_rows(words)).decode() == expected


@given(st.lists(st.text("a\xe9\u4e2d\U0001f9ec\udca9", max_size=5)))
def test_character_offsets_convert_to_byte_offsets(texts):
    line, offsets = StringArray.from_rows(texts).decode_joined()
    assert np.diff(offsets).tolist() == [len(text) + 1 for text in texts]
    assert StringArray.from_slices(line, offsets[:-1], offsets[1:] - 1).tolist() == texts
