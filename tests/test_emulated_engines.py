"""Each engine's kernels, lowered by the CUDA back end and run on an emulated warp."""

import functools

import numpy as np
import pytest
from support.input_generator import AMINO_ACIDS, InputGenerator
from support.rna_folding import build_cheap_pseudoknot_model
from support.warp_emulator import EmulatedGpu

from strandwise import graph, hmm, pair, rna
from strandwise.parallel import gpu_discovery


def fold_pseudoknot(inputs, device):
    structures = list(
        rna.fold(
            ["GGCGAAGCCGCCAAGGC"], model=build_cheap_pseudoknot_model("default"), device=device
        )
    )
    assert "[" in structures[0].structure
    return structures


def search_proteins(inputs, device):
    query = inputs.generate_sequence(20, AMINO_ACIDS)
    targets = [inputs.mutate_sequence(query, 0.4, AMINO_ACIDS) for _ in range(70)]
    return list(pair.search(query, targets, top=3, device=device))


def scan_sequence(inputs, device):
    sequence = inputs.generate_sequence(500)
    return list(pair.scan(sequence[300:340], sequence, threshold=30, device=device))


def align_pair(inputs, device):
    target = inputs.generate_sequence(80)
    query = target[20:50] + "TT" + target[50:60]
    return list(pair.align([query], [target], device=device))


def align_to_graph(inputs, device, read_count, read_length):
    simulation = graph.simulate(
        nodes=16, node_length=4, cycles=1, reads=read_count, read_length=read_length
    )
    reads = [read.sequence for read in simulation.reads]
    return list(graph.align(simulation.graph, reads, method="exact", device=device))


def train_hmm(inputs, device):
    domain = inputs.generate_sequence(12, AMINO_ACIDS)
    family = [inputs.mutate_sequence(domain, 0.2, AMINO_ACIDS) for _ in range(8)]
    options = hmm.TrainingOptions(cycles=1)
    return hmm.train(family, options, restarts=1, align=False, device=device).scores


WORKLOADS = {
    "rna fold": fold_pseudoknot,
    "pair search": search_proteins,
    "pair scan": scan_sequence,
    "pair align": align_pair,
    "graph, inter-sequence": functools.partial(align_to_graph, read_count=40, read_length=20),
    "graph, intra-sequence": functools.partial(align_to_graph, read_count=1, read_length=60),
    "hmm train": train_hmm,
}


@pytest.mark.parametrize("workload_name", WORKLOADS)
def test_results_equal_cpu_results(workload_name, monkeypatch, caplog):
    gpu = EmulatedGpu()
    monkeypatch.setattr(gpu_discovery, "get_tested_gpus", lambda: [gpu])
    run_workload = WORKLOADS[workload_name]
    expected = run_workload(InputGenerator(), "cpu")
    actual = run_workload(InputGenerator(), "cuda")
    assert gpu.launch_count > 0
    assert gpu.name not in caplog.text  # a fallback to the CPU logs the device's name
    assert len(actual) > 0
    if isinstance(expected, np.ndarray):
        expected = pytest.approx(expected, abs=0.01)
    assert actual == expected


@pytest.mark.parametrize(("match", "query_length"), [(5, 3), (127, 14), (128, 14)])
def test_search_with_scores_around_int8_limit_equals_cpu(match, query_length, monkeypatch, caplog):
    """The GPU kernel packs scores into bytes if they fit, and fills four rows at a time."""
    gpu, inputs = EmulatedGpu(), InputGenerator()
    monkeypatch.setattr(gpu_discovery, "get_tested_gpus", lambda: [gpu])
    query = inputs.generate_sequence(query_length)
    targets = [inputs.mutate_sequence(2 * query, 0.2) for _ in range(70)]
    options = {"match": match, "mismatch": match, "gap_open": match, "gap_extend": match // 2}
    expected, actual = (
        [(hit.target, hit.score) for hit in pair.search(query, targets, device=device, **options)]
        for device in ("cpu", "cuda")
    )
    assert gpu.launch_count > 0
    assert gpu.name not in caplog.text
    assert actual == expected != []
