"""The header and the lines of SAM, with the tags AS and NM."""

from collections.abc import Mapping

import numpy as np

import strandwise
from strandwise.alignment.cigar import CigarBatch
from strandwise.columns.row_formatter import format_columns
from strandwise.columns.string_array import StringArray
from strandwise.io import ENCODING_ERRORS
from strandwise.seq.alphabet import reverse_complement, translate_bytes
from strandwise.seq.records import SequenceBatch

MAX_NAME_LENGTH = 254
FLAG_UNMAPPED, FLAG_REVERSE, FLAG_SECONDARY, FLAG_SUPPLEMENTARY = 4, 16, 256, 2048
_TEMPLATE = "{}\t{}\t{}\t{}\t{}\t{}{}{}\t*\t0\t0\t{}\t{}\tAS:i:{}\tNM:i:{}\n"
_UPPERCASE_DNA = bytes(range(128)).decode().upper().replace("U", "T")
_FORWARD_TABLE = np.frombuffer(_UPPERCASE_DNA.encode(), np.uint8)
_COMPLEMENT_TABLE = np.frombuffer(reverse_complement(_UPPERCASE_DNA)[::-1].encode(), np.uint8)
# A query name that started with @ would be read as a header line.
_NAME_TABLE = np.frombuffer(bytes(range(256)).replace(b"@", b"_"), np.uint8)


def format_sam_header(reference_lengths: Mapping[str, int]) -> bytes:
    lines = ["@HD\tVN:1.6\tSO:unsorted\n"]
    lines += [f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in reference_lengths.items()]
    lines.append(f"@PG\tID:strandwise\tPN:strandwise\tVN:{strandwise.__version__}\n")
    return "".join(lines).encode("utf-8", ENCODING_ERRORS)


def format_sam_lines(
    *,
    records: SequenceBatch,
    record_indices: np.ndarray,
    names: StringArray,
    flags: np.ndarray,
    reference_names: StringArray,
    reference_starts: np.ndarray,
    mapping_qualities: np.ndarray | int,
    clip_lengths: np.ndarray,
    cigars: CigarBatch,
    scores: np.ndarray,
) -> StringArray:
    """Return one line for each of `record_indices`, to which all other arguments are parallel.

    `reference_starts` are 0-based. `clip_lengths` is (2, lines): the soft clips before and after
    the CIGAR. The alignment of a line with FLAG_UNMAPPED is ignored.
    """
    is_mapped, is_reverse = flags & FLAG_UNMAPPED == 0, flags & FLAG_REVERSE > 0
    residues, offsets = records.sequences.data, records.sequences.offsets
    starts, stops = offsets[record_indices], offsets[record_indices + 1]

    def orient_records(forward: np.ndarray, reverse: np.ndarray) -> StringArray:
        reversed_records = StringArray(reverse, len(reverse) - stops, len(reverse) - starts)
        oriented = reversed_records.where(is_reverse, StringArray(forward, starts, stops))
        return oriented.where(stops > starts, "*")

    qualities = StringArray.from_rows(["*"])[np.zeros(len(flags), np.intp)]
    if records.qualities is not None:
        qualities = orient_records(records.qualities, records.qualities[::-1])
    leading_clips, trailing_clips = (
        StringArray.from_values(lengths, lambda length: f"{length}S" if length else "")
        for lengths in clip_lengths * is_mapped
    )
    name_stops = np.minimum(names.stops, names.starts + MAX_NAME_LENGTH)
    return format_columns(
        _TEMPLATE,
        StringArray(translate_bytes(names.data, _NAME_TABLE), names.starts, name_stops),
        flags,
        reference_names.where(is_mapped, "*"),
        (reference_starts + 1) * is_mapped,
        mapping_qualities * is_mapped,
        leading_clips,
        cigars.cigars.where(is_mapped, "*"),
        trailing_clips,
        orient_records(
            translate_bytes(residues, _FORWARD_TABLE),
            translate_bytes(residues[::-1], _COMPLEMENT_TABLE),
        ),
        qualities,
        scores,
        cigars.lengths - cigars.identities,
    )
