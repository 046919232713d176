"""CT and BPSEQ files, which have one row for each base. Positions count from 1.

CT:    <base count> <header>, then rows of: index base previous next partner [label [more]]
BPSEQ: optional header lines, then rows of: index base partner
"""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from strandwise.errors import InputError, prefix_error_location
from strandwise.rna.formats.header_line import Header, format_header, parse_header
from strandwise.rna.model.pair_table import NO_PARTNER, format_dot_bracket
from strandwise.rna.results import Structure

_INDEX = r"([0-9]{1,15})"
CT_ROW = re.compile(rf"{_INDEX}\s+(\S+)\s+(-?\d+)\s+-?\d+\s+{_INDEX}(?:\s+(\S+)(?:\s.*)?)?")
BPSEQ_ROW = re.compile(rf"{_INDEX}\s+(\S+)\s+{_INDEX}")
_LEADING_INTEGER = re.compile(rf"{_INDEX}(?:\s+(.*))?")
# BPSEQ header lines that are sure to name a record: those of CRW, of bpRNA, and ours.
_NAMING_PREFIX = re.compile(r"#?\s*(?:Filename|Name):|>|#\s*(?=ENERGY\s*=)")
# The lines that can serve as a BPSEQ header, by ascending priority.
_NO_LINE, _TEXT_LINE, _COMMENT_LINE, _NAMING_LINE = range(4)


@dataclass
class _RowRecord:
    """The rows of one record. `partners` holds the file's own indices, with 0 for unpaired."""

    header: Header
    line_number: int
    expected_row_count: int | None = None
    first_index: int = 1
    bases: list[str] = field(default_factory=list)
    partners: list[int] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)

    @property
    def next_index(self) -> int:
        return self.first_index + len(self.bases)

    def add_row(self, index: int, base: str, partner: int, location: tuple[str, int]) -> None:
        if not self.bases:
            self.first_index = index
        if index != self.next_index:
            cause = f"position {self.next_index} is missing; number the bases consecutively"
        elif len(base) != 1 or base.isdigit():
            cause = f"the base {base!r} is not one letter; write a modified base as its parent or N"
        else:
            self.bases.append(base)
            self.partners.append(partner)
            return
        raise InputError(f"{location[0]}, line {location[1]}: {cause}")

    def _get_start(self) -> int:
        """Return the offset that the CT labels give if they count up from 1 or more."""
        first_label = self.labels[0] if self.labels else None
        if first_label and _LEADING_INTEGER.fullmatch(first_label):
            expected = range(int(first_label), int(first_label) + len(self.labels))
            if self.labels == list(map(str, expected)):
                return max(expected[0] - 1, 0)
        return max(self.first_index - 1, 0)

    def build_structure(self, source: str) -> Structure:
        with prefix_error_location(f"{source}, record at line {self.line_number}"):
            if self.expected_row_count not in (None, len(self.bases)):
                raise InputError(
                    f"the header states {self.expected_row_count} bases but {len(self.bases)} rows "
                    "follow; the file may be truncated"
                )
            partners = [j - self.first_index if j else NO_PARTNER for j in self.partners]
            for i, j in enumerate(partners):
                if self.partners[i] and not (0 <= j < len(partners) and partners[j] == i != j):
                    raise InputError(
                        f"position {self.first_index + i} has partner {self.partners[i]}, which "
                        "does not pair with it"
                    )
            dot_bracket = format_dot_bracket(np.array(partners, np.int64))
        return self.header.build_structure(
            "".join(self.bases), dot_bracket, None, self._get_start()
        )


def read_ct(lines: Iterable[str], source: str) -> Iterator[Structure]:
    """Yield the records of a CT file. Text outside a record's rows is a comment."""
    record: _RowRecord | None = None
    header, is_strand_start = Header(), False
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        row = CT_ROW.fullmatch(line)
        expects_row = record is not None and len(record.bases) < (record.expected_row_count or 0)
        if row:
            index = int(row[1])
            if record and record.bases and index == 1:
                yield record.build_structure(source)
                record = None
            if record is None:  # the record has no line with a base count
                record, header = _RowRecord(header, line_number), Header()
            record.add_row(index, row[2], int(row[4]), (source, line_number))
            record.labels.append(row[5])
            # A row with no previous base starts a strand, unless the column is 0 throughout.
            if row[3] == "0" and not is_strand_start and index > 2:
                message = "%s, line %d: a new strand starts here; the strands are read as one"
                logging.getLogger("strandwise").warning(message, source, line_number)
            is_strand_start = row[3] == "0"
        elif line[0] in "#;" and expects_row:
            continue
        elif record and expects_row:
            raise InputError(
                f"{source}, line {line_number}: expected row {record.next_index} of "
                f"{record.expected_row_count} (index, base, previous, next, partner)"
            )
        elif count_line := _LEADING_INTEGER.fullmatch(line):
            if record:
                yield record.build_structure(source)
            record = _RowRecord(parse_header(count_line[2] or ""), line_number, int(count_line[1]))
        else:
            header = parse_header(line.lstrip("#;>"))
    if record:
        yield record.build_structure(source)


def read_bpseq(lines: Iterable[str], source: str) -> Iterator[Structure]:
    """Yield the records of a BPSEQ file.

    A record's header is the line above its rows that has a naming prefix, or else the last `#`
    line, or else the last line.
    """
    record: _RowRecord | None = None
    header: Header | None = None
    header_priority, header_line_number = _NO_LINE, 0
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        if row := BPSEQ_ROW.fullmatch(line):
            index = int(row[1])
            is_next_row = record is not None and index == record.next_index
            if (
                is_next_row
                and header
                and (header_priority == _NAMING_LINE or header.start is not None)
            ):
                is_next_row = False  # the next record is an adjacent region
            if record is None or (not is_next_row and (header or index == 1)):
                if record:
                    yield record.build_structure(source)
                record = _RowRecord(header or Header(), line_number)
            elif header_priority == _TEXT_LINE:
                raise InputError(
                    f"{source}, line {header_line_number}: expected a row or a comment"
                )
            record.add_row(index, row[2], int(row[3]), (source, line_number))
            header, header_priority = None, _NO_LINE
        elif (number := _LEADING_INTEGER.fullmatch(line)) and (
            int(number[1]) in (1, record and record.next_index) or line.split()[-1].isdigit()
        ):
            raise InputError(f"{source}, line {line_number}: expected an index, base and partner")
        else:
            prefix = _NAMING_PREFIX.match(line)
            priority = _NAMING_LINE if prefix else _COMMENT_LINE if line[0] == "#" else _TEXT_LINE
            if header and header.energy is not None and priority == header_priority == _NAMING_LINE:
                yield from _finish_bpseq(record, header, source)
                record = None
            if priority >= header_priority:
                header = parse_header(line[prefix.end() :] if prefix else line.removeprefix("#"))
                header_priority, header_line_number = priority, line_number
    yield from _finish_bpseq(record, header if header_priority == _NAMING_LINE else None, source)


def _finish_bpseq(
    record: _RowRecord | None, empty_header: Header | None, source: str
) -> Iterator[Structure]:
    """Yield `record`, then an empty record for a header that has no rows."""
    if record:
        yield record.build_structure(source)
    if empty_header:
        yield empty_header.build_structure("", "")


def _format_header_with_energy(structure: Structure) -> str:
    energy = "" if structure.energy is None else f"ENERGY = {structure.energy + 0.0:.3f}  "
    return energy + format_header(structure)


def format_ct(structure: Structure) -> str:
    """Return one CT record. The label column counts from `structure.start` + 1."""
    length, partners = len(structure.sequence), (structure.partners + 1).tolist()
    rows = (
        f"{index:5} {base} {index - 1:5} {(index + 1) * (index < length):5} {partner:5} "
        f"{structure.start + index:5}\n"
        for index, (base, partner) in enumerate(zip(structure.sequence, partners, strict=True), 1)
    )
    return f"{length:5}  {_format_header_with_energy(structure)}\n{''.join(rows)}"


def format_bpseq(structure: Structure) -> str:
    """Return one BPSEQ record. Positions count from `structure.start` + 1."""
    first_index = structure.start + 1
    partners = np.where(structure.partners < 0, 0, structure.partners + first_index).tolist()
    columns = zip(structure.sequence, partners, strict=True)
    rows = (
        f"{index} {base} {partner}\n" for index, (base, partner) in enumerate(columns, first_index)
    )
    return f"# {_format_header_with_energy(structure)}\n{''.join(rows)}"
