"""What both scan methods share: the reference, its thresholds, and the conversion of matches."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from strandwise.alignment.cigar import CigarBatch, build_cigars
from strandwise.columns.ragged_array import RaggedArray
from strandwise.errors import InputError
from strandwise.pair.algorithms.karlin_altschul import (
    LINEAR_PHASE_MESSAGE,
    GumbelParameters,
    get_gumbel_parameters,
)
from strandwise.pair.model.alignment_batch import AlignedRegions, AlignmentBatch
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.padded_sequences import compute_perfect_scores
from strandwise.pair.model.scan_reference import ScanReference
from strandwise.pair.model.traced_matches import (
    COLUMN_END,
    COLUMN_START,
    ROW_END,
    ROW_START,
    SCORE,
    TracedMatches,
)
from strandwise.pair.options import ScanOptions
from strandwise.seq import SequenceBatch
from strandwise.seq.alphabet import translate_bytes
from strandwise.seq.record_names import get_record_names

DEFAULT_EVALUE = 1e-3
EVALUE_TEST_LENGTH = 1_000_000
_SWAP_GAPS = np.frombuffer(bytes.maketrans(b"ID", b"DI"), np.uint8)

_logger = logging.getLogger("strandwise")


@dataclass(frozen=True)
class ScanSetup:
    """`thresholds[n]` is the minimum score for sequence n of `reference`."""

    scheme: KernelScoring
    reference_batch: SequenceBatch
    reference: ScanReference
    gumbel: GumbelParameters | None
    thresholds: np.ndarray
    cigar: bool

    def build_batch(
        self,
        traced: TracedMatches,
        tests: SequenceBatch,
        test_codes: RaggedArray,
    ) -> AlignmentBatch:
        """Sort matches, whose columns count from the start of `test_codes`, and name them."""
        matches, reference, sequences = traced.matches, self.reference, self.reference.sequences
        indices = reference.find_sequences(matches[:, ROW_START])
        ranges = matches[:, [ROW_START, ROW_END]].T - sequences.starts[indices]
        lengths, is_minus = sequences.lengths[indices], indices % reference.strand_count
        starts, ends = np.where(is_minus, lengths - ranges[::-1], ranges)
        order = np.lexsort(
            (
                matches[:, COLUMN_END],
                ends,
                -matches[:, SCORE],
                starts,
                indices,
                matches[:, COLUMN_START],
            )
        )
        names = get_record_names(self.reference_batch, indices[order] // reference.strand_count)
        target = AlignedRegions(names, starts[order], ends[order], lengths[order])
        matches, is_minus, offsets = matches[order], is_minus[order], test_codes.offsets
        records = np.maximum(np.searchsorted(offsets, matches[:, COLUMN_START], "right") - 1, 0)
        origins = offsets[records] - np.where(records, 0, tests.residue_offset)
        query = AlignedRegions(
            get_record_names(tests, records),
            matches[:, COLUMN_START] - origins,
            matches[:, COLUMN_END] - origins,
            offsets[records + 1] - origins,
            record_indices=tests.first_index + records,
        )
        scores, evalues = matches[:, SCORE], np.full(len(matches), math.nan)
        if self.gumbel:
            evalues = self.gumbel.compute_evalues(scores, _get_search_space(reference))
        cigars = _orient_cigars(traced.operations, order, is_minus) if self.cigar else None
        return AlignmentBatch(query, target, is_minus, scores, cigars, evalues)


def _orient_cigars(paths: RaggedArray, order: np.ndarray, is_minus: np.ndarray) -> CigarBatch:
    """Build CIGARs that read along the reference's plus strand, with the test as the query."""
    both_directions = np.concatenate([paths.data, paths.data[::-1]])
    operations = translate_bytes(both_directions, _SWAP_GAPS).copy()
    starts, stops, size = paths.offsets[order], paths.offsets[order + 1], len(operations)
    ranges = np.where(is_minus, [size - stops, size - starts], [starts, stops])
    return build_cigars(operations, *ranges)


def _get_search_space(reference: ScanReference) -> int:
    return max(reference.length, 1) * EVALUE_TEST_LENGTH


def _choose_thresholds(
    scheme: KernelScoring,
    reference: ScanReference,
    gumbel: GumbelParameters | None,
    options: ScanOptions,
) -> np.ndarray:
    scoring = scheme.scoring
    if options.threshold is not None:
        if gumbel is None:
            _logger.warning(LINEAR_PHASE_MESSAGE)
        return np.full(reference.sequences.size, math.ceil(options.threshold))
    if gumbel is None:
        raise InputError(f"{LINEAR_PHASE_MESSAGE}, or set threshold")
    evalue = options.evalue or DEFAULT_EVALUE
    threshold = int(gumbel.compute_min_scores(evalue, _get_search_space(reference)))
    _logger.info(
        "threshold %d, for E <= %g in a million test residues; "
        "a gap of length k costs %d + %d(k-1)",
        *(threshold, evalue, scoring.gap_open, scoring.gap_extend),
    )
    if options.evalue is not None:
        return np.full(reference.sequences.size, threshold)
    perfect_scores = compute_perfect_scores(scoring, reference.sequences)
    is_short = (perfect_scores > 0) & (perfect_scores < threshold)
    if is_short.any():
        _logger.info(
            "%d of the reference records cannot reach that score; their exact matches are reported",
            is_short.sum() // reference.strand_count,
        )
    return np.where(is_short, perfect_scores, threshold)


def prepare_scan(
    scheme: KernelScoring, references: SequenceBatch, options: ScanOptions
) -> ScanSetup:
    """Encode the reference and choose its thresholds."""
    scoring, gumbel = scheme.scoring, get_gumbel_parameters(scheme)
    strand_count = scoring.count_strands(options.strand)
    reference = ScanReference.from_codes(scoring, scoring.alphabet.encode(references), strand_count)
    thresholds = _choose_thresholds(scheme, reference, gumbel, options)
    return ScanSetup(scheme, references, reference, gumbel, thresholds, options.cigar)
