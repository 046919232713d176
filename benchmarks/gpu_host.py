"""The host's share of each `--device cuda` command. It needs no GPU.

The command runs on a device that has an H100's warp count but executes kernels on the CPU. The time
reported is the CPU time of the whole process minus the CPU time inside launches: the host's cost if
launches returned at once. It excludes driver initialisation, the self-test and transfers.
The inputs have many records and few cells, because the host's cost depends on the former.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import BenchmarkResult, run_module, run_strandwise_in_process
from strandwise.parallel import gpu_discovery
from strandwise.simd import Device, Lanes
from strandwise.simd.compiler.numba_types import WARP_BYTES
from strandwise.simd.cuda.warp_intrinsics import GPU_TILE

H100_MAX_WARPS = 132 * 64
MAX_SCRATCH_BYTES = 1 << 28

# Each command's description, its number of records, and a function that writes that many.
WORKLOADS = [
    (
        "`pair search`, 20 queries of 40 residues against 570,000 proteins",
        570_000,
        lambda inputs, count: inputs.prepare_pair_search(count, query_count=20, query_length=40),
    ),
    (
        "`pair scan`, 300 bp against 100 Mb",
        10**8,
        lambda inputs, count: inputs.prepare_pair_scan(count),
    ),
    (
        "`pair align`, 100,000 pairs of 200 bp",
        100_000,
        lambda inputs, count: inputs.prepare_pair_align(count),
    ),
    (
        "`graph align`, 50,000 reads of 150 bp on 2 kb",
        50_000,
        lambda inputs, count: inputs.prepare_graph_align(count),
    ),
    (
        "`hmm train`, 50,000 sequences of 100 residues",
        50_000,
        lambda inputs, count: inputs.prepare_hmm_train(count, 100),
    ),
    (
        "`rna fold`, 2,000 sequences of 40 nt",
        2000,
        lambda inputs, count: inputs.prepare_rna_fold(count),
    ),
    (
        "`rna scan`, 5,000 nt at span 35",
        5000,
        lambda inputs, count: inputs.prepare_rna_scan(count),
    ),
]


class LaunchTimingDevice(Device):
    """A CPU device with a GPU's shape, which records the CPU time of each launch."""

    name = "simulated GPU"
    integer_types = (np.int16, np.int32)

    def __init__(self) -> None:
        self.launch_durations: list[float] = []

    def get_lanes(self, dtype):
        return Lanes(dtype, WARP_BYTES, tile=GPU_TILE)

    def choose_worker_count(self, job_count, scratch_bytes):
        return max(1, min(job_count, H100_MAX_WARPS, MAX_SCRATCH_BYTES // max(scratch_bytes, 1)))

    def launch(self, *arguments, outputs=()):
        start_time = time.thread_time()
        super().launch(*arguments, outputs=outputs)
        self.launch_durations.append(time.thread_time() - start_time)


def print_host_seconds(arguments: list[str]) -> None:
    """Run a command, then print this process's CPU time outside launches, and the launch count."""
    device = LaunchTimingDevice()
    gpu_discovery.get_tested_gpus = lambda: [device]
    run_strandwise_in_process(*arguments, "--device", "cuda")
    print(time.process_time() - sum(device.launch_durations), len(device.launch_durations))


def run_benchmarks() -> Iterator[BenchmarkResult]:
    # Imported here, because it loads the graph engine, which would count as the host's time.
    from tests.support.input_generator import InputGenerator

    with tempfile.TemporaryDirectory() as directory:
        inputs = InputGenerator(Path(directory))
        for workload, record_count, prepare_command in WORKLOADS:
            run_module(__name__, *prepare_command(inputs, record_count // 20))  # compiles
            run = run_module(__name__, *prepare_command(inputs, record_count))
            host_seconds, launch_count = run.output.split()
            note = f"{launch_count} launches"
            yield BenchmarkResult(workload, float(host_seconds), note=note)


if __name__ == "__main__":
    print_host_seconds(sys.argv[1:])
