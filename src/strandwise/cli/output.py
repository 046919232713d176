"""Writes a command's results to a file or to standard output."""

from collections.abc import Iterable
from pathlib import Path

from strandwise.cli.progress_bar import hide_progress_bars
from strandwise.errors import InputError
from strandwise.io import ENCODING_ERRORS


def require_distinct_outputs(output: Path | None, *other_outputs: Path | None) -> None:
    """Raise InputError if two outputs are one file. `output` is standard output if it is None."""
    paths = [path.resolve() for path in (output or Path("-"), *other_outputs) if path is not None]
    files = [path for path in paths if not path.is_char_device()]
    if len(set(files)) < len(files):
        raise InputError("two of the outputs are the same file; give each its own")


def write_output(output: Path | None, chunks: Iterable[str | bytes]) -> None:
    """Write each chunk as it is produced. For speed, make one chunk for each batch of rows."""
    from strandwise.io.atomic_write import open_binary_output

    try:
        with open_binary_output(output) as stream:
            is_terminal = stream.isatty()
            for chunk in chunks:
                data = chunk.encode("utf-8", ENCODING_ERRORS) if isinstance(chunk, str) else chunk
                if is_terminal:
                    hide_progress_bars()
                stream.write(data)
                if output is None:
                    stream.flush()
    except OSError as error:  # a failed write, as on a full disk, does not name its file
        error.filename = error.filename or output or "standard output"
        raise
