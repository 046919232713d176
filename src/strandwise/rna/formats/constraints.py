"""Constraint files: RNAfold's `-C` layout, in which the header and the sequence are optional."""

from pathlib import Path

from strandwise.errors import InputError
from strandwise.io.files import get_display_name, open_text
from strandwise.rna.formats.dot_bracket import read_records
from strandwise.rna.model.constraints import ConstraintSet, normalize_sequence


def read_constraints(path: Path) -> ConstraintSet:
    """Read a file. A single record constrains every sequence; several are matched by name.

    A record that has a sequence and no constraint line is unconstrained.
    """
    source = get_display_name(path)
    constraints: dict[tuple[str, str], str | None] = {}
    with open_text(path) as lines:
        for record_number, record in enumerate(read_records(lines, source), 1):
            name = record.header.name or f"seq{record_number}"
            key = name, normalize_sequence(record.sequence)
            for line in record.structures:
                if constraints.setdefault(key, line.symbols) != line.symbols:
                    raise InputError(
                        f"{source}, line {line.line_number}: a second constraint for {name!r}; "
                        "put a different '>name' line before each"
                    )
            constraints.setdefault(key, None)
    if all(text is None for text in constraints.values()):
        raise InputError(f"{source} has no constraint line, such as 'xx..((....))'")
    if len(constraints) == 1:
        return ConstraintSet(shared_constraint=next(iter(constraints.values())))
    by_name: dict[str, dict[str, str | None]] = {}
    for (name, sequence), text in constraints.items():
        by_name.setdefault(name, {})[sequence] = text
    return ConstraintSet(None, by_name, source)
