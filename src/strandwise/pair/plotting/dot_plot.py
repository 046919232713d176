"""A dot plot of a scan's matches."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from strandwise.io.plotting import format_caption, save_figure
from strandwise.pair.model.alignment_batch import (
    AlignedRegions,
    AlignmentBatch,
    wait_for_query_lengths,
)

MAX_LABELLED_RECORDS = 20
MAX_VECTOR_SEGMENTS = 20_000  # more segments of one strand are rasterised
STRAND_STYLES = (("plus strand", "#1f6fb4"), ("minus strand", "#d95f02"))


class _RecordAxis:
    """The records that have matches, concatenated in order of first appearance."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.offsets: dict[tuple[str, int], int] = {}  # by (name, length)
        self.length = 0

    def add_regions(self, regions: AlignedRegions) -> np.ndarray:
        """Return the regions' starts and ends on the axis, of shape (2, n)."""
        offsets = []
        for name, length in zip(regions.names.tolist(), regions.lengths.tolist(), strict=True):
            if (name, length) not in self.offsets:
                self.offsets[name, length], self.length = self.length, self.length + length
            offsets.append(self.offsets[name, length])
        return np.array([regions.starts, regions.ends]) + offsets

    def draw_labels(self, axis: Any, draw_separator: Callable[..., Any], rotation: int) -> None:
        labels = [format_caption(name, 40) for name, _ in self.offsets]
        subject = labels[0] if len(labels) == 1 else f"{len(labels)} records"
        axis.set_label_text(f"{self.role}: {subject}", parse_math=False)
        if 1 < len(labels) <= MAX_LABELLED_RECORDS:
            centers = [offset + length / 2 for (_, length), offset in self.offsets.items()]
            axis.set_ticks(centers, labels, parse_math=False, rotation=rotation)
            for offset in self.offsets.values():
                draw_separator(offset, color="0.85", linewidth=0.6, zorder=0)


def plot_while_iterating(batches: Iterable[AlignmentBatch], path: Path) -> Iterator[AlignmentBatch]:
    """Yield `batches`, and save their dot plot to `path` after the last one."""
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    test_axis, reference_axis = _RecordAxis("test"), _RecordAxis("reference")
    segments_by_strand = [[np.empty((0, 2, 2))], [np.empty((0, 2, 2))]]
    for batch in wait_for_query_lengths(batches):
        yield batch
        x, y = test_axis.add_regions(batch.query), reference_axis.add_regions(batch.target)
        segments = np.array([x, np.where(batch.is_minus, y[::-1], y)]).T
        for is_minus, strand_segments in enumerate(segments_by_strand):
            strand_segments.append(segments[batch.is_minus == is_minus])
    figure = Figure(figsize=(6.5, 6.5))
    axes, match_count = figure.subplots(), 0
    for strand_segments, (label, color) in zip(segments_by_strand, STRAND_STYLES, strict=True):
        if len(segments := np.concatenate(strand_segments)):
            style: dict[str, Any] = {"colors": color, "label": label, "capstyle": "round"}
            is_rasterized = len(segments) > MAX_VECTOR_SEGMENTS
            axes.add_collection(LineCollection(list(segments), rasterized=is_rasterized, **style))
            match_count += len(segments)
    axes.set(xlim=(0, test_axis.length or 1), ylim=(0, reference_axis.length or 1))
    axes.set_title(f"{match_count:,} match{'es' * (match_count != 1)}", loc="left")
    test_axis.draw_labels(axes.xaxis, axes.axvline, rotation=45)
    reference_axis.draw_labels(axes.yaxis, axes.axhline, rotation=0)
    if match_count:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    save_figure(figure, path)
