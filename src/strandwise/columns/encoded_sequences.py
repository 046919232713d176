"""The view of many encoded sequences that kernels take as an argument."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets, copy_ranges, gather_ranges


class EncodedSequences(NamedTuple):
    """Sequence n is `codes[starts[n]:starts[n] + lengths[n]]`. Sequences may overlap."""

    codes: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_ragged(cls, array: RaggedArray) -> Self:
        return cls(array.data, array.offsets[:-1], np.diff(array.offsets))

    @classmethod
    def from_lengths(cls, codes: np.ndarray, lengths: np.ndarray) -> Self:
        """View `codes` as consecutive sequences of the given lengths."""
        return cls(codes, compute_offsets(lengths)[:-1], lengths)

    @property
    def size(self) -> int:
        """The number of sequences."""
        return len(self.starts)

    def get_sequence(self, index: int) -> np.ndarray:
        return self.codes[self.starts[index] :][: self.lengths[index]]

    def take(self, indices: np.ndarray | slice) -> "EncodedSequences":
        """Select sequences by indices, mask or slice, without copying `codes`."""
        return EncodedSequences(self.codes, self.starts[indices], self.lengths[indices])

    def compact(self) -> "EncodedSequences":
        """Return a copy without unreferenced codes, which is cheaper to send to a worker."""
        return EncodedSequences.from_ragged(gather_ranges(*self))

    def scatter(self, values: np.ndarray, target: np.ndarray) -> None:
        """Copy concatenated per-residue `values` into `target`, which is indexed like `codes`."""
        copy_ranges(values, compute_offsets(self.lengths), target, self.starts, self.lengths)

    def iter_shards(self, shard_size: int) -> Iterator[np.ndarray]:
        """Yield the sequence indices, longest sequence first, `shard_size` at a time."""
        order = np.argsort(-self.lengths, kind="stable")
        return (order[start : start + shard_size] for start in range(0, len(order), shard_size))
