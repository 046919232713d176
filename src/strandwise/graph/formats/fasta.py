"""Reads FASTA as a graph with one node and one path for each record, and no links."""

import io

import numpy as np

from strandwise.columns.ragged_array import RaggedArray
from strandwise.errors import InputError
from strandwise.graph.model.sequence_graph import Graph, Links, Paths
from strandwise.io.files import require_text
from strandwise.seq.readers import read_stream_batches
from strandwise.seq.records import concatenate_batches


def read_fasta_graph(content: bytes, source: str, with_paths: bool) -> Graph:
    """Parse `content`. `source` names the file in error messages."""
    stream = require_text(io.BufferedReader(io.BytesIO(content)), source)
    batch = concatenate_batches(read_stream_batches(stream, source))
    for index in np.flatnonzero(batch.lengths == 0)[:1]:
        raise InputError(f"{batch.get_location(index)}: a node needs a sequence; remove the record")
    names: dict[str, int] = {}
    for index in range(len(batch)):
        if names.setdefault(batch.get_name(index), index) != index:
            raise InputError(f"{batch.get_location(index)}: two records have this name; rename one")
    residues = np.frombuffer(bytearray(batch.sequences.data.data).upper(), np.uint8)
    handles, no_handles = 2 * np.arange(len(batch), dtype=np.int32), np.zeros(0, np.int32)
    return Graph(
        RaggedArray.from_strings(list(names)),
        RaggedArray(residues, batch.sequences.offsets),
        Links.from_edges(len(batch), no_handles, no_handles),
        Paths(tuple(names), handles, np.arange(len(batch) + 1)) if with_paths else Paths(),
        source=source,
    )
