"""Whole commands on two single-threaded Dask workers, against two local threads, in wall time."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BenchmarkResult, run_strandwise, time_alternately
from tests.support.input_generator import InputGenerator
from tests.support.local_cluster import LocalCluster

WORKER_COUNT = 2


def _compare_with_threads(workload: str, arguments: list, address: str) -> BenchmarkResult:
    remote, local = time_alternately(
        lambda: run_strandwise(*arguments, "--cluster", address).output,
        lambda: run_strandwise(*arguments, "--threads", WORKER_COUNT).output,
        repeat_count=1,
        wall_time=True,
    )
    note = "same output" if remote.result == local.result else "OUTPUTS DIFFER"
    return BenchmarkResult(workload, remote.seconds, "two local threads", local.seconds, note=note)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory, LocalCluster(Path(directory)) as cluster:
        inputs = InputGenerator(Path(directory))
        for _ in range(WORKER_COUNT):
            cluster.add_worker()
        fold = functools.partial(inputs.prepare_rna_fold, max_length=100)
        search = functools.partial(inputs.prepare_pair_search, query_count=40)
        scan = functools.partial(inputs.prepare_pair_scan, reference_length=10_000)
        align = functools.partial(inputs.prepare_graph_align, base_count=50_000)
        for workload, prepare_command, warmup_size, size in (
            ("`rna fold`, 300 sequences of 100 nt", fold, 4, 300),
            ("`pair search`, 40 queries against 300,000 proteins", search, 9000, 300_000),
            ("`pair scan`, 10 kb against 40 Mb", scan, 10**6, 4 * 10**7),
            ("`graph align`, 30,000 reads on 50 kb", align, 500, 30_000),
        ):
            # Exclude the time that the workers take to load their kernels.
            run_strandwise(*prepare_command(warmup_size), "--cluster", cluster.address)
            yield _compare_with_threads(workload, prepare_command(size), cluster.address)
