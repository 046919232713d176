"""A state machine that splits FASTA or FASTQ text into headers, residues and qualities.

No library is used, because a record may be larger than memory, and because real files have blank
lines, position numbers, wrapped FASTQ and non-ASCII headers.
"""

import numpy as np

from strandwise.simd import Lanes, kernel

# Indices into the parser state, which persists between chunks.
(
    MODE,
    LINE_NUMBER,
    IS_FASTQ,
    RECORD_COUNT,
    RESIDUE_COUNT,  # of the current record
    REMAINING_QUALITY_COUNT,  # or BEFORE_SEPARATOR
    LAST_BYTE,
    IS_HEADERLESS,
    STATE_SIZE,
) = range(9)
# Values of MODE. The first three are also the index of the output stream that is being written.
HEADER, RESIDUES, QUALITIES, LINE_START, COMMENT, SEPARATOR = range(6)
# Status codes.
SUCCESS, QUALITY_LENGTH_ERROR, FASTQ_HEADER_ERROR, MISSING_HEADER_ERROR = range(4)
# REMAINING_QUALITY_COUNT of a FASTQ record whose `+` line has not been reached.
BEFORE_SEPARATOR = -1

_LF, _CR, _SPACE, _PLUS, _ZERO, _NINE, _SEMICOLON, _FASTA_MARK, _FASTQ_MARK, _HASH = b"\n\r +09;>@#"


@kernel
def parse_chunk(
    lanes: Lanes,
    text: np.ndarray,
    size: int,
    keep_digits: bool,
    merge_headers: bool,
    state: np.ndarray,
    streams: np.ndarray,
    stream_lengths: np.ndarray,
    record_starts: np.ndarray,
) -> tuple[int, int]:
    """Parse `text[:size]`, which must be followed by one vector of line feeds.

    Args:
        state: Shape (STATE_SIZE,), updated in place.
        streams: Shape (3, len(text)), receives the headers, residues and qualities.
        stream_lengths: Shape (3,), receives the number of bytes written to each stream.
        record_starts: Shape (size // 2 + 1, 2). For each record that starts in this chunk,
            receives its offsets in the header and residue streams.

    Returns:
        A status code, and the number of records that start in this chunk.
    """
    source = lanes.buffer(text)
    mode, position, start_count = state[MODE], 0, 0
    stream_lengths[HEADER] = stream_lengths[RESIDUES] = stream_lengths[QUALITIES] = 0
    while position < size:
        if mode <= QUALITIES:
            # Copy a whole vector, but keep it only up to the first delimiter.
            chunk = lanes.load_unaligned(source, position)
            lanes.store_unaligned(streams, mode * streams.shape[1] + stream_lengths[mode], chunk)
            delimiters = (chunk == _LF) | (chunk == _CR) if mode == HEADER else chunk <= _SPACE
            if mode == RESIDUES and not keep_digits:
                delimiters |= (chunk >= _ZERO) & (chunk <= _NINE)
            run_length = lanes.first(delimiters)
            position += run_length
            stream_lengths[mode] += run_length
            if mode == RESIDUES:
                state[RESIDUE_COUNT] += run_length
            elif mode == QUALITIES:
                state[REMAINING_QUALITY_COUNT] -= run_length
                if state[REMAINING_QUALITY_COUNT] < 0:
                    return QUALITY_LENGTH_ERROR, start_count
            if run_length == lanes.width or position == size:
                continue
        byte = source[position]
        if byte == _LF or byte == _CR:  # noqa: SIM109 (a tuple of two compiles to a loop)
            previous_byte = source[position - 1] if position else state[LAST_BYTE]
            state[LINE_NUMBER] += byte == _CR or previous_byte != _CR
            mode = LINE_START
        elif mode == LINE_START and byte > _SPACE:
            if state[REMAINING_QUALITY_COUNT] > 0:
                mode = QUALITIES
                continue
            if state[RECORD_COUNT] == 0:
                state[IS_FASTQ] = byte == _FASTQ_MARK
            if state[IS_FASTQ] and state[REMAINING_QUALITY_COUNT] == BEFORE_SEPARATOR:
                if byte != _PLUS:
                    mode = RESIDUES
                    continue
                mode, state[REMAINING_QUALITY_COUNT] = SEPARATOR, state[RESIDUE_COUNT]
            elif state[IS_FASTQ] and byte != _FASTQ_MARK:
                return FASTQ_HEADER_ERROR, start_count
            elif byte == _SEMICOLON or (byte == _HASH and state[RECORD_COUNT] == 0):
                mode = COMMENT
            else:
                is_header = state[IS_FASTQ] != 0 or byte == _FASTA_MARK
                if state[IS_HEADERLESS]:
                    return MISSING_HEADER_ERROR, start_count
                follows_header = state[RECORD_COUNT] > 0 and state[RESIDUE_COUNT] == 0
                if is_header and merge_headers and follows_header and not state[IS_FASTQ]:
                    mode = COMMENT
                    continue
                if is_header or state[RECORD_COUNT] == 0:
                    record_starts[start_count, 0] = stream_lengths[HEADER]
                    record_starts[start_count, 1] = stream_lengths[RESIDUES]
                    start_count += 1
                    state[RECORD_COUNT] += 1
                    state[RESIDUE_COUNT], state[IS_HEADERLESS] = 0, not is_header
                    state[REMAINING_QUALITY_COUNT] = BEFORE_SEPARATOR if state[IS_FASTQ] else 0
                mode = HEADER if is_header else RESIDUES
                if not is_header:
                    continue
        position += 1
    state[MODE], state[LAST_BYTE] = mode, source[size - 1]
    return SUCCESS, start_count
