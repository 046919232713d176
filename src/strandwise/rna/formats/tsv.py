"""Tables of structures. Columns are chosen by name, and separated by tabs, commas or semicolons."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from strandwise.columns.tsv import format_tsv_rows
from strandwise.errors import InputError, prefix_error_location
from strandwise.rna.formats.named_fields import FIELD_NAMES, build_structure, list_optional_fields
from strandwise.rna.results import Structure

STRUCTURE_COLUMNS = ("name", "sequence", "structure", "energy", "max_knot_span", "start")


class TableHeader(NamedTuple):
    """The delimiter of a table, and its column names in lower case."""

    delimiter: str
    columns: list[str]


def split_line(line: str, delimiter: str) -> list[str]:
    """Split one line as `csv` does. If its quotes do not balance, they are ordinary characters."""
    line = line.rstrip("\n")
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            pass
    return line.split(delimiter)


def parse_table_header(line: str) -> TableHeader | None:
    """Return the header if `line` names a sequence and a structure column."""
    for delimiter in "\t,;":
        columns = [cell.strip(' #"\xa0') for cell in split_line(line.lower(), delimiter)]
        if {"sequence", "structure"} <= {*columns}:
            if "name" not in columns:
                columns = ["name" if column == "id" else column for column in columns]
            return TableHeader(delimiter, columns)
    return None


def _join_quoted_lines(
    line: str, numbered_lines: Iterator[tuple[int, str]], header: TableHeader
) -> list[str]:
    """Split the row that starts with `line`, whose quoted cells may contain line breaks."""
    cells = split_line(line, header.delimiter)
    # A TSV row may hold one unpaired quote as ordinary text, and then it has all of its cells.
    is_whole = header.delimiter == "\t" and len(cells) == len(header.columns)
    if line.count('"') % 2 == 0 or (is_whole and not cells[-1].startswith('"')):
        return cells
    following_lines = (following for _, following in numbered_lines)
    try:
        rows = csv.reader(
            itertools.chain([line], following_lines), delimiter=header.delimiter, strict=True
        )
        return next(rows)
    except csv.Error as error:
        raise InputError(f"a quoted cell is malformed ({error})") from None


def read_structures(lines: Iterable[str], source: str) -> Iterator[Structure]:
    """Yield one structure for each row. Title lines above the header and blank rows are skipped."""
    numbered_lines = enumerate(lines, 1)
    header = next(filter(None, (parse_table_header(line) for _, line in numbered_lines)))
    columns = header.columns
    if repeated := [name for name in FIELD_NAMES if columns.count(name) > 1]:
        raise InputError(f"{source}: two columns are named {repeated[0]!r}; rename one")
    has_row_names = None
    for line_number, line in numbered_lines:
        if not line.strip().strip(',;"\t '):
            continue
        if "sequence" in line.lower() and parse_table_header(line) == header:
            continue  # concatenated tables repeat their header
        with prefix_error_location(f"{source}, line {line_number}"):
            cells = _join_quoted_lines(line, numbered_lines, header)
            if line.startswith("#") and len(cells) < len(columns):
                continue
            if has_row_names is None:  # R writes them in a first column that has no name
                has_row_names = len(cells) == len(columns) + 1 and cells[0].strip() == "1"
            cells = cells[has_row_names:]
            if any(map(str.strip, cells[len(columns) :])):
                raise InputError(
                    f"the row has {len(cells)} cells but the header has {len(columns)}"
                )
            structure = build_structure(dict(zip(columns, cells, strict=False)))
        yield structure


def format_structures(
    structures: Iterable[Structure], optional_columns: Sequence[str] | None = None
) -> Iterator[bytes]:
    """Yield a header, then the rows. By default, the first structure sets the optional columns."""
    structures = iter(structures)
    first = list(itertools.islice(structures, 1))
    if optional_columns is None:
        optional_columns = list_optional_fields(first[0]) if first else ()
    columns = [*STRUCTURE_COLUMNS, *optional_columns]
    rows = (
        [getattr(structure, column, None) for column in columns]
        for structure in itertools.chain(first, structures)
    )
    yield from format_tsv_rows(columns, rows)
