"""The best hits so far in a search, with copies of the targets that they will be aligned to."""

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.string_array import StringArray
from strandwise.pair.model.padded_sequences import pad_codes
from strandwise.seq import SequenceBatch
from strandwise.seq.record_names import get_record_names

HIT_FIELDS = ("query", "target", "score", "is_minus")
HIT_DTYPE = np.dtype([(name, np.int64) for name in HIT_FIELDS])
MIN_PRUNING_BYTES = 16 << 20


def rank_hits(hits: np.ndarray, top: int) -> np.ndarray:
    """Sort by query, decreasing score and target. Keep `top` hits for each query, or all for 0."""
    hits = hits[np.lexsort((hits["target"], -hits["score"], hits["query"]))]
    ranks = np.arange(len(hits)) - np.searchsorted(hits["query"], hits["query"])
    return hits[ranks < top] if top else hits


class TopHits:
    """Collects hits of `HIT_DTYPE`, and prunes them whenever their memory has doubled."""

    def __init__(self, top: int) -> None:
        self._top = top
        self._hit_arrays = [np.empty(0, HIT_DTYPE)]
        self._targets: dict[int, tuple[str, bytes]] = {}  # name and codes, by database index
        self._pruned_bytes = self._added_bytes = 0

    def add_hits(self, hits: np.ndarray, batch: SequenceBatch, codes: EncodedSequences) -> None:
        """Add hits whose targets are in `batch`, of which `codes` is the encoding."""
        self._hit_arrays.append(hits)
        new_targets = [x for x in np.unique(hits["target"]).tolist() if x not in self._targets]
        records = np.array(new_targets, np.int64) - batch.first_index
        names = get_record_names(batch, records).tolist()
        for target, record, name in zip(new_targets, records, names, strict=True):
            self._targets[target] = name, codes.get_sequence(record).tobytes()
        self._added_bytes += hits.nbytes + int(codes.lengths[records].sum())
        if self._top and self._added_bytes > max(self._pruned_bytes, MIN_PRUNING_BYTES):
            self.prune_hits()

    def prune_hits(self) -> np.ndarray:
        """Drop all but the top hits and their targets, and return those hits in rank order."""
        hits = rank_hits(np.concatenate(self._hit_arrays), self._top)
        self._hit_arrays = [hits]
        self._targets = {x: self._targets[x] for x in np.unique(hits["target"]).tolist()}
        self._pruned_bytes = hits.nbytes + sum(len(codes) for _, codes in self._targets.values())
        self._added_bytes = 0
        return hits

    def get_targets(self, hits: np.ndarray) -> tuple[StringArray, EncodedSequences]:
        """Return the name and the codes of each hit's target."""
        indices, inverse = np.unique(hits["target"], return_inverse=True)
        targets = [self._targets[index] for index in indices.tolist()]
        lengths = np.array([len(codes) for _, codes in targets], np.int64)
        all_codes = pad_codes(np.frombuffer(b"".join(codes for _, codes in targets), np.uint8))
        names = StringArray.from_rows([name for name, _ in targets])
        return names[inverse], EncodedSequences.from_lengths(all_codes, lengths).take(inverse)
