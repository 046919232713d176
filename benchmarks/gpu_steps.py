"""The steps of the `gpu` benchmark. `python -m benchmarks.gpu_steps CALL` runs one of them.

CALL is a JSON list of a function's name and its arguments. The function returns fields of a
`BenchmarkResult`, which are printed as JSON.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import (
    format_duration,
    run_strandwise,
    run_strandwise_in_process,
    time_alternately,
)
from strandwise import graph, hmm
from strandwise.parallel import get_usable_core_count, gpu_discovery
from strandwise.simd.device import assigned_device
from tests.support.gpu_commands import GPU_COMMANDS, compare_outputs
from tests.support.input_generator import AMINO_ACIDS, InputGenerator, read_command_output

# The lengths of the 20 queries with which CUDASW++ is benchmarked.
CUDASW_QUERY_LENGTHS = [144, 189, 222, 375, 464, 567, 657, 729, 850, 1000]
CUDASW_QUERY_LENGTHS += [1500, 2005, 2504, 3005, 3564, 4061, 4548, 4743, 5147, 5478]
PROTEIN_COUNT, MEAN_PROTEIN_LENGTH = 570_000, 289.5
TOPOLOGY_READ_BASES = 20_000_000
CPU_SAMPLE_SIZE = 200


class Step(NamedTuple):
    """One row of the benchmark. `arguments` must be JSON-serialisable."""

    workload: str
    function: Callable[..., dict]
    arguments: tuple = ()


class CommandWorkload(NamedTuple):
    """A command on a large input, timed with `device` and with each of `peer_devices`."""

    description: str
    prepare_command: Callable[[InputGenerator], list]
    cell_count: float = 0
    device: str = "cuda"
    peer_devices: tuple[str, ...] = ("cpu",)


def _prepare_cudasw_search(inputs: InputGenerator) -> list:
    arguments = inputs.prepare_pair_search(PROTEIN_COUNT)
    queries = (inputs.generate_sequence(length, AMINO_ACIDS) for length in CUDASW_QUERY_LENGTHS)
    inputs.write_fasta(arguments[2].name, queries)
    return arguments


def _prepare_mixed_reads(inputs: InputGenerator) -> list:
    long_reads = inputs.prepare_graph_align(1000, 5000, 20_000)[3].read_text()
    arguments = inputs.prepare_graph_align(100_000, 150, 20_000)
    with arguments[3].open("a") as reads_file:
        reads_file.write(long_reads)
    return arguments


COMMAND_WORKLOADS = [
    CommandWorkload(
        "`pair search`, 20 queries of 300 residues against 570,000 proteins",
        lambda inputs: inputs.prepare_pair_search(PROTEIN_COUNT, query_count=20),
        20 * 300 * PROTEIN_COUNT * MEAN_PROTEIN_LENGTH,
    ),
    CommandWorkload(
        "`pair search`, 20 queries of CUDASW++'s lengths against 570,000 proteins",
        _prepare_cudasw_search,
        sum(CUDASW_QUERY_LENGTHS) * PROTEIN_COUNT * MEAN_PROTEIN_LENGTH,
        peer_devices=(),
    ),
    CommandWorkload(
        "`graph align`, 200,000 reads of 150 bp on 20 kb, exact",
        lambda inputs: inputs.prepare_graph_align(200_000, base_count=20_000),
        2 * 200_000 * 150 * 20_000,
    ),
    CommandWorkload(
        "`rna fold`, 8,000 sequences of 60 nt", lambda inputs: inputs.prepare_rna_fold(8000, 60)
    ),
    CommandWorkload(
        "`hmm train`, 100,000 sequences of 150 residues",
        lambda inputs: inputs.prepare_hmm_train(100_000, 150),
    ),
    CommandWorkload(
        "`pair scan`, 10 kb against 50 Mb",
        lambda inputs: inputs.prepare_pair_scan(50_000_000, 10_000),
        2 * 10_000 * 50_000_000,
    ),
    CommandWorkload(
        "`pair align`, 300,000 pairs of 200 bp", lambda inputs: inputs.prepare_pair_align(300_000)
    ),
    CommandWorkload(
        "`rna scan`, 10,000 nt at span 60", lambda inputs: inputs.prepare_rna_scan(10_000, 60)
    ),
    CommandWorkload(
        "`graph align --device all`, short and long reads on 20 kb",
        _prepare_mixed_reads,
        device="all",
        peer_devices=("cuda",),
    ),
]


def measure_gpu_busy_time(function: Callable[[], object]) -> tuple[float, object]:
    """Call `function`. Return the time during which any kernel was running, and its result."""
    gpu, intervals = gpu_discovery.get_tested_gpus()[0], []
    launch_and_wait = gpu._launch_and_wait

    def record_launch(*arguments: object) -> None:
        start_time = time.perf_counter()
        launch_and_wait(*arguments)
        intervals.append((start_time, time.perf_counter()))

    gpu._launch_and_wait = record_launch
    try:
        result = function()
    finally:
        del gpu._launch_and_wait
    busy_seconds = covered_until = 0.0
    for start_time, end_time in sorted(intervals):
        busy_seconds += max(0.0, end_time - max(start_time, covered_until))
        covered_until = max(covered_until, end_time)
    return busy_seconds, result


def _run_on_device(arguments: list, device: str) -> str:
    """Return a command's output. Raise RuntimeError if it fell back from the GPU to the CPU."""
    run = run_strandwise(*arguments, "--device", device)
    if "GPU" in run.stderr:
        raise RuntimeError(run.stderr)
    return read_command_output(arguments, run.output)


def _describe_difference(difference: str | None) -> str:
    return f"OUTPUTS DIFFER: {difference}" if difference else "same output"


def _describe_rate(cell_count: float, seconds: float, is_equal_to_cpu: bool) -> dict:
    agreement = "same scores as the CPU" if is_equal_to_cpu else "SCORES DIFFER"
    return {"seconds": seconds, "note": f"{cell_count / seconds / 1e9:,.0f} GCUPS; {agreement}"}


def check_primitives() -> dict:
    (timing,) = time_alternately(gpu_discovery.get_tested_gpus, repeat_count=1, wall_time=True)
    return {"seconds": timing.seconds, "note": f"passed on {timing.result[0].name}"}


def check_command(command_name: str) -> dict:
    start_time = time.perf_counter()
    with tempfile.TemporaryDirectory() as directory:
        arguments = GPU_COMMANDS[command_name](InputGenerator(Path(directory)))
        outputs = [_run_on_device(arguments, device) for device in ("cuda", "cpu")]
    note = _describe_difference(compare_outputs(arguments, *outputs))
    return {"seconds": time.perf_counter() - start_time, "note": note}


def write_inputs(workload_index: int, directory: str) -> dict:
    input_directory = Path(directory, str(workload_index))
    input_directory.mkdir()
    arguments = COMMAND_WORKLOADS[workload_index].prepare_command(InputGenerator(input_directory))
    (input_directory / "arguments.json").write_text(json.dumps(arguments, default=str))
    return {"seconds": None}


def time_command(workload_index: int, directory: str) -> dict:
    """Time the whole command on both sides. A first, in-process run gives the GPU's busy time."""
    workload = COMMAND_WORKLOADS[workload_index]
    arguments = json.loads(Path(directory, str(workload_index), "arguments.json").read_text())
    busy_seconds, _ = measure_gpu_busy_time(
        lambda: run_strandwise_in_process(*arguments, "--device", workload.device)
    )
    note = f"GPU busy for {format_duration(busy_seconds)}"
    if workload.cell_count:
        note += f" at {workload.cell_count / busy_seconds / 1e9:,.0f} GCUPS"
    devices = (workload.device, *workload.peer_devices)
    runs = (lambda device=device: _run_on_device(arguments, device) for device in devices)
    timing, *peer_timings = time_alternately(*runs, repeat_count=1, wall_time=True)
    if not peer_timings:
        return {"seconds": timing.seconds, "note": note}
    difference = compare_outputs(arguments, timing.result, peer_timings[0].result)
    return {
        "seconds": timing.seconds,
        "peer": f"{get_usable_core_count()} CPU threads" if "cpu" in devices else "the GPU alone",
        "peer_seconds": peer_timings[0].seconds,
        "note": f"{note}; {_describe_difference(difference)}",
    }


def time_forward_backward(node_count: int, sequence_count: int = 300_000) -> dict:
    from strandwise.hmm.algorithms.kernel_launch import compute_expectation
    from strandwise.hmm.model.search_profile import build_glocal_profile
    from strandwise.hmm.model.sequence_set import SequenceSet
    from strandwise.seq import read_batches
    from strandwise.seq.records import concatenate_batches

    inputs = InputGenerator()
    domain = inputs.generate_sequence(node_count, AMINO_ACIDS)
    family = [inputs.mutate_sequence(domain, 0.5, AMINO_ACIDS) for _ in range(2000)]
    options = hmm.TrainingOptions(length=node_count, surgery_every=0, cycles=10)
    profile = build_glocal_profile(hmm.train(family, options, restarts=1, align=False).model)
    encoded = SequenceSet.from_records(concatenate_batches(read_batches(family))).encoded
    sequences = encoded.take(np.arange(sequence_count) % len(family)).compact()

    def compute_scores(count: int) -> np.ndarray:
        return compute_expectation(profile, sequences.take(slice(count)), np.ones(count), 1e-4).bits

    expected_scores = compute_scores(CPU_SAMPLE_SIZE)
    assigned_device.set(gpu_discovery.get_tested_gpus()[0])
    seconds, scores = measure_gpu_busy_time(lambda: compute_scores(sequence_count))
    is_equal = np.allclose(scores[:CPU_SAMPLE_SIZE], expected_scores, rtol=0, atol=0.01)
    return _describe_rate(float(sequences.lengths.sum()) * node_count, seconds, is_equal)


def time_graph_layout(layout_name: str, read_count: int = 20_000) -> dict:
    from benchmarks.graph_layouts import ScorePassBenchmark

    simulation = graph.simulate(reads=read_count, strand="forward", bases=10_000, read_length=2000)
    reads = list(simulation.reads)
    expected_scores = ScorePassBenchmark(simulation.graph, reads[:CPU_SAMPLE_SIZE]).compute_scores()
    assigned_device.set(gpu_discovery.get_tested_gpus()[0])
    score_pass = ScorePassBenchmark(simulation.graph, reads)
    seconds, scores = measure_gpu_busy_time(score_pass.get_layout_functions()[layout_name])
    return _describe_rate(
        score_pass.cell_count, seconds, scores[:CPU_SAMPLE_SIZE] == expected_scores
    )


def time_graph_topology(options: dict, read_bases: int = TOPOLOGY_READ_BASES) -> dict:
    read_count = read_bases // options["read_length"]
    simulation = graph.simulate(reads=read_count, strand="forward", **options)
    reads = [read.sequence for read in simulation.reads]

    def compute_scores(sequences: list[str], device: str) -> list[int]:
        alignments = graph.align(
            simulation.graph, sequences, method="exact", strand="forward", device=device
        )
        return [alignment.score for alignment in alignments]

    expected_scores = compute_scores(reads[:CPU_SAMPLE_SIZE], "cpu")
    seconds, scores = measure_gpu_busy_time(lambda: compute_scores(reads, "cuda"))
    cell_count = simulation.graph.base_count * sum(map(len, reads))
    return _describe_rate(cell_count, seconds, scores[: len(expected_scores)] == expected_scores)


def list_check_steps() -> list[Step]:
    """Return the correctness checks. The first is the self-test of the SIMD primitives."""
    return [
        Step("Check: SIMD primitives", check_primitives),
        *(Step(f"Check: {name}", check_command, (name,)) for name in GPU_COMMANDS),
    ]


def list_preparation_steps(directory: str) -> list[Step]:
    return [
        Step(f"Input of {workload.description}", write_inputs, (index, directory))
        for index, workload in enumerate(COMMAND_WORKLOADS)
    ]


def iter_timing_steps(directory: str) -> Iterator[Step]:
    """Yield the timed steps, most important first. They read the prepared `directory`."""
    for index, workload in enumerate(COMMAND_WORKLOADS):
        yield Step(workload.description, time_command, (index, directory))
    for node_count in (150, 400):
        description = f"Kernel: Forward-Backward with expected counts, {node_count} nodes"
        yield Step(description, time_forward_backward, (node_count,))
    for name in ("a read in each lane", "sequential blocks along a read", "strided along a read"):
        description = f"Kernel: graph score pass, 20,000 reads of 2 kb, {name}"
        yield Step(description, time_graph_layout, (name,))

    from benchmarks.graph_topology import BASE_OPTIONS, VARIED_OPTIONS

    for option, values in VARIED_OPTIONS.items():
        for value in values:
            description = f"Kernel: graph score pass, `{option}={value}`"
            yield Step(description, time_graph_topology, (BASE_OPTIONS | {option: value},))


if __name__ == "__main__":
    function_name, *function_arguments = json.loads(sys.argv[1])
    print(json.dumps(globals()[function_name](*function_arguments)))
