"""Every command on tiny, typical, tenfold and degenerate inputs, on one thread and on two.

The wall times expose scaling problems: ten times the input should take at most ten times as long.
"""

import functools
import gzip
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import BenchmarkResult, format_duration, run_strandwise, time_alternately
from tests.support.input_generator import AMINO_ACIDS, InputGenerator

# A description of the input, and the command's arguments. Cases are generated lazily, because a
# case may overwrite the files of the previous one or read its output.
Case = tuple[str, list]
SINGLE_THREADED_COMMANDS = {"compare", "convert", "draw", "simulate", "stats"}


def _vary_size(
    template: str, prepare_command: Callable[[int], list], typical_size: int
) -> Iterator[Case]:
    for size in (2, typical_size, 10 * typical_size):
        yield template.format(f"{size:,}"), prepare_command(size)


def _vary_format(description: str, arguments: list, *format_names: str) -> Iterator[Case]:
    for format_name in format_names:
        yield f"{description}, as {format_name}", [*arguments, "--format", format_name]


def _write_gzip_copy(path: Path) -> Path:
    compressed_path = path.with_suffix(".gz")
    compressed_path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))
    return compressed_path


def _write_random_fasta(inputs: InputGenerator, lengths: list[int], alphabet: str = "ACGT") -> Path:
    sequences = (inputs.generate_sequence(length, alphabet) for length in lengths)
    return inputs.write_fasta(f"random{len(lengths)}.fa", sequences)


def _generate_rna_cases(inputs: InputGenerator) -> Iterator[Case]:
    yield from _vary_size("{} of 60 nt", lambda count: inputs.prepare_rna_fold(count, 60), 50)
    yield "5,000 of 22 nt", inputs.prepare_rna_fold(5000, 22)
    yield "180 nt and 200 of 30", ["rna", "fold", _write_random_fasta(inputs, [180] + [30] * 200)]
    yield "120 nt of GC repeats", ["rna", "fold", inputs.write_fasta("repeat.fa", ["GC" * 60])]
    yield "3,000 nt, no pseudoknots", [*inputs.prepare_rna_fold(1, 3000), "--no-knots"]
    yield from _vary_size(
        "{} x 100 nt at span 35", lambda count: inputs.prepare_rna_scan(100 * count), 5
    )

    small_path, large_path = inputs.directory / "small.dbn", inputs.directory / "large.dbn"
    run_strandwise(*inputs.prepare_rna_fold(100, 80), "-o", small_path)
    large_path.write_text(small_path.read_text() * 2000)
    yield "200,000 structures", ["rna", "energy", large_path]
    yield "200,000 structures, by loop", ["rna", "energy", large_path, "--loops"]
    yield "100 structures, pknots", ["rna", "energy", small_path, "--model", "pknots"]
    yield "200,000 structures", ["rna", "compare", large_path, large_path]
    for suffix in ("tsv", "ct", "json", "sto"):
        output_path = large_path.with_suffix(f".{suffix}")
        yield f"200,000 structures, to {suffix}", ["rna", "convert", large_path, "-o", output_path]
        yield f"200,000 structures, from {suffix}", ["rna", "convert", output_path]
    small_path.write_text("".join(small_path.read_text().splitlines(keepends=True)[:9]))
    yield "3 structures", ["rna", "draw", small_path, "-o", inputs.directory / "rna.svg"]


def _generate_pair_cases(inputs: InputGenerator) -> Iterator[Case]:
    yield from _vary_size(
        "300 bp x {} Mb", lambda megabases: inputs.prepare_pair_scan(megabases * 10**6), 10
    )
    _, _, reference_path, test_path, *scan_options = inputs.prepare_pair_scan(10**7)
    scan = ["pair", "scan", *scan_options]
    yield "300 bp x 10 Mb, gzip", [*scan, reference_path, _write_gzip_copy(test_path)]
    short_reads_path = _write_random_fasta(inputs, [30] * 10**6)
    yield "300 bp x a million of 30 bp", [*scan, reference_path, short_reads_path]
    repeat_paths = [inputs.write_fasta(f"at{count}.fa", ["AT" * count]) for count in (150, 10**5)]
    yield "300 bp x 200 kb of AT repeats", [*scan, *repeat_paths]
    copies_path = inputs.write_fasta("copies.fa", [reference_path.read_text().split()[1] * 10_000])
    yield "10,000 matches with CIGAR", [*scan, reference_path, copies_path, "--cigar"]

    yield "a million of 30 bp to one of 300", ["pair", "align", short_reads_path, reference_path]
    genome = inputs.generate_sequence(30_000)
    reads = (inputs.mutate_sequence(genome[start : start + 150], 0.05) for start in range(10**4))
    paths = inputs.write_fasta("reads.fa", reads), inputs.write_fasta("genome.fa", [genome])
    yield "10,000 of 150 bp to one of 30 kb", ["pair", "align", *paths]
    yield from _vary_size("{} pairs of 200 bp", inputs.prepare_pair_align, 20_000)
    yield from _vary_format("20,000 pairs", inputs.prepare_pair_align(20_000), "paf", "sam", "text")
    yield "one pair of 50 kb", inputs.prepare_pair_align(1, 50_000)

    yield from _vary_size(
        "10 x {} proteins", lambda count: inputs.prepare_pair_search(count, 10), 20_000
    )
    *search, database_path = inputs.prepare_pair_search(20_000)
    unfiltered_search = [*search, database_path, "--top", 0, "--evalue", "inf"]
    yield from _vary_format("all 40,000 hits", unfiltered_search, "tsv", "blast")
    skewed_path = _write_random_fasta(inputs, [10**6] + [50] * 10_000, AMINO_ACIDS)
    yield "a target of a million residues and 10,000 of 50", [*search, skewed_path]


def _generate_graph_cases(inputs: InputGenerator) -> Iterator[Case]:
    yield from _vary_size("{} reads of 150 bp, exact", inputs.prepare_graph_align, 10_000)
    yield "a million reads of 30 bp, exact", inputs.prepare_graph_align(10**6, 30, 300)
    prepare_mapping = functools.partial(inputs.prepare_graph_align, base_count=10**6, method="auto")
    yield from _vary_size("{} reads of 150 bp on 1 Mb", prepare_mapping, 10_000)
    yield "1,000 reads of 10 kb on 1 Mb", prepare_mapping(1000, 10_000)
    arguments = prepare_mapping(1, 500_000)
    yield "one read of 500 kb on 1 Mb", arguments
    graph_path = arguments[2]
    repeats_path = inputs.write_fasta("repeats.fa", ["AT" * 2500] * 200)
    yield "200 reads of AT repeats on 1 Mb", ["graph", "align", graph_path, repeats_path]
    yield "1 Mb", ["graph", "stats", graph_path]
    yield "100,000 nodes", ["graph", "simulate", "--nodes", 10**5, "-o", graph_path]
    read_options = ["--reads", 10**6, "--reads-output", inputs.directory / "simulated.fa"]
    yield "a million reads", ["graph", "simulate", *read_options]
    small_graph_path = inputs.prepare_graph_align(1)[2]
    yield "2 kb", ["graph", "draw", small_graph_path, "-o", inputs.directory / "graph.svg"]
    yield from _vary_size(
        "{} sets of 20 x 1 kb", lambda count: inputs.prepare_graph_consensus(count, 1000), 50
    )


def _generate_hmm_cases(inputs: InputGenerator) -> Iterator[Case]:
    yield from _vary_size(
        "{} of 100 residues", lambda count: inputs.prepare_hmm_train(count, 100), 2000
    )
    align = inputs.prepare_hmm_align()
    yield from _vary_format("20,000 of 100 residues", align, "stockholm", "a2m", "fasta")
    yield from _vary_size("{} proteins", inputs.prepare_hmm_search, 20_000)
    _, _, model_path, family_path = align
    search = ["hmm", "search", model_path]
    yield "20,000 hits", [*search, family_path, "--domtblout", os.devnull]
    for description, lengths in (("a million of 30", [30] * 10**6), ("5 million", [5 * 10**6])):
        yield (
            f"{description} residues",
            [*search, _write_random_fasta(inputs, lengths, AMINO_ACIDS)],
        )
    library_path = inputs.directory / "library.hmm"
    library_path.write_text(model_path.read_text() * 5000)
    protein_path = _write_random_fasta(inputs, [300], AMINO_ACIDS)
    yield "5,000 models against one protein", ["hmm", "search", library_path, protein_path]
    yield "100 nodes", ["hmm", "draw", model_path, "-o", inputs.directory / "logo.svg"]


def _time_command(description: str, arguments: list) -> BenchmarkResult:
    engine, command = arguments[:2]
    thread_options = [("--threads", 1), ("--threads", 2)]
    if command in SINGLE_THREADED_COMMANDS:
        thread_options = [()]
    runs = (functools.partial(run_strandwise, *arguments, *options) for options in thread_options)
    serial, *parallel = time_alternately(*runs, repeat_count=1, wall_time=True)
    note = ""
    if parallel:
        note = f"two threads: {format_duration(parallel[0].seconds)}"
        if parallel[0].result.output != serial.result.output:
            note += "; OUTPUTS DIFFER"
    workload = f"`{engine} {command}`, {description}"
    return BenchmarkResult(workload, serial.seconds, peak_mb=serial.result.peak_mb, note=note)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    run_strandwise("warmup")
    for generate_cases in (
        _generate_rna_cases,
        _generate_pair_cases,
        _generate_graph_cases,
        _generate_hmm_cases,
    ):
        with tempfile.TemporaryDirectory() as directory:
            for description, arguments in generate_cases(InputGenerator(Path(directory))):
                yield _time_command(description, arguments)
