"""Dot-bracket files, as RNAfold, RNAsubopt and RNAstructure read and write them.

A record is an optional `>` header, a sequence, and any number of structures or constraints.
Sequences and structures may be wrapped, and may contain spaces and position numbers.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from strandwise.errors import InputError, prefix_error_location
from strandwise.rna.formats.header_line import Header, format_header, parse_header
from strandwise.rna.results import Structure, validate_structure

_NUMBER = r"[-+\u2212]?\d+(?:[.,]\d*)?"
_ENERGY_SUFFIX = re.compile(
    rf"""(?: \( \s* (?P<parenthesized>{_NUMBER}) \s* (?:=[^()]*|kcal/mol\s*)? \)  # RNAfold
           | \{{ \s* (?P<braced>{_NUMBER}) [^{{}}]* \}}      # centroid and MEA structures
           | \[ \s* (?P<ensemble>{_NUMBER}) \s* \]           # ensemble free energy
           | \s (?P<bare>[-+\u2212]\d+(?:[.,]\d*)? | \d+[.,]\d+) (?:\s+{_NUMBER})*  # RNAsubopt
         )$""",
    re.VERBOSE,
)
_ENSEMBLE_SUMMARY_PREFIXES = ("frequency of mfe structure", "free energy of ensemble")
_BPRNA_NAME_PREFIX = "#Name:"
_DIGIT = re.compile(r"\d")
_SPACES_AND_DIGITS = re.compile(r"[\s\d]+")
_STRUCTURE_SYMBOL = re.compile(r"[.,:|()\[\]{}<>]")
_LETTER = re.compile(r"[^\W\d_]")
# `>` starts a header, but also closes a bracket and constrains a base to pair upstream.
_CONTINUATION = re.compile(r">+(?:[.,:|x()\[\]{}<]|[\W_]*$)")
_STRUCTURE_LINE = re.compile(r"[A-Za-z.,:_~&|()\[\]{}<>-]+")


@dataclass
class StructureLine:
    """A structure or constraint, joined from the lines that start at `line_number`."""

    line_number: int
    symbols: str = ""
    energy: float | None = None


@dataclass
class DotBracketRecord:
    """A record as it stands in the file. Its parts are not yet checked against each other."""

    line_number: int
    header: Header = field(default_factory=Header)
    sequence: str = ""
    structures: list[StructureLine] = field(default_factory=list)

    @property
    def is_structure_incomplete(self) -> bool:
        return bool(self.structures) and len(self.structures[-1].symbols) < len(self.sequence)


def _split_energy(line: str) -> tuple[str, float | None, bool]:
    """Return a line's symbols, its energy, and whether that is an ensemble free energy."""
    energy, is_ensemble = None, False
    if _DIGIT.search(line) and (match := _ENERGY_SUFFIX.search(line)):
        value = match[match.lastgroup or 0].replace(",", ".").replace("\u2212", "-")
        line, energy, is_ensemble = line[: match.start()], float(value), bool(match["ensemble"])
    return line if line.isalpha() else _SPACES_AND_DIGITS.sub("", line), energy, is_ensemble


def _is_sequence(symbols: str) -> bool:
    """Tell a sequence from a structure. Letters alone are a constraint only as in `AAxxxaa`."""
    if not symbols.isalpha():
        return not _STRUCTURE_SYMBOL.search(symbols) and bool(_LETTER.search(symbols))
    if "x" not in symbols:
        return True
    brackets = symbols.replace("x", "")
    return sorted(brackets) != sorted(brackets.swapcase())


def has_structure_lines(lines: Iterable[str]) -> bool:
    """Return whether FASTA-like `lines` have a structure or constraint under some sequence."""
    follows_sequence = False
    for line in map(str.strip, lines):
        if line.startswith(">"):
            follows_sequence = False
        elif line and line[0] not in "#;":
            symbols = _split_energy(line)[0]
            if symbols.isalpha() or _is_sequence(symbols):  # a line of x may be masked bases
                follows_sequence = True
            elif follows_sequence and symbols:
                # Bases between dots are a row of an alignment, not a structure.
                is_aligned_row = _is_sequence(symbols.replace(".", ""))
                return not is_aligned_row and bool(_STRUCTURE_LINE.fullmatch(symbols))
    return False


def read_records(lines: Iterable[str], source: str) -> Iterator[DotBracketRecord]:
    """Split `lines` into records. A record with no sequence has at most one structure."""
    record: DotBracketRecord | None = None
    for line_number, line in enumerate(map(str.strip, lines), 1):
        is_incomplete = record is not None and record.is_structure_incomplete
        is_bprna_name = line.startswith(_BPRNA_NAME_PREFIX)
        if is_bprna_name or (line[:1] == ">" and not (is_incomplete and _CONTINUATION.match(line))):
            if record:
                yield record
            header = parse_header(line[len(_BPRNA_NAME_PREFIX) if is_bprna_name else 1 :])
            record = DotBracketRecord(line_number, header)
            continue
        if not line or line[0] in "#;" or line.startswith(_ENSEMBLE_SUMMARY_PREFIXES):
            continue
        symbols, energy, is_ensemble = _split_energy(line)
        if "&" in symbols:
            raise InputError(
                f"{source}, line {line_number}: '&' joins two strands, but a record must be a "
                "single strand; join them with a linker such as NNN"
            )
        # The line that RNAfold -p ends with [energy] summarises probabilities and has no pairs.
        if is_ensemble or (not symbols and energy is None):
            continue
        record = record or DotBracketRecord(line_number)
        if not is_incomplete and _is_sequence(symbols):
            if record.structures:
                yield record
                record = DotBracketRecord(line_number)
            record.sequence += symbols
            continue
        if not record.structures or (symbols and record.sequence and not is_incomplete):
            record.structures.append(StructureLine(line_number))
        record.structures[-1].symbols += symbols
        record.structures[-1].energy = energy
    if record:
        yield record


def read_structures(lines: Iterable[str], source: str) -> Iterator[Structure]:
    """Yield one `Structure` for each structure line, under the name of its sequence."""
    for record_number, record in enumerate(read_records(lines, source), 1):
        header = record.header._replace(name=record.header.name or f"seq{record_number}")
        for line in record.structures or [StructureLine(record.line_number)]:
            with prefix_error_location(f"{source}, line {line.line_number}"):
                if record.sequence and not line.symbols:
                    raise InputError("the sequence has no structure; add a dot-bracket line")
                if line.symbols and not record.sequence:
                    raise InputError("the structure has no sequence; add it on the line above")
                structure = header.build_structure(record.sequence, line.symbols, line.energy)
                validate_structure(structure)
            yield structure


def format_structure(structure: Structure) -> str:
    """Return one record as RNAfold prints it."""
    energy = "" if structure.energy is None else f" ({structure.energy + 0.0:6.2f})"
    return f">{format_header(structure)}\n{structure.sequence}\n{structure.structure}{energy}\n"
