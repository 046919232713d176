"""Opens input files, pipes and `-` (standard input), decompressing them by content."""

import codecs
import contextlib
import fcntl
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

from strandwise.errors import InputError
from strandwise.io import COMPRESSION_SUFFIXES, ENCODING_ERRORS
from strandwise.io.signatures import reject_binary_format

BUFFER_BYTES = 1 << 16
PIPE_BYTES = 1 << 20


def get_display_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def get_extension(path: Path | None) -> str:
    """Return the lower-case extension with its dot, ignoring a compression suffix; or ""."""
    if path and path.suffix.lower() in COMPRESSION_SUFFIXES:
        path = path.with_suffix("")
    return path.suffix.lower() if path else ""


def read_available_bytes(stream: Any, target: Any) -> int:
    """Read into `target`. Unlike `readinto1`, never block when some bytes are buffered."""
    data = stream.read1(len(target))
    target[: len(data)] = data
    return len(data)


class _StreamFilter(io.RawIOBase):
    def __init__(self, stream: Any, source: str) -> None:
        self._stream, self._source = stream, source

    def readable(self) -> bool:
        return True


class _ReadErrorFilter(_StreamFilter):
    """Converts a decompressor's exceptions to an InputError that names the file."""

    def readinto(self, target: Any) -> int:
        try:
            return read_available_bytes(self._stream, target)
        except Exception as error:  # each decompressor has its own exception types
            raise InputError(
                f"{self._source}: the file is truncated or corrupt ({error}); "
                "copy or download it again"
            ) from error


class _ByteOrderMarkFilter(_StreamFilter):
    """Removes byte-order marks, which concatenated files also have after their start."""

    def readinto(self, target: Any) -> int:
        mark = codecs.BOM_UTF8
        while data := self._stream.read1(len(target) - len(mark)):
            if mark[0] in data:
                for length in (1, 2):  # complete a mark that the end of the chunk splits
                    data += self._stream.read(1) if data.endswith(mark[:length]) else b""
                data = data.replace(mark, b"")
            if data:
                target[: len(data)] = data
                break
        return len(data)


@contextlib.contextmanager
def open_binary(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file as decompressed bytes. `read1` returns what a pipe has delivered so far."""
    source = get_display_name(path)
    with contextlib.ExitStack() as stack:
        try:
            # Given a descriptor, xopen detects compression from the content, not the extension.
            is_stdin = str(path) == "-"
            descriptor = os.dup(sys.stdin.fileno()) if is_stdin else os.open(path, os.O_RDONLY)
            raw = stack.enter_context(os.fdopen(descriptor, "rb"))
        except OSError as error:
            raise InputError(f"{source}: {error.strerror}; check the path") from error
        with contextlib.suppress(OSError, AttributeError):  # a larger pipe needs fewer reads
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        stream = stack.enter_context(xopen(raw, "rb", threads=0))
        yield io.BufferedReader(_ReadErrorFilter(stream, source), BUFFER_BYTES)


def require_text(stream: io.BufferedReader, source: str) -> io.BufferedReader:
    """Return `stream` without byte-order marks. Raise InputError if it is not text."""
    reject_binary_format(stream.peek(64), source)
    return io.BufferedReader(_ByteOrderMarkFilter(stream, source), BUFFER_BYTES)


@contextlib.contextmanager
def open_text_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Open a text file as bytes, checked by `require_text`."""
    with open_binary(path) as stream:
        yield require_text(stream, get_display_name(path))


def decode_stream(stream: io.BufferedReader) -> TextIO:
    """Decode a stream as UTF-8, with universal newlines."""
    return io.TextIOWrapper(stream, "utf-8", ENCODING_ERRORS)


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a text file as decoded lines."""
    with open_text_bytes(path) as stream:
        yield decode_stream(stream)


def iter_line_chunks(text: TextIO, character_count: int) -> Iterator[str]:
    """Yield whole lines in chunks of about `character_count` characters."""
    while chunk := text.read(character_count):
        yield chunk + text.readline()
