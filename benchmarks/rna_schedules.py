"""Fill time by length for one thread and the three thread policies, and a profile by matrix."""

import functools
import threading
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import RESULTS_DIRECTORY, BenchmarkResult, time_alternately
from strandwise.parallel import get_usable_core_count
from strandwise.rna.algorithms.compiler.program import PseudoknotMode
from strandwise.rna.algorithms.dp_tables import DpTables
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import encode_bases
from strandwise.rna.model.registry import load_model
from tests.support.input_generator import InputGenerator

LENGTHS = (20, 30, 40, 60, 80, 100, 125, 150)
POLICIES = ("code", "data", "hybrid")


def _create_tables(sequence: str) -> DpTables:
    fold_input = FoldInput(np.array(encode_bases(sequence)), 0, len(sequence))
    return DpTables(load_model("pknots"), fold_input, PseudoknotMode.FILLED)


def _compute_score(sequence: str, schedule: ThreadSchedule) -> int | None:
    tables = _create_tables(sequence)
    with tables.fill(schedule):
        return tables.get_score("w", 0, len(sequence) - 1)


def _get_matrix_family(name: str) -> str:
    """Return the Rivas-Eddy matrix that the matrix `name` is a part of or a bound on."""
    prefix = (
        name.rpartition(" on ")[2].split()[0].rstrip(",") if name.startswith("bound") else name[0]
    )
    if name.startswith(("knot", "Y stacked")):
        return "pseudoknot closure"
    return prefix if prefix in "VZYW" else "W" if name.startswith("stacked") else "one segment"


def _profile_matrix_families(sequence: str) -> str:
    """Sample the running stage from a second thread, and format each family's share of the time."""
    tables, sample_counts = _create_tables(sequence), Counter()

    def run_fill() -> None:
        with tables.fill(ThreadSchedule()):
            pass

    (fill_thread := threading.Thread(target=run_fill)).start()
    while fill_thread.is_alive():
        time.sleep(0.0002)
        for thread_state in tables.thread_states:
            sample_counts[
                _get_matrix_family(
                    tables.program.stage_targets[thread_state[bytecode.CURRENT_STAGE]]
                )
            ] += 1
    return ", ".join(
        f"{name} {count / sample_counts.total():.0%}" for name, count in sample_counts.most_common()
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    inputs, core_count = InputGenerator(), get_usable_core_count()
    schedules = {"one thread": ThreadSchedule()} | {
        name: ThreadSchedule(core_count, name) for name in POLICIES
    }
    seconds_by_schedule = {name: [] for name in schedules}
    _compute_score("ACGU" * 5, ThreadSchedule())
    for length in LENGTHS:
        sequence = inputs.generate_sequence(length, "ACGU")
        timings = time_alternately(
            *(
                functools.partial(_compute_score, sequence, schedule)
                for schedule in schedules.values()
            ),
            wall_time=True,
        )
        for name, timing in zip(schedules, timings, strict=True):
            seconds_by_schedule[name].append(timing.seconds)
        note = ", ".join(f"{name} {seconds_by_schedule[name][-1]:.3g} s" for name in POLICIES[:2])
        note += "" if len({timing.result for timing in timings}) == 1 else "; SCORES DIFFER"
        yield BenchmarkResult(
            f"Hybrid, {core_count} threads, {length} nt",
            timings[-1].seconds,
            "one thread",
            timings[0].seconds,
            note=note,
        )
    yield BenchmarkResult(
        f"Share of time at {length} nt, one thread",
        timings[0].seconds,
        note=_profile_matrix_families(sequence),
    )
    for name in POLICIES:
        slower_lengths = [
            length
            for length, parallel_seconds, serial_seconds in zip(
                LENGTHS, seconds_by_schedule[name], seconds_by_schedule["one thread"], strict=True
            )
            if parallel_seconds >= serial_seconds
        ]
        faster_lengths = [length for length in LENGTHS if length > max(slower_lengths, default=0)]
        note = f"faster from {faster_lengths[0]} nt" if faster_lengths else "never faster"
        yield BenchmarkResult(
            f"Schedule {name}, {length} nt",
            seconds_by_schedule[name][-1],
            "one thread",
            timings[0].seconds,
            note=note,
        )

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    time_axes, speedup_axes = figure.subplots(1, 2)
    for name, seconds in seconds_by_schedule.items():
        time_axes.semilogy(LENGTHS, seconds, "o-", label=name)
        speedup_axes.plot(LENGTHS, np.divide(seconds_by_schedule["one thread"], seconds), "o-")
    time_axes.set(xlabel="length, nt", ylabel="seconds")
    speedup_axes.set(xlabel="length, nt", ylabel=f"speed-up on {core_count} threads")
    time_axes.legend(frameon=False)
    figure.savefig(RESULTS_DIRECTORY / "rna_schedules.png", dpi=100)
