"""Every public function, in process: the latency of one tiny call, then two larger inputs."""

import collections
import functools
import inspect
import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import REPOSITORY_ROOT, BenchmarkResult, format_duration, time_alternately
from strandwise import graph, hmm, pair, rna
from strandwise.seq import read_records
from tests.support.input_generator import InputGenerator

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"


def _read_example_sequences(relative_path: str) -> list[str]:
    return [record.sequence for record in read_records(EXAMPLES_DIRECTORY / relative_path)]


def _measure_latencies(directory: Path) -> Iterator[BenchmarkResult]:
    """Time one call of each function on the files of examples/."""
    pseudoknot = _read_example_sequences("rna/pseudoknots.fa")[0]
    element = _read_example_sequences("pair/element.fa")[0]
    family = _read_example_sequences("hmm/family.fa")
    amplicon = _read_example_sequences("graph/amplicon.fa")
    read = _read_example_sequences("graph/reads.fa")[0]
    graph_path = EXAMPLES_DIRECTORY / "graph" / "locus.gfa"
    model_path, structure_path = directory / "model.hmm", directory / "structure.ct"
    structure = rna.fold(pseudoknot)
    locus = graph.load_graph(graph_path)
    model = hmm.train(family).model
    calls = {
        "rna.fold": lambda: rna.fold(pseudoknot),
        "rna.scan": lambda: list(rna.scan(pseudoknot)),
        "rna.energy": lambda: rna.energy(structure),
        "rna.loops": lambda: list(rna.loops(structure)),
        "rna.compare": lambda: rna.compare(structure, structure),
        "rna.write": lambda: rna.write(structure, structure_path),
        "rna.read": lambda: list(rna.read(structure_path)),
        "rna.draw": lambda: rna.draw(structure),
        "pair.align": lambda: pair.align(element[:100], element),
        "pair.scan": lambda: list(pair.scan(element[:100], element)),
        "pair.search": lambda: list(pair.search(family[0], family)),
        "graph.load_graph": lambda: graph.load_graph(graph_path),
        "graph.align(method='exact')": lambda: list(graph.align(locus, [read], method="exact")),
        "graph.align(method='seeded')": lambda: list(graph.align(locus, [read], method="seeded")),
        "graph.consensus": lambda: graph.consensus(amplicon),
        "graph.stats": lambda: graph.stats(locus),
        "graph.simulate": graph.simulate,
        "graph.draw": lambda: graph.draw(locus),
        "hmm.train": lambda: hmm.train(family),
        "hmm.align": lambda: hmm.align(model, family[0]),
        "hmm.search": lambda: list(hmm.search(model, family)),
        "hmm.write_models": lambda: hmm.write_models(model, model_path),
        "hmm.read_models": lambda: list(hmm.read_models(model_path)),
        "hmm.draw": lambda: hmm.draw(model),
    }
    for name, call in calls.items():
        call()
        (timing,) = time_alternately(call, repeat_count=9, wall_time=True)
        yield BenchmarkResult(f"`{name}`, one tiny call", timing.seconds)


def _time_call(description: str, function: Callable, /, *arguments, **options) -> BenchmarkResult:
    """Time a call and the consumption of its results, on one thread and, if supported, on two."""

    def run(**thread_options: int) -> None:
        result = function(*arguments, **options, **thread_options)
        if isinstance(result, Iterator):
            collections.deque(result, maxlen=0)

    runs = [run]
    if "threads" in inspect.signature(function).parameters:
        runs = [functools.partial(run, threads=thread_count) for thread_count in (1, 2)]
    serial, *parallel = time_alternately(*runs, repeat_count=1, wall_time=True)
    note = f"two threads: {format_duration(parallel[0].seconds)}" if parallel else ""
    engine = function.__module__.split(".")[1]
    workload = f"`{engine}.{function.__name__}`, {description}"
    return BenchmarkResult(workload, serial.seconds, note=note)


def _get_paths(arguments: list) -> list[Path]:
    return [argument for argument in arguments if isinstance(argument, Path)]


def _measure_rna(inputs: InputGenerator, scale: int) -> Iterator[BenchmarkResult]:
    structures = list(rna.fold(*_get_paths(inputs.prepare_rna_fold(20, 80)))) * 500 * scale
    paths = _get_paths(inputs.prepare_rna_fold(20 * scale, 60))
    yield _time_call(f"{20 * scale} of 60 nt", rna.fold, *paths)
    paths = _get_paths(inputs.prepare_rna_scan(300 * scale))
    yield _time_call(f"{300 * scale:,} nt", rna.scan, *paths, max_knot_span=35, shuffles=3)
    description, path = f"{len(structures):,} structures", inputs.directory / "structures.dbn"
    yield _time_call(description, rna.write, structures, path)
    for function in (rna.read, rna.energy, rna.loops):
        yield _time_call(description, function, path)
    yield _time_call(description, rna.compare, path, path)


def _measure_pair(inputs: InputGenerator, scale: int) -> Iterator[BenchmarkResult]:
    count = 10_000 * scale
    yield _time_call(f"{count:,} pairs", pair.align, *_get_paths(inputs.prepare_pair_align(count)))
    paths = _get_paths(inputs.prepare_pair_scan(10**7 * scale))
    yield _time_call(f"{10 * scale} Mb", pair.scan, *paths)
    paths = _get_paths(inputs.prepare_pair_search(count))
    yield _time_call(f"{count:,} proteins", pair.search, *paths)


def _measure_graph(inputs: InputGenerator, scale: int) -> Iterator[BenchmarkResult]:
    paths = _get_paths(inputs.prepare_graph_align(5000 * scale))
    yield _time_call(f"{5000 * scale:,} reads", graph.align, *paths)
    paths = _get_paths(inputs.prepare_graph_consensus(50 * scale, 1000))
    yield _time_call(f"{50 * scale} sets", graph.consensus, paths)
    node_count = 100_000 * scale
    description, path = f"{node_count:,} nodes", inputs.directory / "simulated.gfa"
    simulated_graph = graph.simulate(nodes=node_count).graph
    yield _time_call(description, graph.simulate, nodes=node_count)
    yield _time_call(description, graph.save_graph, simulated_graph, path)
    yield _time_call(description, graph.load_graph, path)
    yield _time_call(description, graph.stats, simulated_graph)


def _measure_hmm(inputs: InputGenerator, scale: int) -> Iterator[BenchmarkResult]:
    description = f"{2000 * scale:,} sequences"
    family_path = _get_paths(inputs.prepare_hmm_train(2000 * scale, 100))[0]
    yield _time_call(description, hmm.train, family_path)
    model = hmm.train(family_path, align=False).model
    yield _time_call(description, hmm.align, model, family_path)
    _, database_path = _get_paths(inputs.prepare_hmm_search(20_000 * scale))
    yield _time_call(f"{20_000 * scale:,} proteins", hmm.search, model, database_path)
    description, path = f"{100 * scale:,} models", inputs.directory / "library.hmm"
    yield _time_call(description, hmm.write_models, [model] * 100 * scale, path)
    yield _time_call(description, hmm.read_models, path)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    logging.getLogger("strandwise").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as directory:
        yield from _measure_latencies(Path(directory))
        for scale in (1, 10):
            inputs = InputGenerator(Path(directory))
            for measure_engine in (_measure_rna, _measure_pair, _measure_graph, _measure_hmm):
                yield from measure_engine(inputs, scale)
