"""Results in columns, which writers format without creating an object for each row."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from strandwise.alignment.cigar import CigarBatch
from strandwise.columns.string_array import StringArray
from strandwise.seq import SequenceBatch
from strandwise.seq.alphabet import Alphabet

Result = TypeVar("Result")

_STRAND_SIGNS = StringArray.from_rows(["+", "-"])


@dataclass(frozen=True)
class AlignedRegions:
    """The query side or the target side of each alignment. `lengths` are of the whole records.

    `record_indices` index `batch` if it is kept, and otherwise count from the start of the input.
    """

    names: StringArray
    starts: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray
    batch: SequenceBatch | None = None
    record_indices: np.ndarray | None = None


@dataclass
class StreamedRecord:
    """A query record that has not been read to its end. `length` is set once it has."""

    index: int
    length: int | None = None


@dataclass(frozen=True)
class AlignmentBatch:
    """Alignments in columns. In a scan, the test is the query and the reference is the target.

    Attributes:
        is_minus: 1 for an alignment on the minus strand, else 0.
        streamed_query: The query record whose entries in `query.lengths` are not yet final.
        has_repeated_query: Whether all batches of the stream align one and the same query.
    """

    query: AlignedRegions
    target: AlignedRegions
    is_minus: np.ndarray
    scores: np.ndarray
    cigars: CigarBatch | None = None
    evalues: np.ndarray | None = None
    bits: np.ndarray | None = None
    alphabet: Alphabet | None = None
    streamed_query: StreamedRecord | None = None
    has_repeated_query: bool = False

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def strands(self) -> StringArray:
        return _STRAND_SIGNS[self.is_minus.astype(np.intp)]

    def get_columns(self) -> dict[str, Any]:
        """Return the columns, keyed by the field names of the result types."""
        columns: dict[str, Any] = {
            "strand": self.strands,
            "score": self.scores,
            "evalue": self.evalues,
            "bits": self.bits,
        }
        sides = {"query": self.query, "test": self.query, "target": self.target, "ref": self.target}
        for name, regions in sides.items():
            columns[name], columns[f"{name}_length"] = regions.names, regions.lengths
            columns[f"{name}_start"], columns[f"{name}_end"] = regions.starts, regions.ends
        if self.cigars:
            columns["cigar"], columns["identity"] = self.cigars.cigars, self.cigars.identity
            columns["longest_gap"] = self.cigars.longest_gaps
        return columns

    def iter_results(self, result_type: type[Result]) -> Iterator[Result]:
        """Yield one instance of the dataclass `result_type` for each alignment."""
        columns = self.get_columns()
        names = [field.name for field in dataclasses.fields(result_type)]  # type: ignore[arg-type]
        return map(result_type, *(columns[name].tolist() for name in names if name in columns))


def wait_for_query_lengths(batches: Iterable[AlignmentBatch]) -> Iterator[AlignmentBatch]:
    """Delay each batch until its streamed query has ended, and correct that query's lengths."""
    pending: collections.deque[AlignmentBatch] = collections.deque()
    for batch in batches:
        pending.append(batch)
        while pending:
            query, record = pending[0].query, pending[0].streamed_query
            if record and record.length is None:
                break
            if record:
                query.lengths[query.record_indices == record.index] = record.length
            yield pending.popleft()
