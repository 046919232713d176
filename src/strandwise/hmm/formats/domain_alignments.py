"""Pairwise displays of domains against the model's consensus, as in HMMER's main output."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from strandwise.columns.ragged_array import compute_offsets, expand_ranges
from strandwise.hmm.formats.msa_writer import POSTERIOR_SYMBOLS
from strandwise.hmm.model.hit_table import HitTable
from strandwise.hmm.model.search_profile import compute_log_odds

_LINE_WIDTH = 80  # alignment columns


class DisplayLines(NamedTuple):
    """The four lines of one domain's alignment. See `DomainAlignment`."""

    consensus: str
    midline: str
    residues: str
    posteriors: str


def _to_bytes(text: str | bytes) -> np.ndarray:
    return np.frombuffer(text.encode("latin-1") if isinstance(text, str) else text, np.uint8)


def build_display_lines(table: HitTable) -> list[DisplayLines]:
    """Return the alignment of every domain of a table that has `paths`."""
    model, paths = table.model, table.paths
    model_starts, model_ends = table.domains["model_start"], table.domains["model_end"]
    is_match, residue_offsets = paths.nodes >= 0, compute_offsets(paths.lengths)
    # Lay the nodes of all domains end to end. Each inserted residue shifts the later columns.
    node_offsets, inserted_so_far = (
        compute_offsets(model_ends - model_starts),
        compute_offsets(~is_match),
    )
    ranks = np.where(
        is_match, paths.nodes + np.repeat(node_offsets[:-1] - model_starts, paths.lengths), 0
    )
    columns = np.maximum.accumulate(ranks) + inserted_so_far[1:]
    offsets = node_offsets + inserted_so_far[residue_offsets]
    lines = np.repeat(_to_bytes(". -.")[:, None], offsets[-1], 1)

    consensus, symbols = _to_bytes(model.consensus), _to_bytes(model.alphabet.decode(paths.codes))
    is_node_column = np.ones(offsets[-1], bool)
    is_node_column[columns[~is_match]] = False
    lines[0, is_node_column] = consensus[expand_ranges(model_starts, model_ends - model_starts)]
    nodes, match_columns = paths.nodes[is_match], columns[is_match]
    is_positive = compute_log_odds(model)[nodes, paths.codes[is_match]] > 0
    is_identical = symbols[is_match] == _to_bytes(model.consensus.upper())[nodes]
    lines[1, match_columns] = np.where(
        is_identical, consensus[nodes], np.where(is_positive, ord("+"), ord(" "))
    )
    lines[2, columns] = np.where(is_match, symbols, _to_bytes(symbols.tobytes().lower()))
    lines[3, columns] = _to_bytes(POSTERIOR_SYMBOLS)[paths.posterior_codes]
    texts = [line.tobytes().decode("latin-1") for line in lines]
    return [
        DisplayLines(*(text[start:end] for text in texts))
        for start, end in itertools.pairwise(offsets.tolist())
    ]


def _format_blocks(
    lines: DisplayLines, names: tuple[str, str], node: int, position: int, step: int
) -> Iterator[str]:
    """Wrap an alignment. Each line is labelled with the 0-based boundaries of its residues."""
    width = max(map(len, names))
    number_width = len(str(max(node, position) + len(lines.residues)))
    indent = " " * (width + number_width + 6)
    for start in range(0, len(lines.residues), _LINE_WIDTH):
        consensus, midline, residues, posteriors = (
            line[start : start + _LINE_WIDTH] for line in lines
        )
        next_node = node + len(consensus) - consensus.count(".")
        next_position = position + step * (len(residues) - residues.count("-"))
        yield f"    {names[0]:>{width}} {node:>{number_width}} {consensus} {next_node}\n"
        yield f"{indent}{midline}".rstrip() + "\n"
        yield f"    {names[1]:>{width}} {position:>{number_width}} {residues} {next_position}\n"
        yield f"{indent}{posteriors} PP\n\n"
        node, position = next_node, next_position


def format_domain_alignments(table: HitTable, is_listed: np.ndarray) -> Iterator[str]:
    """Yield the score and the alignment of each domain under the mask `is_listed`, hit by hit."""
    displays, domains = (
        build_display_lines(table),
        {name: values.tolist() for name, values in table.domains.items()},
    )
    hits = zip(
        table.names.tolist(), table.descriptions.tolist(), table.hits["is_reverse"], strict=True
    )
    for (name, description, is_reverse), (first, stop) in zip(
        hits, itertools.pairwise(table.domain_offsets.tolist()), strict=True
    ):
        yield f"\n>> {name} {description}".rstrip() + "\n"
        for number, row in enumerate(first + np.flatnonzero(is_listed[first:stop]), 1):
            start, end, node = (
                domains["start"][row],
                domains["end"][row],
                domains["model_start"][row],
            )
            yield (
                f"  domain {number}: score {domains['score'][row]:.1f}, "
                f"bias {domains['bias'][row]:.1f}, "
                f"E-value {domains['evalue'][row]:.2g}, nodes {node}-{domains['model_end'][row]}, "
                f"residues {start}-{end}{' (reverse strand)' * bool(is_reverse)}\n"
            )
            position, step = (end, -1) if is_reverse else (start, 1)
            yield from _format_blocks(displays[row], (table.model.name, name), node, position, step)
