"""Reads Stockholm alignments in columns, many lines at a time, and names rows for its writers."""

import collections
import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets
from strandwise.columns.row_formatter import format_columns, join_row_groups
from strandwise.columns.string_array import StringArray
from strandwise.errors import InputError

STOCKHOLM_HEADER = "# STOCKHOLM"
GAP_CHARACTERS = "-._~"


class StockholmRows(NamedTuple):
    """The sequences of one or more alignments, with interleaved blocks joined.

    Attributes:
        descriptions: From `#=GS name DE`.
        structures: From `#=GR name SS`, or else the alignment's `#=GC SS_cons`.
        comments: The alignment's `#=GF CC` lines.
    """

    names: StringArray
    aligned: StringArray
    descriptions: StringArray
    structures: StringArray
    comments: StringArray


def _match_prefix(words: StringArray, prefix: bytes) -> np.ndarray:
    mask = words.lengths >= len(prefix)
    for offset, byte in enumerate(prefix):
        mask &= words.data.take(words.starts + offset, mode="clip") == byte
    return mask


def _match_word(words: StringArray, word: bytes) -> np.ndarray:
    return _match_prefix(words, word) & (words.lengths == len(word))


def _join_by_group(
    group_ids: np.ndarray, group_count: int, texts: StringArray, template: str
) -> StringArray:
    """Concatenate the formatted `texts` of each group, in order. Group -1 is dropped."""
    order = np.argsort(group_ids, kind="stable")[np.count_nonzero(group_ids < 0) :]
    group_offsets = compute_offsets(np.bincount(group_ids[order], minlength=group_count))
    return join_row_groups(format_columns(template, texts[order]), group_offsets)


def _remove_whitespace(texts: StringArray) -> StringArray:
    ragged = texts.to_ragged()
    whitespace = np.flatnonzero(ragged.data <= ord(" "))
    offsets = ragged.offsets - whitespace.searchsorted(ragged.offsets)
    return StringArray.from_rows(RaggedArray(np.delete(ragged.data, whitespace), offsets))


def parse_alignments(text: str, line_offset: int, source: str) -> StockholmRows:
    """Parse complete alignments, which start after `line_offset` lines of the file."""
    first_words, after_first = StringArray.from_lines(text + "\n").split_first_word()
    second_words, after_second = after_first.split_first_word()
    third_words, after_third = after_second.split_first_word()
    is_terminator = _match_prefix(first_words, b"//")
    line_alignments, alignment_count = is_terminator.cumsum(), int(is_terminator.sum())
    is_sequence = (first_words.lengths > 0) & ~is_terminator & ~_match_prefix(first_words, b"#")
    if (is_sequence | _match_prefix(first_words, b"#=G"))[line_alignments == alignment_count].any():
        raise InputError(f"{source}: the last alignment has no '//' line; it may be truncated")

    def build_row_keys(names: StringArray, mask: np.ndarray) -> list[str]:
        return format_columns("{} {}", line_alignments[mask], names[mask]).tolist()

    sequence_keys = build_row_keys(first_words, is_sequence)
    row_by_key = dict(zip(dict.fromkeys(sequence_keys), itertools.count()))

    def find_rows(keys: list[str]) -> np.ndarray:
        return np.fromiter(map(row_by_key.get, keys, itertools.repeat(-1)), int)

    line_rows, row_count = find_rows(sequence_keys), len(row_by_key)
    first_lines = np.flatnonzero(is_sequence)[np.unique(line_rows, return_index=True)[1]]
    row_alignments = line_alignments[first_lines]

    def join_row_annotation(markup: bytes, tag: bytes, template: str) -> StringArray:
        mask = _match_word(first_words, markup) & _match_word(third_words, tag)
        rows = find_rows(build_row_keys(second_words, mask))
        return _join_by_group(rows, row_count, after_third[mask], template)

    def join_alignment_annotation(markup: bytes, tag: bytes, template: str) -> StringArray:
        mask = _match_word(first_words, markup) & _match_word(second_words, tag)
        texts = _join_by_group(line_alignments[mask], alignment_count, after_second[mask], template)
        return texts[row_alignments]

    structures = join_row_annotation(b"#=GR", b"SS", "{}")
    consensus = join_alignment_annotation(b"#=GC", b"SS_cons", "{}")
    rows = StockholmRows(
        first_words[first_lines],
        _remove_whitespace(_join_by_group(line_rows, row_count, after_first[is_sequence], "{}")),
        join_row_annotation(b"#=GS", b"DE", "{} "),
        _remove_whitespace(structures.where(structures.lengths > 0, consensus)),
        join_alignment_annotation(b"#=GF", b"CC", "{} "),
    )
    _check_widths(rows, row_alignments, line_offset + 1 + np.flatnonzero(is_terminator), source)
    return rows


def _check_widths(
    rows: StockholmRows, row_alignments: np.ndarray, terminator_lines: np.ndarray, source: str
) -> None:
    """Raise InputError if a row or structure is not as wide as its alignment's first row."""
    row_widths, structure_widths = (
        np.diff(column.decode_joined()[1]) - 1 for column in (rows.aligned, rows.structures)
    )
    structure_widths = np.where(structure_widths, structure_widths, row_widths)
    first_rows = row_alignments.searchsorted(row_alignments)
    for subject, widths in (("", row_widths), ("the structure of ", structure_widths)):
        for row in np.flatnonzero(widths != row_widths[first_rows])[:1]:
            name, first_name = rows.names[np.array([row, first_rows[row]])].tolist()
            raise InputError(
                f"{source}, alignment ending at line {terminator_lines[row_alignments[row]]}: "
                f"{subject}{name} has {widths[row]} columns but {first_name} has "
                f"{row_widths[first_rows[row]]}; look for a missing line or a repeated name"
            )


def read_stockholm(chunks: Iterable[str], source: str) -> Iterator[StockholmRows]:
    """Parse chunks of whole lines, yielding the alignments that end in each chunk."""
    pending, line_offset = list[str](), 0
    for chunk in chunks:
        before, terminator, after = ("\n" + chunk).rpartition("\n//")
        if terminator:
            text = "".join([*pending, (before + terminator)[1:]])
            pending = [after.partition("\n")[2]]
            yield parse_alignments(text, line_offset, source)
            line_offset += text.count("\n") + 1
        else:
            pending.append(chunk)
    if (remainder := "".join(pending)).strip():
        yield parse_alignments(remainder, line_offset, source)


def make_valid_row_names(names: list[str]) -> list[str]:
    """Rename rows that a reader would join (duplicates) or take for markup (`#`, `//`)."""
    used_names, occurrences, unique_names = set(names), collections.Counter[str](), []
    for name in names:
        occurrences[name] += 1
        new_name = f"_{name}" if name.startswith(("#", "//")) else name
        if occurrences[name] > 1:
            new_name = f"{new_name}.{occurrences[name]}"
        while new_name != name and new_name in used_names:
            new_name += "_"
        used_names.add(new_name)
        unique_names.append(new_name)
    if renamed := [pair for pair in zip(names, unique_names, strict=True) if pair[0] != pair[1]]:
        logging.getLogger("strandwise").warning(
            "%d names are not valid in Stockholm, so %s is written as %s",
            len(renamed),
            *renamed[0],
        )
    return unique_names
