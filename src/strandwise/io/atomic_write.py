"""Writes output files atomically, compressing them by extension."""

import contextlib
import io
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TextIO

from xopen import xopen

from strandwise.errors import InputError
from strandwise.io import COMPRESSION_SUFFIXES, ENCODING_ERRORS
from strandwise.io.bgzf import MAX_BLOCK_INPUT_BYTES, BgzfWriter

_temporary_paths: set[Path] = set()


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same extension, which replaces `path` on success.

    If `path` is a pipe or a device, it is yielded itself.
    """
    if path.is_dir():
        raise InputError(f"{path}: is a directory; name a file to write")
    if path.exists() and not path.is_file():
        yield path
        return
    target = path.resolve()
    temporary_path = target.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    _temporary_paths.add(temporary_path)
    try:
        try:
            temporary_path.touch()
        except OSError as error:
            raise InputError(f"{path}: cannot be written ({error.strerror})") from error
        if target.exists():
            shutil.copymode(target, temporary_path)
        yield temporary_path
        temporary_path.replace(target)
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()
        _temporary_paths.discard(temporary_path)


def remove_temporary_files() -> None:
    """Delete unfinished outputs, before the process exits without unwinding its stack."""
    for temporary_path in list(_temporary_paths):
        temporary_path.unlink(missing_ok=True)


def _open_compressor(raw: IO[bytes], suffix: str) -> Any:
    if suffix == ".bgz":
        return io.BufferedWriter(BgzfWriter(raw), MAX_BLOCK_INPUT_BYTES)
    if suffix in COMPRESSION_SUFFIXES:
        return xopen(raw, "wb", threads=0, format=suffix[1:])
    return raw


@contextlib.contextmanager
def open_binary_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Open standard output for None or `-`, and otherwise a file that is written atomically."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("wb") as raw,
        _open_compressor(raw, path.suffix.lower()) as stream,
    ):
        yield stream


@contextlib.contextmanager
def open_text_output(path: Path | None) -> Iterator[TextIO]:
    """Open the stream of `open_binary_output` for UTF-8 text."""
    with open_binary_output(path) as stream:
        is_terminal = stream.isatty()
        text = io.TextIOWrapper(stream, "utf-8", ENCODING_ERRORS, "\n", line_buffering=is_terminal)
        try:
            yield text
        finally:
            text.detach()
