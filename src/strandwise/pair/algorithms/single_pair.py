"""The low-latency path for two short strings, without batches, threads or allocation."""

import functools
import threading
from typing import Any

import numpy as np

from strandwise.alignment.keywords import TwoPieceScoringKeywords
from strandwise.alignment.modes import GLOBAL
from strandwise.alignment.scoring import ScoringOptions
from strandwise.alignment.substitution_matrices import is_built_in
from strandwise.pair.algorithms.batch_alignment import compute_scratch_size
from strandwise.pair.kernels.full_matrix import FIRST_OPERATION, RESULT_FIELDS, align_single_pair
from strandwise.pair.kernels.striped_rows import ROW_PADDING, TABLE_WIDTH
from strandwise.pair.model.kernel_scoring import get_edit_distance_scoring, get_kernel_scoring
from strandwise.pair.results import Alignment
from strandwise.seq.alphabet import DNA, INVALID_CODE, PROTEIN
from strandwise.seq.alphabet_inference import infer_alphabet
from strandwise.seq.records import Record, pack_records
from strandwise.simd import Lanes, aligned_empty

MAX_LENGTH = 1000
_NUCLEOTIDES = b"ACGTUNacgtun"
_PADDING = bytes(ROW_PADDING)


class _KernelArguments:
    """What a call needs of its scheme, computed once."""

    def __init__(
        self,
        keywords: tuple[tuple[str, Any], ...],
        is_protein: bool,
        edit_distance: bool,
        strand: str | None,
    ) -> None:
        scheme = get_kernel_scoring(
            ScoringOptions(**dict(keywords)), PROTEIN if is_protein else DNA
        )
        if edit_distance:
            scheme = get_edit_distance_scoring(scheme.scoring.alphabet)
        self.strand_count = scheme.scoring.count_strands(strand)
        self.costs, self.table = tuple(scheme.costs), scheme.get_table(np.int16)
        self.encoding_table = scheme.scoring.alphabet.encoding_table
        self.complement_table = scheme.scoring.complement.tobytes().ljust(256)
        required_range = scheme.compute_required_range(GLOBAL, MAX_LENGTH, MAX_LENGTH)
        self.fits_int16 = required_range < np.iinfo(np.int16).max


class _ThreadBuffers(threading.local):
    """The buffers of `align_single_pair`. `text_array` is a view of `text`."""

    def __init__(self) -> None:
        scratch_size = compute_scratch_size(TABLE_WIDTH, 3, MAX_LENGTH, MAX_LENGTH, trace=True)
        self.scratch = aligned_empty(scratch_size, np.int16)
        self.text = bytearray(8 * MAX_LENGTH + ROW_PADDING)
        self.text_array = np.frombuffer(self.text, np.uint8)
        self.results = np.zeros(3 * RESULT_FIELDS, np.int64)


_get_kernel_arguments = functools.lru_cache(64)(_KernelArguments)
_buffers = _ThreadBuffers()


def _is_protein(query: str, target: str) -> bool:
    if not (query + target).encode().translate(None, _NUCLEOTIDES):
        return False
    batches = (pack_records([Record("", sequence)]) for sequence in (query, target))
    return infer_alphabet(*batches) is PROTEIN


def align_strings(
    query: str,
    target: str,
    mode: int,
    edit_distance: bool,
    strand: str | None,
    scoring: TwoPieceScoringKeywords,
) -> Alignment | None:
    """Return the alignment, or None if the pair needs the general path."""
    height, width, matrix = len(query), len(target), scoring.get("matrix")
    if not (0 < height <= MAX_LENGTH and 0 < width <= MAX_LENGTH):
        return None
    if not (query.isascii() and target.isascii() and query.isalpha() and target.isalpha()):
        return None
    if matrix is not None and not is_built_in(matrix):  # a file may change between calls
        return None
    is_protein = matrix is None and scoring.get("alphabet") is None and _is_protein(query, target)
    arguments = _get_kernel_arguments(tuple(scoring.items()), is_protein, edit_distance, strand)
    query_codes = query.encode().translate(arguments.encoding_table)
    target_codes = target.encode().translate(arguments.encoding_table)
    if not arguments.fits_int16 or INVALID_CODE in query_codes or INVALID_CODE in target_codes:
        return None
    if arguments.strand_count == 2:
        query_codes += query_codes[::-1].translate(arguments.complement_table)
    buffers = _buffers
    buffers.text[: len(query_codes) + width + ROW_PADDING] = query_codes + target_codes + _PADDING
    is_minus, cigar_length = align_single_pair(
        Lanes(np.int16), arguments.costs, mode, arguments.strand_count, arguments.table,
        height, width, buffers.text_array, buffers.scratch, buffers.results,
    )  # fmt: skip
    offset = is_minus * RESULT_FIELDS
    result = buffers.results[offset : offset + FIRST_OPERATION].tolist()
    score, start, end, target_start, target_end = result
    if is_minus:
        start, end = height - end, height - start
    cigar = buffers.text[:cigar_length].decode()
    return Alignment(
        "seq1", start, end, "seq1", target_start, target_end, "+-"[is_minus], score, cigar
    )
