"""Reads Clustal alignments, as written by Clustal, MAFFT, MUSCLE, T-Coffee and others."""

import re
from collections.abc import Iterable

from strandwise.errors import InputError

HEADER_PATTERN = re.compile(rb"CLUSTAL|(MUSCLE|PROBCONS|MSAPROBS|Kalign)\b.*alignment")
_CONSERVATION_CHARACTERS = "*:. \t\n"


def read_clustal(lines: Iterable[str], source: str) -> dict[str, str]:
    """Return each sequence's aligned row by name, with the interleaved blocks joined."""
    rows: dict[str, list[str]] = {}
    block_names: set[str] = set()
    for line_number, line in enumerate(lines, 1):
        if not line.strip(_CONSERVATION_CHARACTERS):
            block_names.clear()
        elif rows or not HEADER_PATTERN.match(line.lstrip().encode(errors="replace")):
            name, *fields = line.split()
            if fields and fields[-1].isdigit():  # the optional cumulative residue count
                fields.pop()
            if not fields or name in block_names:
                cause = "is repeated in one block" if fields else "has no residues"
                raise InputError(f"{source}, line {line_number}: sequence {name} {cause}")
            block_names.add(name)
            rows.setdefault(name, []).extend(fields)
    alignment = {name: "".join(segments) for name, segments in rows.items()}
    first_name = next(iter(alignment), "")
    for name, row in alignment.items():
        if len(row) != len(alignment[first_name]):
            raise InputError(
                f"{source}: {name} has {len(row)} columns but {first_name} has "
                f"{len(alignment[first_name])}; look for a missing line"
            )
    return alignment
