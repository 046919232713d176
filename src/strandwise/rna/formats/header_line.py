"""A record's header line: its name, its description, and the annotations that may follow them.

    [ENERGY = <kcal/mol>] <name> [<description>] [start=<N>] [max_knot_span=<N> | optimal=no]

Only these trailing tokens are annotations. If a description itself ends in such a token, the writer
appends an explicit `start=`, so that the description reads back whole.
"""

import re
from typing import NamedTuple

from strandwise.rna.results import Structure

_NUMBER = r"[-+]?\d+(?:\.\d*)?"
_ENERGY = re.compile(rf"\b(?:ENERGY|dG)\s*=\s*({_NUMBER})(?!\w)", re.IGNORECASE)
# mfold and UNAFold follow the energy with its value before re-evaluation, or with the enthalpy.
_ENERGY_PREFIX = re.compile(
    rf"{_ENERGY.pattern}(?:\s*(?:\[initially[^\]]*\]|d[HS]\s*=\s*{_NUMBER}|kcal/mol))*\s*",
    re.IGNORECASE,
)
_START_SUFFIX = re.compile(r"(?:^|\s+)start=([0-9]{1,15})$")
_HEURISTIC_SUFFIX = re.compile(r"(?:^|\s+)optimal=no$")
_SPAN_SUFFIX = re.compile(r"(?:^|\s+)max_knot_span=([0-9]{1,15})$")


class Header(NamedTuple):
    """The fields of a header line. Those that it does not state are empty or None."""

    name: str = ""
    description: str = ""
    energy: float | None = None
    start: int | None = None
    max_knot_span: int | None = None
    optimal: bool | None = None

    def build_structure(
        self, sequence: str, dot_bracket: str, energy: float | None = None, start: int = 0
    ) -> Structure:
        """Return the record. `energy` overrides the header; the header overrides `start`."""
        return Structure(
            self.name,
            sequence,
            dot_bracket,
            self.energy if energy is None else energy,
            self.max_knot_span,
            start if self.start is None else self.start,
            self.description,
            optimal=self.optimal,
        )


def find_energy(text: str) -> float | None:
    """Return the first `ENERGY = x` or `dG = x` value in `text`."""
    match = _ENERGY.search(text)
    return float(match[1]) if match else None


def _split_suffix(pattern: re.Pattern[str], text: str) -> tuple[str, int | None]:
    match = pattern.search(text)
    return (text[: match.start()], int(match[1])) if match else (text, None)


def parse_header(line: str) -> Header:
    """Parse a header line, given without its format's prefix such as `>`."""
    line = line.strip()
    if "=" not in line:
        return Header(*line.split(maxsplit=1))  # type: ignore[arg-type]
    prefix = _ENERGY_PREFIX.match(line)
    name, description, *_ = *line[prefix.end() if prefix else 0 :].split(maxsplit=1), "", ""
    description, heuristic_count = _HEURISTIC_SUFFIX.subn("", description)
    description, max_knot_span = _split_suffix(_SPAN_SUFFIX, description)
    description, start = _split_suffix(_START_SUFFIX, description)
    return Header(
        name,
        description,
        find_energy(line),
        start,
        max_knot_span,
        False if heuristic_count else None,
    )


def format_header(structure: Structure) -> str:
    """Return the name, description and annotations of `structure` on one line."""
    description = structure.description.strip()
    fields = [structure.name, description] if description else [structure.name]
    suffixes = (_START_SUFFIX, _SPAN_SUFFIX, _HEURISTIC_SUFFIX)
    if structure.start or any(suffix.search(description) for suffix in suffixes):
        fields.append(f"start={structure.start}")
    if structure.max_knot_span:
        fields.append(f"max_knot_span={structure.max_knot_span}")
    if structure.optimal is False:
        fields.append("optimal=no")
    return " ".join(fields).replace("\n", " ").replace("\r", " ")
