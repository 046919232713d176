"""Stockholm files, with structures in WUSS notation.

In WUSS all four bracket types share one stack, so crossing pairs are written as `Aa`, `Bb` and so
on. The reader keeps a stack for each type, which also accepts crossing brackets such as `([)]`.
"""

import contextlib
import logging
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from strandwise.errors import InputError, prefix_error_location
from strandwise.parallel import group_by_cost
from strandwise.rna.formats.header_line import find_energy, format_header, parse_header
from strandwise.rna.model.pair_table import (
    BRACKET_TYPES,
    NO_PARTNER,
    format_dot_bracket,
    parse_dot_bracket,
)
from strandwise.rna.results import Consensus, Structure, validate_structure
from strandwise.seq.formats.stockholm import (
    GAP_CHARACTERS,
    STOCKHOLM_HEADER,
    make_valid_row_names,
    read_stockholm,
)

_WUSS_PSEUDOKNOT_SYMBOLS = "".join(letter + letter.lower() for letter in string.ascii_uppercase)
_CROSSING_SYMBOLS = "".join(BRACKET_TYPES[1 : 1 + len(string.ascii_uppercase)])
_TO_WUSS = str.maketrans(_CROSSING_SYMBOLS, _WUSS_PSEUDOKNOT_SYMBOLS)
_FROM_WUSS = str.maketrans(_WUSS_PSEUDOKNOT_SYMBOLS, _CROSSING_SYMBOLS)
_TO_PARENTHESES = str.maketrans("[]{}<>", "()()()")
_PARENTHESES_AND_LETTERS = re.compile(r"[.()A-Za-z]*")
_CHUNK_SIZE = 1 << 20


def convert_to_wuss(structure: Structure) -> str:
    """Return the structure in WUSS notation, unchanged if it already is."""
    with contextlib.suppress(InputError):
        partners = parse_dot_bracket(structure.structure.translate(_TO_PARENTHESES))
        if structure.structure.isascii() and np.array_equal(partners, structure.partners):
            return structure.structure
    dot_bracket = format_dot_bracket(structure.partners)
    if set(dot_bracket) - set(".()" + _CROSSING_SYMBOLS):
        raise InputError(
            f"record {structure.name}: WUSS notation has 26 pseudoknot levels, and the structure "
            "needs more; use another format"
        )
    return dot_bracket.translate(_TO_WUSS)


def _remove_gaps(aligned: Structure) -> Structure:
    """Remove the gap columns, and the pairs that have a gap at either end."""
    is_base = np.array([symbol not in GAP_CHARACTERS for symbol in aligned.sequence], bool)
    if is_base.all():
        if _PARENTHESES_AND_LETTERS.fullmatch(aligned.structure):
            return replace(aligned, structure=aligned.structure.translate(_FROM_WUSS))
        return aligned
    new_positions, partners = is_base.cumsum() - 1, aligned.partners
    partners = np.where((partners >= 0) & is_base[partners], new_positions[partners], NO_PARTNER)
    sequence = "".join(symbol for symbol in aligned.sequence if symbol not in GAP_CHARACTERS)
    return replace(aligned, sequence=sequence, structure=format_dot_bracket(partners[is_base]))


def read_structures(lines: Iterable[str], source: str) -> Iterator[Structure]:
    """Yield each row without its gaps, with its own `SS` structure or else `SS_cons`."""
    chunks = map("".join, group_by_cost(lines, _CHUNK_SIZE, len))
    for rows in read_stockholm(chunks, source):
        columns = rows.names, rows.aligned, rows.descriptions, rows.structures, rows.comments
        for name, row, description, wuss, comment in zip(
            *(x.tolist() for x in columns), strict=True
        ):
            with prefix_error_location(f"{source}, record {name}"):
                if row and not wuss:
                    raise InputError("the row has no structure; add a '#=GC SS_cons' line")
                header = parse_header(f"{name} {description}")
                aligned = header.build_structure(row, wuss, find_energy(comment))
                validate_structure(aligned)
            yield _remove_gaps(aligned)


def _join_alignment(header_lines: list[str], rows: list[tuple[str, str]]) -> str:
    """Return one alignment, from its `#=GF` and `#=GS` lines and its (label, columns) rows."""
    width = max(len(label) for label, _ in rows)
    row_lines = (f"{label:<{width}} {text}" for label, text in rows)
    return "\n".join([f"{STOCKHOLM_HEADER} 1.0", *header_lines, *row_lines, "//\n"])


def _format_consensus(consensus: Consensus) -> str:
    """Return the input alignment with a new `SS_cons`, and each pair's probability in tenths."""
    alignment, records = consensus.alignment, list(consensus.alignment.rows)
    named_records = list(zip(make_valid_row_names([x.name for x in records]), records, strict=True))
    lines = [f"#=GF ID {consensus.name}"]
    lines += [
        f"#=GF {tag} {text}"
        for tag, text in alignment.file_annotation_lines
        if tag not in ("ID", "SS")  # SS names the source of the replaced structure
    ]
    lines += [f"#=GS {name} DE {x.description}" for name, x in named_records if x.description]
    digits = ["."] * len(consensus.sequence)
    for pair in consensus.support:
        digits[pair.i] = digits[pair.j] = "0123456789*"[round(10 * pair.probability)]
    annotations = {
        **{tag: x for tag, x in alignment.column_annotations.items() if not tag.startswith("SS_")},
        "SS_cons": convert_to_wuss(consensus),
        "SS_probability": "".join(digits),
    }
    rows = [(name, record.sequence) for name, record in named_records]
    rows += [(f"#=GC {tag}", text) for tag, text in annotations.items()]
    return _join_alignment(lines, rows)


def format_structure(structure: Structure) -> str:
    """Return a consensus with its alignment, or else an alignment of one non-empty row."""
    if isinstance(structure, Consensus):
        return _format_consensus(structure)
    if not structure.sequence:
        message = "record %s is empty and is not written, as Stockholm cannot represent it"
        logging.getLogger("strandwise").warning(message, structure.name)
        return ""
    name = "_".join(structure.name.split())
    name = "_" + name if name.startswith(("#", "//")) or not name else name
    description, wuss = format_header(replace(structure, name="")), convert_to_wuss(structure)
    lines = [f"#=GF ID {name}"]
    if structure.energy is not None:
        lines.append(f"#=GF CC ENERGY = {structure.energy + 0.0:.3f}")
    if description:
        lines.append(f"#=GS {name} DE{description}")
    rows = [(name, structure.sequence), (f"#=GR {name} SS", wuss), ("#=GC SS_cons", wuss)]
    return _join_alignment(lines, rows)
