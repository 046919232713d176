"""Finished alignments in the segments and coordinates of the input graph, stored by column."""

from dataclasses import dataclass

import numpy as np

from strandwise.alignment.cigar import CigarBatch
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.string_array import StringArray
from strandwise.seq.records import SequenceBatch


@dataclass(frozen=True)
class ProjectionBatch:
    """The projections of hits onto reference paths. A hit without one has an empty CIGAR.

    Attributes:
        rows: The coordinates, as `PROJECTION_DTYPE`.
        reference_names: The path of each projection.
        cigars: The CIGAR strings along the path, without clips.
        records: The reads as they were given, with their qualities.
    """

    rows: np.ndarray
    reference_names: StringArray
    cigars: CigarBatch
    records: SequenceBatch


@dataclass(frozen=True)
class AlignmentBatch:
    """One entry for each line of GAF. An unaligned read has an empty path and CIGAR.

    Attributes:
        rows: The hits, as `HIT_DTYPE`.
        read_names: The name of each hit's read.
        read_lengths: The length of each hit's read.
        paths: The paths as text, such as `>a<b`.
        path_coordinates: Shape (3, hits): the length of the path, and the start and end on it.
        cigars: The CIGAR strings and their counts.
        cs_strings: The differences in minimap2's short cs form.
        reads: The encoded reads that `rows` index.
        projection: The projections onto reference paths, if they were requested.
    """

    rows: np.ndarray
    read_names: StringArray
    read_lengths: np.ndarray
    paths: StringArray
    path_coordinates: np.ndarray
    cigars: CigarBatch
    cs_strings: StringArray
    reads: EncodedSequences
    projection: ProjectionBatch | None = None

    def get_reference_qualities(self) -> np.ndarray:
        """Return the mapping qualities, with 0 where a hit has no unique projection."""
        assert self.projection is not None
        is_unique = (self.projection.cigars.lengths > 0) & (
            self.projection.rows["is_ambiguous"] == 0
        )
        return self.rows["mapping_quality"] * is_unique

    def get_columns(self) -> list[np.ndarray | StringArray]:
        """Return the columns in the order of the fields of `GraphAlignment`."""
        rows, cigars = self.rows, self.cigars
        return [
            *(self.read_names, self.read_lengths, rows["start"], rows["end"]),
            *(self.paths, *self.path_coordinates, cigars.identities, cigars.lengths),
            *(rows["mapping_quality"], rows["score"], cigars.lengths - cigars.identities),
            *(rows["is_optimal"] > 0, cigars.cigars, self.cs_strings),
        ]
