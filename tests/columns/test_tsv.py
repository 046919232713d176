import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from strandwise.columns.string_array import StringArray
from strandwise.columns.tsv import format_tsv_batches, format_tsv_rows


@given(st.lists(st.text('a"\t\r\n, é', max_size=6)))
def test_both_writers_round_trip_through_csv(names):
    numbers = np.arange(len(names))
    batch = {"name": StringArray.from_rows(names), "number": numbers}
    table = b"".join(format_tsv_batches(["name", "number"], [batch]))
    assert table == b"".join(format_tsv_rows(["name", "number"], zip(names, numbers, strict=True)))
    rows = list(csv.reader(io.StringIO(table.decode(), newline=""), delimiter="\t"))
    assert rows == [["name", "number"], *([name, str(n)] for n, name in enumerate(names))]


def test_missing_values_booleans_and_float_formats():
    table = format_tsv_rows(list("abcde"), [(None, np.nan, True, 0.25, 1e-9)], {"e": ".2g"})
    assert b"".join(table) == b"a\tb\tc\td\te\nNA\tNA\tyes\t0.250\t1e-09\n"
