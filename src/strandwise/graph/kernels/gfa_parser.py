"""GFA 1.x tokenizer: converts complete lines to arrays, with segment names interned as integers.

In every `_parse_*` function, `text[position:line_end]` is the unread part of the line, `separator`
is the field separator besides tab (space or tab), and the return value is a status code.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from strandwise.columns.kernels.number_parser import parse_integer
from strandwise.graph.kernels.name_table import TABLE_FULL, NameTable, intern_name
from strandwise.simd import Lanes, device_function, kernel

# Status codes.
(
    OK,
    NAME_TABLE_FULL,
    GFA_VERSION_2,
    MISSING_FIELDS,
    MISSING_SEQUENCE,
    INVALID_ORIENTATION,
    INVALID_OVERLAP,
    GAPPED_OVERLAP,
    INVALID_DISTANCE,
    INVALID_STEP,
) = range(10)
# Indices into `ParsedChunk.counters`: the row count of each array, then the parser's position.
SEGMENTS, RESIDUES, LINKS, PATHS, STEPS, RGFA_TAGS, ANNOTATIONS, ANNOTATION_BYTES = range(8)
POSITION, LINE_NUMBER = 8, 9
# Annotation types. The comments give the three keys of each, and its text.
HEADER_TAGS = 0  # no keys; the tags other than VN
SEGMENT_TAGS = 1  # name ID; the tags
LINK_TAGS = 2  # source handle, target handle, overlap; the tags
JUMP = 3  # source handle, target handle, distance; the tags
PATH_FIELDS = 4  # line number; the tags, preceded by the overlaps if the path has a jump
PATH_JUMP = 5  # line number, index of the step that follows the jump; no text
OTHER_LINE = 6  # no keys; the whole line
UNKNOWN_DISTANCE = -(2**63) + 1

_TAB, _LF, _CR, _SPACE, _HASH, _STAR, _PLUS, _COMMA, _MINUS = b"\t\n\r #*+,-"
_COLON, _SEMICOLON, _REVERSE, _EQUALS, _FORWARD, _TWO = b":;<=>2"
_D, _H, _I, _J, _L, _M, _N, _O, _P, _R, _S, _V, _W, _X, _LOWER_A, _LOWER_Z = b"DHIJLMNOPRSVWXaz"
_MAX_OVERLAP = 2**31 - 1


class ParsedChunk(NamedTuple):
    """The records of one chunk of text. A handle is `2 * name ID + is_reverse`."""

    segments: np.ndarray  # [segment, (name ID, length, line number)]
    residues: np.ndarray  # the segments' sequences, concatenated, in upper case
    links: np.ndarray  # [link, (source handle, target handle, overlap)]
    paths: np.ndarray  # [path, (line offset, offset of the steps, step count, line number)]
    steps: np.ndarray  # the paths' handles, concatenated
    rgfa_tags: np.ndarray  # [segment, (name ID, ID of the whole SN field, SO, SR)]
    annotations: np.ndarray  # [annotation, (type, three keys, text length)]
    annotation_bytes: np.ndarray  # the annotations' text, concatenated
    counters: np.ndarray


@device_function(inline=False)
def _find_field(
    lanes: Lanes, text: np.ndarray, position: int, line_end: int, separator: int
) -> tuple[int, int]:
    """Return the start and stop of the next field, excluding surrounding spaces."""
    while position < line_end and (text[position] == _TAB or text[position] == _SPACE):
        position += 1
    stop = position
    while stop < line_end:
        vector = lanes.load_unaligned(text, stop)
        run_length = lanes.first((vector == _TAB) | (vector == separator))
        stop += run_length
        if run_length < lanes.width:
            break
    stop = min(stop, line_end)
    while stop > position and text[stop - 1] == _SPACE:
        stop -= 1
    return position, stop


@device_function
def _is_tag(text: np.ndarray, start: int, stop: int) -> bool:
    return (stop - start >= 5) & (text[start + 2] == _COLON) & (text[start + 4] == _COLON)


@device_function(inline=False)
def _append_text(chunk: ParsedChunk, prefix: int, text: np.ndarray, start: int, stop: int) -> int:
    """Append the byte `prefix` and `text[start:stop]` to the annotation text. Return the length."""
    offset = chunk.counters[ANNOTATION_BYTES]
    chunk.annotation_bytes[offset] = prefix
    for index in range(stop - start):
        chunk.annotation_bytes[np.uint64(offset + 1 + index)] = text[np.uint64(start + index)]
    chunk.counters[ANNOTATION_BYTES] += 1 + stop - start
    return 1 + stop - start


@device_function(inline=False)
def _append_tags(
    lanes: Lanes, text: np.ndarray, position: int, line_end: int, separator: int, chunk: ParsedChunk
) -> int:
    """Append the line's remaining tags to the annotation text. Return their total length."""
    length = 0
    while position < line_end:
        start, position = _find_field(lanes, text, position, line_end, separator)
        if _is_tag(text, start, position):
            length += _append_text(chunk, _TAB, text, start, position)
    return length


@device_function(inline=False)
def _add_annotation(
    chunk: ParsedChunk, annotation_type: int, keys: tuple[int, int, int], text_length: int
) -> None:
    row, rows = chunk.counters[ANNOTATIONS], chunk.annotations
    rows[row, 0], rows[row, 4] = annotation_type, text_length
    rows[row, 1], rows[row, 2], rows[row, 3] = keys
    chunk.counters[ANNOTATIONS] += 1


@device_function
def _parse_header(
    lanes: Lanes, text: np.ndarray, position: int, line_end: int, separator: int, chunk: ParsedChunk
) -> int:
    length = 0
    while position < line_end:
        start, position = _find_field(lanes, text, position, line_end, separator)
        if not _is_tag(text, start, position):
            continue
        if text[start] != _V or text[start + 1] != _N:
            length += _append_text(chunk, _TAB, text, start, position)
        elif text[start + 5] == _TWO:
            return GFA_VERSION_2
    if length:
        _add_annotation(chunk, HEADER_TAGS, (0, 0, 0), length)
    return OK


@device_function
def _parse_segment(
    lanes: Lanes,
    text: np.ndarray,
    position: int,
    line_end: int,
    separator: int,
    names: NameTable,
    chunk: ParsedChunk,
) -> int:
    counters = chunk.counters
    name_start, name_stop = _find_field(lanes, text, position, line_end, separator)
    sequence_start, sequence_stop = _find_field(lanes, text, name_stop, line_end, separator)
    length = sequence_stop - sequence_start
    if name_start == name_stop:
        return MISSING_FIELDS
    if length == 0 or _is_tag(text, sequence_start, sequence_stop):
        return MISSING_SEQUENCE
    # A `*` without tags may be a protein's stop codon. The caller decides, from the whole graph.
    if length == 1 and text[sequence_start] == _STAR and sequence_stop < line_end:
        return MISSING_SEQUENCE
    name_id = intern_name(names, text, name_start, name_stop, counters[LINE_NUMBER])
    if name_id == TABLE_FULL:
        return NAME_TABLE_FULL
    stable_name_id = stable_offset = rank = -1
    position, tags_length = sequence_stop, 0
    while position < line_end:
        start, position = _find_field(lanes, text, position, line_end, separator)
        if not _is_tag(text, start, position):
            # GFA 2 has a length in the third column, and the sequence in the fourth.
            if parse_integer(text, sequence_start, sequence_stop)[1] == sequence_stop:
                return GFA_VERSION_2
            continue
        tags_length += _append_text(chunk, _TAB, text, start, position)
        if text[start] == _S:
            value, stop = parse_integer(text, start + 5, position)
            if text[start + 1] == _N:
                # With its leading separator, the field cannot equal a segment name.
                stable_name_id = intern_name(names, text, start - 1, position, 0)
                if stable_name_id == TABLE_FULL:
                    return NAME_TABLE_FULL
            elif stop == position and text[start + 1] == _O:
                stable_offset = value
            elif stop == position and text[start + 1] == _R:
                rank = value
    if tags_length:
        _add_annotation(chunk, SEGMENT_TAGS, (name_id, 0, 0), tags_length)
    if stable_name_id >= 0:
        row = counters[RGFA_TAGS]
        chunk.rgfa_tags[row, 0], chunk.rgfa_tags[row, 1] = name_id, stable_name_id
        chunk.rgfa_tags[row, 2], chunk.rgfa_tags[row, 3] = stable_offset, rank
        counters[RGFA_TAGS] += 1
    for offset in range(0, length, lanes.width):
        vector = lanes.load_unaligned(text, sequence_start + offset)
        upper = lanes.select((vector >= _LOWER_A) & (vector <= _LOWER_Z), vector - 32, vector)
        lanes.store_unaligned(chunk.residues, counters[RESIDUES] + offset, upper)
    row = counters[SEGMENTS]
    chunk.segments[row, 0], chunk.segments[row, 1] = name_id, length
    chunk.segments[row, 2] = counters[LINE_NUMBER]
    counters[SEGMENTS] += 1
    counters[RESIDUES] += length
    return OK


@device_function
def _parse_overlap(text: np.ndarray, position: int, stop: int) -> tuple[int, int]:
    """Return a status code and the length of an ungapped overlap CIGAR."""
    # Some versions of spoa write 0M with the letter O.
    if position == stop or text[position] == _STAR or _is_tag(text, position, stop):
        return OK, 0
    if text[position] == _O and text[position + 1] == _M:
        return OK, 0
    overlap = 0
    while position < stop:
        length, digits_end = parse_integer(text, position, stop)
        if digits_end == position or overlap + length > _MAX_OVERLAP:
            return INVALID_OVERLAP, 0
        operation = text[digits_end] if digits_end < stop else _M
        if (operation == _M) | (operation == _EQUALS) | (operation == _X):
            overlap += length
        elif (operation != _I) & (operation != _D):
            return INVALID_OVERLAP, 0
        elif length:
            return GAPPED_OVERLAP, 0
        position = digits_end + 1
    return OK, overlap


@device_function
def _parse_distance(text: np.ndarray, position: int, stop: int) -> tuple[int, int]:
    """Return a status code and the signed distance of a J line."""
    if position == stop or text[position] == _STAR or _is_tag(text, position, stop):
        return OK, UNKNOWN_DISTANCE
    is_negative = text[position] == _MINUS
    position += is_negative | (text[position] == _PLUS)
    distance, digits_end = parse_integer(text, position, stop)
    if digits_end == position or digits_end != stop:
        return INVALID_DISTANCE, 0
    return OK, -distance if is_negative else distance


@device_function
def _parse_edge(
    lanes: Lanes,
    text: np.ndarray,
    position: int,
    line_end: int,
    separator: int,
    names: NameTable,
    chunk: ParsedChunk,
) -> int:
    """Parse an L line or a J line."""
    is_jump = text[position - 1] == _J
    source = target = 0
    for _ in range(2):
        name_start, name_stop = _find_field(lanes, text, position, line_end, separator)
        sign, position = _find_field(lanes, text, name_stop, line_end, separator)
        if sign == position:
            return MISSING_FIELDS
        if position != sign + 1 or (text[sign] != _PLUS and text[sign] != _MINUS):
            return INVALID_ORIENTATION
        name_id = intern_name(names, text, name_start, name_stop, chunk.counters[LINE_NUMBER])
        if name_id == TABLE_FULL:
            return NAME_TABLE_FULL
        source, target = target, 2 * name_id + (text[sign] == _MINUS)
    start, stop = _find_field(lanes, text, position, line_end, separator)
    tags_length = 0
    if stop < line_end or _is_tag(text, start, stop):
        tags_length = _append_tags(lanes, text, position, line_end, separator, chunk)
    if is_jump:
        status, distance = _parse_distance(text, start, stop)
        _add_annotation(chunk, JUMP, (source, target, distance), tags_length)
        return status
    status, overlap = _parse_overlap(text, start, stop)
    if tags_length:
        _add_annotation(chunk, LINK_TAGS, (source, target, overlap), tags_length)
    row = chunk.counters[LINKS]
    chunk.links[row, 0], chunk.links[row, 1], chunk.links[row, 2] = source, target, overlap
    chunk.counters[LINKS] += 1
    return status


@device_function
def _parse_path(
    lanes: Lanes,
    text: np.ndarray,
    position: int,
    line_end: int,
    separator: int,
    names: NameTable,
    chunk: ParsedChunk,
) -> int:
    """Parse a P line, whose steps are `a+,b-;c+`, or a W line, whose steps are `>a<b`."""
    counters, line_start = chunk.counters, position - 1
    is_walk, has_jump = text[line_start] == _W, False
    for _ in range(5 if is_walk else 1):
        start, position = _find_field(lanes, text, position, line_end, separator)
        if start == position:
            return MISSING_FIELDS
    steps_start, steps_end = _find_field(lanes, text, position, line_end, separator)
    is_empty = steps_end - steps_start == 1 and text[steps_start] == _STAR
    position = steps_end if is_empty else steps_start
    step_index, line_number = counters[STEPS], counters[LINE_NUMBER]
    while position < steps_end:
        if is_walk:
            start, is_reverse = position + 1, text[position] == _REVERSE
            if not is_reverse and text[position] != _FORWARD:
                return INVALID_STEP
            position = start
            while position < steps_end:
                vector = lanes.load_unaligned(text, position)
                run_length = lanes.first((vector == _FORWARD) | (vector == _REVERSE))
                position += run_length
                if run_length < lanes.width:
                    break
            stop = position = min(position, steps_end)
        else:
            if text[position - 1] == _SEMICOLON:
                has_jump = True
                _add_annotation(chunk, PATH_JUMP, (line_number, step_index - counters[STEPS], 0), 0)
            start = stop = position + (text[position] == _SPACE)
            # A name may contain commas and signs, but not a sign followed by a comma.
            while stop < steps_end:
                if (text[stop] == _PLUS) | (text[stop] == _MINUS):
                    next_byte = text[stop + 1]
                    if (next_byte == _COMMA) | (next_byte == _SEMICOLON) | (stop + 1 == steps_end):
                        break
                stop += 1
            if stop == steps_end:
                return INVALID_STEP
            position, is_reverse = stop + 2, text[stop] == _MINUS
        if start == stop:
            return INVALID_STEP
        name_id = intern_name(names, text, start, stop, line_number)
        if name_id == TABLE_FULL:
            return NAME_TABLE_FULL
        chunk.steps[step_index] = 2 * name_id + is_reverse
        step_index += 1
    fields_length = 0
    if has_jump:  # only then can the overlaps column hold a value that the L lines lack
        start, stop = _find_field(lanes, text, steps_end, line_end, separator)
        if start < stop and not _is_tag(text, start, stop):
            fields_length = _append_text(chunk, _TAB, text, start, stop)
    fields_length += _append_tags(lanes, text, steps_end, line_end, separator, chunk)
    if fields_length:
        _add_annotation(chunk, PATH_FIELDS, (line_number, 0, 0), fields_length)
    row = counters[PATHS]
    chunk.paths[row, 0], chunk.paths[row, 1] = line_start, steps_start
    chunk.paths[row, 2], chunk.paths[row, 3] = step_index - counters[STEPS], line_number
    counters[PATHS] += 1
    counters[STEPS] = step_index
    return OK


@kernel
def parse_lines(
    lanes: Lanes,
    text: np.ndarray,
    size: int,
    with_paths: bool,
    names: NameTable,
    chunk: ParsedChunk,
) -> int:
    """Parse `text[counters[POSITION]:size]` into `chunk`, and return a status code.

    The text must end with a line terminator, followed by one vector of padding. Unless the status
    is OK, POSITION and LINE_NUMBER identify the failed line. After NAME_TABLE_FULL, a call with a
    larger table resumes at that line.
    """
    counters = chunk.counters
    while counters[POSITION] < size:
        position = line_end = counters[POSITION]
        run_length = lanes.width
        while run_length == lanes.width:
            vector = lanes.load_unaligned(text, line_end)
            run_length = lanes.first((vector == _LF) | (vector == _CR))
            line_end += run_length
        while position < line_end and (text[position] <= _SPACE or text[position] > 127):
            position += 1
        status, checkpoint = OK, (counters[ANNOTATIONS], counters[ANNOTATION_BYTES])
        record_type, is_other = text[position], text[position] == _HASH
        if position < line_end and text[position + 1] <= _SPACE:
            separator, start = int64(_SPACE if text[position + 1] == _SPACE else _TAB), position + 1
            if record_type == _S:
                status = _parse_segment(lanes, text, start, line_end, separator, names, chunk)
            elif (record_type == _L) | (record_type == _J):
                status = _parse_edge(lanes, text, start, line_end, separator, names, chunk)
            elif (record_type == _P) | (record_type == _W):
                if with_paths:
                    status = _parse_path(lanes, text, start, line_end, separator, names, chunk)
            elif record_type == _H:
                status = _parse_header(lanes, text, start, line_end, separator, chunk)
            elif text[start] == _TAB:
                is_other = True
        if is_other:
            length = _append_text(chunk, _LF, text, position, line_end)
            _add_annotation(chunk, OTHER_LINE, (0, 0, 0), length)
        if status != OK:
            counters[ANNOTATIONS], counters[ANNOTATION_BYTES] = checkpoint
            return status
        counters[POSITION] = line_end + 1 + ((text[line_end] == _CR) & (text[line_end + 1] == _LF))
        counters[LINE_NUMBER] += 1
    return OK
