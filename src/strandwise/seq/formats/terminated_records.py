"""Splitting of files whose records end with a `//` line, as in HMMER3 and Stockholm."""

from collections.abc import Iterator
from typing import TextIO

from strandwise.io.files import iter_line_chunks

_CHUNK_CHARACTERS = 1 << 20


def _find_record_end(chunk: str, start: int) -> int:
    """Return the end of the first `//` line at or after `start`, or -1."""
    position = start
    while (position := chunk.find("/", position)) >= 0:
        line_start, line_end = (
            chunk.rfind("\n", 0, position) + 1,
            chunk.find("\n", position) + 1 or len(chunk),
        )
        if chunk.startswith("//", position) and not chunk[line_start:position].strip():
            return line_end
        position = line_end
    return -1


def split_terminated_records(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Yield the number of preceding lines and the text of each record.

    Text after the last `//` line is yielded too, unless it is blank.
    """
    pending: list[str] = []
    line_count = 0
    for chunk in iter_line_chunks(stream, _CHUNK_CHARACTERS):
        start = 0
        while (end := _find_record_end(chunk, start)) >= 0:
            text = "".join([*pending, chunk[start:end]])
            yield line_count, text
            pending, start, line_count = [], end, line_count + text.count("\n")
        pending.append(chunk[start:])
    if (text := "".join(pending)).strip():
        yield line_count, text
