"""Tables of SHAPE and DMS reactivities.

With a header, the columns are chosen by name. Without one, the layout must be one of: reactivity;
position, reactivity (RNAstructure); position, base, reactivity (ViennaRNA); or position,
reactivity, standard error, base (ShapeMapper's `.map`), where the last two are optional.
"""

import itertools
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from strandwise.errors import InputError
from strandwise.io.files import get_display_name, open_text
from strandwise.rna.formats.named_fields import MISSING_VALUE_MARKERS, parse_decimal
from strandwise.rna.formats.rnaframework import parse_xml
from strandwise.rna.formats.tsv import split_line
from strandwise.rna.model.probing import ReactivityProfile, mask_missing_values

# Column names are compared in lower case, without punctuation.
_POSITION_COLUMN = re.compile(r"(?:nt|nucleotide|base|residue|seq)?(?:pos|position|number|num)")
_FALLBACK_POSITION_COLUMN = re.compile(r"nucleotide|nt|residue|index|idx|i|n|no|coordinate|site")
# In order of preference. `{probe}` is shape or dms.
_VALUE_COLUMNS = (
    r"normprofile",
    r"norm(?:ali[sz]ed)?(?:{probe})?(?:reactivity)?|(?:{probe}|reactivity)norm(?:ali[sz]ed)?",
    r"{probe}(?:reactivity|score|value|signal)?|reactivity{probe}",
    r"reactivity|reactivities|react",
    r"value|score|signal",
    r"hqprofile",
    r"reactivityprofile",
)
_NOT_A_VALUE_COLUMN = re.compile(r"err|std|^s[de]$|depth|cover|count|mutations|reads")
_SHAPEMAPPER_COLUMN = re.compile(r"(?:norm|hq|reactivity)profile")
_MAX_POSITION = 1 << 40


class _Row(NamedTuple):
    line_number: int
    cells: list[str]

    def get_cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


class _Layout(NamedTuple):
    """The index of each column, and the flags of `ReactivityProfile` that the format implies."""

    position: int | None
    value: int
    base: int | None
    is_complete: bool = False
    is_raw: bool = False


def _is_number(cell: str) -> bool:
    try:
        parse_decimal(cell)
    except ValueError:
        return False
    return True


def _is_value(cell: str) -> bool:
    return cell.lower() in MISSING_VALUE_MARKERS or _is_number(cell)


def _is_base(cell: str) -> bool:
    return len(cell) == 1 and cell.isalpha()


def _detect_delimiter(line: str) -> str:
    """Return tab, semicolon, comma or space. After a space, a comma is a decimal separator."""
    for delimiter in "\t;":
        if delimiter in line and not re.match(r"\s*[\d.]+ +[^\s;]", line):
            return delimiter
    has_commas = re.match(r'\s*(?:"[^"]*"|[^\s,]*)\s*,', line) or re.search(r"[^\d\s],\D", line)
    return "," if has_commas else " "


def _split_cells(line: str) -> list[str]:
    delimiter = _detect_delimiter(line)
    if delimiter == " ":
        return split_line(" ".join(line.split()), " ")
    return [cell.strip() for cell in split_line(line, delimiter)]


def _is_data_row(cells: list[str]) -> bool:
    """A data row starts with a number, or has numbers after a label such as a transcript name."""
    return _is_number(cells[0]) or (
        len(cells) > 1 and sum(map(_is_number, cells)) >= min(2, len(cells) - _is_base(cells[0]))
    )


def _count_cells(cells: list[str]) -> int:
    """Return the number of cells up to the last that is not empty."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _split_table(lines: list[str]) -> tuple[list[str] | None, list[_Row]]:
    """Return the header, if there is one, and the data rows."""
    header: list[str] | None = None
    rows: list[_Row] = []
    is_header_commented = False
    for line_number, line in enumerate(lines, 1):
        is_comment = line.lstrip().startswith("#")
        cells = _split_cells(line.lstrip("# ") if is_comment else line)
        if not any(cells) or (is_comment and rows):
            continue
        is_missing_value = len(cells) == 1 and _is_value(cells[0])
        if rows or (not is_comment and (is_missing_value or _is_data_row(cells))):
            rows.append(_Row(line_number, cells))
        elif header and not is_header_commented and _is_units_row(cells, header):
            continue
        elif not is_comment or header is None or is_header_commented:
            header, is_header_commented = cells, is_comment
    if header is None or not rows:
        return None, rows
    # The line above the data may be a title or a comment instead.
    width = max(_count_cells(row.cells) for row in rows)
    names = list(map(_normalize_name, header))
    has_known_name = _has_known_name(header)
    # R's write.table puts row names in a first column that has no name. Between unquoted commas,
    # a surplus cell is more likely the result of a decimal comma.
    first_line = lines[rows[0].line_number - 1]
    may_have_row_names = first_line.startswith('"') or _detect_delimiter(first_line) != ","
    if has_known_name and len(header) == width - 1 and not is_header_commented:
        return ["", *header] if may_have_row_names else header, rows
    fits = _count_cells(header) == width or (has_known_name and len(header) == len(rows[0].cells))
    if is_header_commented:
        fits = fits and has_known_name
    is_header = fits or (not is_header_commented and _POSITION_COLUMN.fullmatch(names[0]))
    return header if is_header else None, rows


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def _has_known_name(cells: list[str]) -> bool:
    """Return whether `cells` name a position or a reactivity column."""
    patterns = [pattern.format(probe="(?:shape|dms)") for pattern in _VALUE_COLUMNS]
    pattern = "|".join([*patterns, _POSITION_COLUMN.pattern])
    return any(re.fullmatch(pattern, _normalize_name(cell)) for cell in cells)


def _is_units_row(cells: list[str], header: list[str]) -> bool:
    return len(cells) == len(header) and _has_known_name(header) and not _has_known_name(cells)


def _find_base_column(rows: list[_Row], width: int) -> int | None:
    for index in range(width):
        cells = [cell for row in rows if (cell := row.get_cell(index))]
        if cells and 2 * sum(map(_is_base, cells)) > len(cells) and set(cells) & set("ACGTUacgtu"):
            return index
    return None


def _is_index_column(rows: list[_Row], index: int) -> bool:
    """Return whether a column holds strictly increasing integers, in more than two rows."""
    cells = [row.get_cell(index) for row in rows]
    if len(cells) < 3 or not all(map(str.isdecimal, cells)):
        return False
    return all(int(a) < int(b) for a, b in itertools.pairwise(cells))


def _choose_named_columns(header: list[str], rows: list[_Row], probe: str) -> _Layout:
    names, base = list(map(_normalize_name, header)), _find_base_column(rows, len(header))
    indices = [index for index in range(len(names)) if index != base]

    def find_columns(pattern: str | re.Pattern[str]) -> list[int]:
        return [index for index in indices if re.fullmatch(pattern, names[index])]

    is_shapemapper = bool(find_columns(_SHAPEMAPPER_COLUMN))
    matches = (find_columns(pattern.format(probe=probe)) for pattern in _VALUE_COLUMNS)
    values = next(filter(None, matches), [])
    positions = find_columns(_POSITION_COLUMN) or find_columns(_FALLBACK_POSITION_COLUMN)
    other_indices = [index for index in indices if index not in values and names[index]]
    if not positions and len(indices) > 1:
        positions = [index for index in other_indices if _is_index_column(rows, index)][:1]
        if not positions and not values:
            positions = other_indices[:1]
    if not values:
        values = [
            index
            for index in other_indices
            if index not in positions
            and not _NOT_A_VALUE_COLUMN.search(names[index])
            and any(_is_number(row.get_cell(index)) for row in rows)
        ]
    if len(values) != 1 or len(positions) > 1:
        raise InputError(
            f"cannot choose among the columns {', '.join(filter(None, header))}; name exactly one "
            "'position' and one 'reactivity'"
        )
    if not positions and not names[0] and rows[0].cells[0] != "0":
        positions = [0]  # R's row names. Those of pandas count from 0 and are not positions
    is_raw = is_shapemapper and names[values[0]] != "normprofile"
    return _Layout(positions[0] if positions else None, values[0], base, is_shapemapper, is_raw)


def _choose_unnamed_columns(rows: list[_Row]) -> _Layout:
    width = max(len(row.cells) for row in rows)
    base = _find_base_column(rows, width)
    used_width = max(_count_cells(row.cells) for row in rows)
    indices = [index for index in range(used_width) if index != base]
    if len(indices) == 1 and not _is_index_column(rows, indices[0]):
        return _Layout(None, indices[0], base)
    if len(indices) < 2:
        raise InputError("the file has positions but no reactivities")
    is_map = (len(indices), base) == (3, 3)
    values = [row.get_cell(indices[1]) for row in rows]
    if len(indices) > 3 or (len(indices) == 3 and not is_map and all(map(str.isdecimal, values))):
        raise InputError(
            f"cannot choose among {used_width} columns with no header; add one that names the "
            "'position' and 'reactivity' columns"
        )
    return _Layout(indices[0], indices[1], base, is_map)


def _parse_row(row: _Row, row_index: int, layout: _Layout) -> tuple[int, float, str]:
    """Return the 0-based position, the value and the base of a row."""
    position_cell, value_cell = row.get_cell(layout.position), row.get_cell(layout.value)
    position = row_index + 1.0
    if layout.position is not None:
        digits = re.sub(r"(?<=\d)[,\s](?=\d{3}\b)", "", position_cell)  # thousands separators
        position = parse_decimal(digits) if _is_number(digits) else 0.0
    if not 0 < position < _MAX_POSITION or position != int(position):
        raise InputError(f"expected a position, counted from 1, not {position_cell!r}")
    is_missing = value_cell.lower() in MISSING_VALUE_MARKERS
    if not is_missing and (not _is_number(value_cell) or math.isinf(parse_decimal(value_cell))):
        raise InputError(f"expected a reactivity, not {value_cell!r}")
    value = math.nan if is_missing else parse_decimal(value_cell)
    return int(position) - 1, value, row.get_cell(layout.base)[:1] or "N"


def _check_cell_count(row: _Row, line: str, width: int, layout: _Layout) -> None:
    """Reject a row with surplus cells, or one in which an omitted cell shifts the others."""
    count = _count_cells(row.cells)
    has_no_value = not any(
        _is_number(cell) for index, cell in enumerate(row.cells) if index != layout.position
    )
    if count > width or (count < width and not has_no_value and _detect_delimiter(line) == " "):
        raise InputError(f"the row has {count} cells but the table has {width} columns")


def _parse_table(lines: list[str], source: str, probe: str) -> ReactivityProfile:
    header, rows = _split_table(lines)
    location = source
    entries: dict[int, tuple[float, str]] = {}
    try:
        if not rows:
            raise InputError("the file has no reactivities; expected rows of position and value")
        if header:
            layout, width = _choose_named_columns(header, rows, probe), len(header)
        else:
            layout, width = _choose_unnamed_columns(rows), max(_count_cells(x.cells) for x in rows)
        for row_index, row in enumerate(rows):
            location = f"{source}, line {row.line_number}"
            _check_cell_count(row, lines[row.line_number - 1], width, layout)
            position, value, base = _parse_row(row, row_index, layout)
            if position in entries:
                raise InputError(
                    f"position {position + 1} occurs twice; a file holds the data of one sequence"
                )
            entries[position] = value, base
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    positions = sorted(entries)
    values = np.array([entries[position][0] for position in positions])
    if np.isnan(values).all():
        raise InputError(f"{source}: the file has positions but no reactivities")
    bases = "".join(entries[position][1] for position in positions)
    is_complete = layout.is_complete or layout.position is None
    return ReactivityProfile(
        source, np.array(positions), mask_missing_values(values), bases, is_complete, layout.is_raw
    )


def read_reactivities(path: Path, probe: str = "shape") -> ReactivityProfile:
    """Read a table or an XML file. `probe`, shape or dms, selects a column of that name."""
    with open_text(path) as text:
        lines, source = list(text), get_display_name(path)
    if re.match(r"\s*<[?!\w]", "".join(lines[:5])):
        return parse_xml("".join(lines), source)
    return _parse_table(lines, source, probe)
