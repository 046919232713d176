"""`Results`, the lazy stream that the API returns, and the rule for skipped records."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self, TypeVar

from strandwise.errors import TooLargeError

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")
Batch = TypeVar("Batch")

_skip_collectors: ContextVar[tuple[list[TooLargeError], ...]] = ContextVar("skips", default=())


def skip_oversized_record(error: MemoryError, location: str = "") -> None:
    """Report a record that does not fit in memory, while its stream continues.

    Call this from the generator that produces the results, not from a task. The error is logged
    and appended to `Results.skipped`, and a command then exits with status 1.

    Args:
        error: The error that the record's task caught and returned.
        location: The file and record, if the message of `error` does not name them.
    """
    cause = str(error) if isinstance(error, TooLargeError) else "it does not fit in memory"
    skipped = TooLargeError(f"{location}: {cause}" if location else cause)
    logging.getLogger("strandwise").error("%s", skipped)
    for collector in _skip_collectors.get():
        collector.append(skipped)


@contextlib.contextmanager
def collect_skipped_records(collector: list[TooLargeError]) -> Iterator[None]:
    """Append the errors of the records that are skipped inside the block to `collector`."""
    token = _skip_collectors.set((*_skip_collectors.get(), collector))
    try:
        yield
    finally:
        _skip_collectors.reset(token)


def _collect_while_iterating(items: Iterable[T], skipped: list[TooLargeError]) -> Iterator[T]:
    iterator, end = iter(items), object()
    while True:
        with collect_skipped_records(skipped):
            item: Any = next(iterator, end)
        if item is end:
            return
        yield item


class Results(Iterator[T]):
    """A stream of dataclass instances, computed on demand. Like a file, it can be read once.

    It is a context manager that calls `close` on exit.

    Attributes:
        skipped: One `TooLargeError` for each record so far that did not fit in memory.
    """

    def __init__(self, result_type: type[T], items: Iterable[T]) -> None:
        self.skipped: list[TooLargeError] = []
        self._result_type: Any = result_type
        self._source: Any = _collect_while_iterating(items, self.skipped)
        self._items: Iterator[T] = self._source

    @classmethod
    def from_batches(
        cls,
        result_type: type[T],
        batches: Iterable[Batch],
        unpack: Callable[[Batch], Iterable[T]] | None = None,
    ) -> Self:
        """Wrap columnar batches. `unpack` makes a batch's objects; the default iterates it."""
        results = cls(result_type, batches)  # type: ignore[arg-type]
        unpacked = map(unpack, results._source) if unpack else results._source
        results._items = itertools.chain.from_iterable(unpacked)
        return results

    def iter_batches(self) -> Iterator[Any]:
        """Iterate over the batches of `from_batches`, for writers that format whole columns."""
        return self._source

    def __next__(self) -> T:
        return next(self._items)

    def close(self) -> None:
        """Cancel the remaining work and end the stream."""
        self._source.close()
        self._items = iter(())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def to_dataframe(self) -> "pandas.DataFrame":
        """Return the remaining results as a pandas DataFrame, with a column for each field."""
        import pandas

        columns = [field.name for field in dataclasses.fields(self._result_type) if field.repr]
        rows = [[getattr(item, column) for column in columns] for item in self]
        return pandas.DataFrame(rows, columns=columns)
