"""Sequence records, singly and in columnar batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, concatenate_ragged


@dataclass(frozen=True)
class Record:
    """One sequence with its header.

    Attributes:
        name: The first word of the header.
        sequence: The residues in their original case, without whitespace.
        description: The rest of the header.
        quality: The FASTQ quality string, if there is one.
    """

    name: str
    sequence: str
    description: str = ""
    quality: str | None = None

    @property
    def header(self) -> str:
        return f"{self.name} {self.description}" if self.description else self.name


@dataclass(frozen=True)
class SequenceBatch:
    """Consecutive records of one source, in columns.

    Attributes:
        qualities: FASTQ qualities, indexed like `sequences.data`.
        source: The file's name for messages, or "" for records from memory.
        first_index: The index of the first record in the source.
        residue_offset: With `split_records`, how many residues of the first record were in
            earlier batches.
        is_continued: With `split_records`, whether the last record continues in the next batch.
    """

    headers: RaggedArray
    sequences: RaggedArray
    qualities: np.ndarray | None = None
    source: str = ""
    first_index: int = 0
    residue_offset: int = 0
    is_continued: bool = False

    def __len__(self) -> int:
        return len(self.sequences)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.sequences.offsets)

    def get_name(self, index: int) -> str:
        """Return a record's name. The n-th record of a source is `seqn` if its header is blank."""
        words = self.headers[index].split(maxsplit=1)
        return words[0] if words else f"seq{self.first_index + index + 1}"

    def get_location(self, index: int) -> str:
        """Return the file and record name, as the prefix of a message."""
        return f"{self.source}{', ' if self.source else ''}record {self.get_name(index)}"

    def __getitem__(self, index: int) -> Record:
        description = "".join(self.headers[index].split(maxsplit=1)[1:]).rstrip()
        quality = None
        if self.qualities is not None:
            quality = RaggedArray(self.qualities, self.sequences.offsets)[index]
        return Record(self.get_name(index), self.sequences[index], description, quality)

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))

    def slice(self, start: int, stop: int) -> "SequenceBatch":
        """Return records `start` to `stop`, without copying their data."""
        residue_range = slice(self.sequences.offsets[start], self.sequences.offsets[stop])
        return replace(
            self,
            headers=self.headers.slice(start, stop),
            sequences=self.sequences.slice(start, stop),
            qualities=None if self.qualities is None else self.qualities[residue_range],
            first_index=self.first_index + start,
            residue_offset=self.residue_offset if start == 0 else 0,
            is_continued=self.is_continued and stop == len(self),
        )


def pack_records(records: list[Record], source: str = "", first_index: int = 0) -> SequenceBatch:
    """Convert records to a batch, which has qualities only if every record does."""
    headers = RaggedArray.from_strings([record.header for record in records])
    sequences = RaggedArray.from_strings([record.sequence for record in records])
    qualities = RaggedArray.from_strings([record.quality or "" for record in records])
    has_qualities = len(sequences.data) and np.array_equal(qualities.offsets, sequences.offsets)
    quality_data = qualities.data if has_qualities else None
    return SequenceBatch(headers, sequences, quality_data, source, first_index)


def concatenate_batches(batches: Iterable[SequenceBatch]) -> SequenceBatch:
    """Join batches of whole records. The result has qualities only if every batch does."""
    if len(batch_list := list(batches)) == 1:
        return batch_list[0]
    qualities = [batch.qualities for batch in batch_list if batch.qualities is not None]
    return SequenceBatch(
        concatenate_ragged([batch.headers for batch in batch_list]),
        concatenate_ragged([batch.sequences for batch in batch_list]),
        np.concatenate(qualities) if 0 < len(qualities) == len(batch_list) else None,
        batch_list[0].source if batch_list else "",
    )
