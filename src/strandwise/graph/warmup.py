"""Compiles the graph engine's kernels before their first use."""

import itertools
import random
import tempfile
from pathlib import Path
from typing import Literal

from strandwise.graph import consensus, load_graph, simulate, stats
from strandwise.graph.api.align import align
from strandwise.graph.formats.gaf import format_gaf
from strandwise.graph.formats.gfa_writer import save_graph
from strandwise.graph.formats.sam import format_sam
from strandwise.graph.formats.vg import hash_graph, packed_graph
from strandwise.graph.model.sequence_graph import Graph
from strandwise.seq.records import Record


def _build_vg_samples() -> list[bytes]:
    """Return a graph of one node, with ID 1 and sequence A, in each of vg's three encodings."""

    def encode_integers(*values: int) -> bytes:
        return b"".join(value.to_bytes(8, "little") for value in values)

    def encode_vector(*values: int) -> bytes:
        return encode_integers(len(values), 64 * len(values)) + b"\x40" + encode_integers(*values)

    def encode_paged_zeros(count: int) -> bytes:
        return encode_integers(count, count) + encode_vector(0) + encode_vector(*[0] * count)

    packed_fields = [
        encode_integers(1, 1),  # the ID range
        encode_paged_zeros(2),  # edge list heads
        encode_paged_zeros(1) + encode_vector(1),  # sequence starts and lengths
        encode_paged_zeros(0),  # edges
        encode_integers(0, 1) + encode_vector(1),  # the record of each ID
        encode_vector(0),  # bases
    ]
    hash_fields = encode_integers(1, 1, 1, 1, 1, 1)[::-1] + b"A" + encode_integers(0, 0, 0)
    return [
        b"\x01\x07\x0a\x05\x0a\x01A\x18\x01",
        hash_graph.MAGIC + hash_fields,
        packed_graph.MAGIC + b"".join(packed_fields),
    ]


def compile_alignment_kernels() -> None:
    """Compile the kernels of the common integer types, for short and long reads."""
    rng = random.Random(0)
    head, body, tail, filler = ("".join(rng.choices("ACGT", k=n)) for n in (600, 600, 600, 40_000))
    # The read's own route starts worse than the other, so the seeded method needs every step.
    graph = Graph.from_nodes(
        {"head": head, "worse": body[:-60] + filler[:60], "better": body, "tail": tail},
        [("head+", "worse+"), ("worse+", "tail+"), ("better+", "tail+"), ("tail+", "tail-")],
        {"path": ["head+", "worse+", "tail+"]},
    )
    methods: tuple[Literal["exact", "seeded"], ...] = ("exact", "seeded")
    strands: tuple[Literal["both", "forward"], ...] = ("both", "forward")
    long_read = head + body + tail
    for reads in ([head[:40]] * 64, [long_read], [long_read + filler], [filler] * 16):
        for method, strand in itertools.product(methods, strands):
            results = align(
                graph,
                reads,
                method=method,
                strand=strand,
                min_score=0,
                unaligned=True,
                threads=1,
            )
            list(map(format_gaf, results.iter_batches()))
    list(format_sam(align(graph, long_read, reference="path", threads=1).iter_batches(), {}))
    gapped_read = head + filler[:8000] + tail  # its traceback overflows 16 bits
    list(align(graph, gapped_read, method="exact", mode="semiglobal", threads=1))


def warmup() -> None:
    """Run each kernel on a minimal input, which fills the kernel cache."""
    compile_alignment_kernels()
    simulation = simulate(nodes=5000, reads=2)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "graph")
        save_graph(simulation.graph, path)
        stats(path)
        for content in _build_vg_samples():
            path.write_bytes(content)
            load_graph(path, paths=False)
    for gap_open in (6, 100_000):  # 16-bit and 32-bit scores
        reads = [Record("", sequence, quality="I5I5") for sequence in ("ACGT", "ACTT") * 2]
        consensus(reads, gap_open=gap_open, threads=1)
