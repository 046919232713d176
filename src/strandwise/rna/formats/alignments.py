"""Reads RNA alignments as matrices of base codes, and writes the support of their pairs."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from strandwise.columns.tsv import format_tsv_rows
from strandwise.errors import InputError
from strandwise.rna.model.nucleotides import GAP
from strandwise.rna.results import Consensus, PairSupport
from strandwise.seq import RNA, Alphabet, Sequences
from strandwise.seq.alignments import InputAlignment, read_alignments
from strandwise.seq.formats.stockholm import GAP_CHARACTERS

_SYNONYMS = [code + "N" for code in RNA.ambiguous] + [gap + "-" for gap in GAP_CHARACTERS]
_ALIGNED_RNA = Alphabet("RNA", "ACGUN-", synonyms=(*RNA.synonyms, *_SYNONYMS))
_ALIGNMENT_HINT = (
    "align them with `strandwise hmm train SEQS -o family.hmm --alignment aligned.sto`"
)


def _encode_rows(alignment: InputAlignment) -> np.ndarray:
    rows, lengths = alignment.rows, alignment.rows.lengths
    codes = _ALIGNED_RNA.encode(rows).data
    if len(unequal := np.flatnonzero(lengths != lengths[0])):
        is_aligned = (codes == GAP).any()
        hint = "all rows must have the same length" if is_aligned else _ALIGNMENT_HINT
        raise InputError(
            f"{rows.get_location(unequal[0])} has {lengths[unequal[0]]} columns but "
            f"{rows.get_name(0)} has {lengths[0]}; {hint}"
        )
    return codes.reshape(len(rows), lengths[0])


def read_rna_alignments(alignments: Sequences) -> Iterator[tuple[str, InputAlignment, np.ndarray]]:
    """Yield each alignment's name, its content, and its codes of shape (row_count, column_count).

    The name is the `#=GF ID`, or else the stem of the file's name.
    """
    for number, alignment in enumerate(read_alignments(alignments), 1):
        codes = _encode_rows(alignment) if len(alignment.rows) else np.empty((0, 0), np.uint8)
        if (codes == GAP).all():
            raise InputError(f"{alignment.location}: there are no bases")
        is_file = isinstance(alignments, os.PathLike) and str(alignments) != "-"
        stem = (is_file and Path(alignment.rows.source).name.partition(".")[0]) or "alignment"
        name = alignment.file_annotations.get("ID", stem if number == 1 else f"{stem}_{number}")
        yield "_".join(name.split()), alignment, codes


def format_support_table(results: Iterable[Consensus]) -> Iterator[bytes]:
    """Yield a TSV with a row for each pair of each consensus."""
    columns = ["name", *(field.name for field in dataclasses.fields(PairSupport))]
    rows = ((x.name, *dataclasses.astuple(pair)) for x in results for pair in x.support)
    return format_tsv_rows(columns, rows)
