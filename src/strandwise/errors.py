"""Exceptions for failures that the user can fix. A message gives the location, cause and fix."""

import contextlib
from collections.abc import Iterator


class StrandwiseError(Exception):
    """The base class. The command line prints these errors as one line, without a traceback."""


class InputError(StrandwiseError, ValueError):
    """An option is invalid, or a file is unreadable or malformed."""


class TooLargeError(StrandwiseError, MemoryError):
    """One input does not fit in memory. In a stream of records, the others are still processed."""


class Cancelled(StrandwiseError):
    """Raised inside a task whose results are no longer needed."""


@contextlib.contextmanager
def prefix_error_location(location: str) -> Iterator[None]:
    """Prefix `location` to the message of an InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
