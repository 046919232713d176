"""`rna consensus`: accuracy on the validation families, and time against one fold."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import DATA_DIRECTORY, BenchmarkResult, time_alternately
from strandwise import hmm, rna
from strandwise.rna.model.pair_table import build_pair_table, list_pairs, parse_dot_bracket
from strandwise.seq.alignments import read_alignments
from tools.fit_consensus import describe_accuracy

MAX_REALIGNED_ROWS = 50


def _list_base_columns(row: str) -> list[int]:
    return [column for column, symbol in enumerate(row) if symbol.isalpha()]


def _project_onto_row(partners: np.ndarray, row: str) -> np.ndarray:
    """Return the pair table of the row without its gaps."""
    positions = {column: position for position, column in enumerate(_list_base_columns(row))}
    pairs = [pair for pair in list_pairs(partners) if set(pair) <= positions.keys()]
    return build_pair_table([(positions[i], positions[j]) for i, j in pairs], len(positions))


def _predict_partners(rows: list[str]) -> np.ndarray:
    return next(rna.consensus(rows, threads=1)).partners


def _predict_from_unaligned(rows: list[str]) -> np.ndarray:
    """Align with a profile HMM, and return the consensus on the first sequence."""
    sequences = ["".join(filter(str.isalpha, row)) for row in rows]
    training = hmm.train(sequences, alphabet="rna", threads=1)
    aligned = [row.aligned for row in training.alignment]
    return _project_onto_row(_predict_partners(aligned), aligned[0])


def _measure_accuracy() -> Iterator[BenchmarkResult]:
    rng, families, references = np.random.default_rng(0), [], []
    for alignment in read_alignments(DATA_DIRECTORY / "rna" / "rfam_validation.sto.gz"):
        families.append(rng.permutation([record.sequence for record in alignment.rows]).tolist())
        references.append(parse_dot_bracket(alignment.column_annotations["SS_cons"]))
    on_first_rows = [_project_onto_row(x, y[0]) for x, y in zip(references, families, strict=True)]
    designs = [
        (f"{count or 'all'} rows", _predict_partners, count, references)
        for count in (None, 10, 5, 3, 1)
    ]
    designs.append(("unaligned", _predict_from_unaligned, MAX_REALIGNED_ROWS, on_first_rows))
    for title, predict, row_count, expected in designs:
        (timing,) = time_alternately(
            lambda predict=predict, count=row_count: [predict(x[:count]) for x in families],
            repeat_count=1,
        )
        note = describe_accuracy(timing.result, expected)
        yield BenchmarkResult(f"98 validation families, {title}", timing.seconds, note=note)


def _measure_speed(width: int) -> BenchmarkResult:
    rng = np.random.default_rng(width)
    ancestor = rng.choice([*"ACGU"], width)
    is_mutated = rng.random((1000, width)) < 0.15
    symbols = np.where(is_mutated, rng.choice([*"ACGU-"], is_mutated.shape), ancestor)
    rows = list(map("".join, symbols))
    ours, single = time_alternately(
        lambda: _predict_partners(rows), lambda: rna.fold("".join(ancestor), threads=1)
    )
    workload = f"1,000 rows of {width} columns, in process"
    return BenchmarkResult(workload, ours.seconds, "`rna fold` of one row", single.seconds)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    yield from map(_measure_speed, (60, 100, 200, 400))
    if DATA_DIRECTORY.is_dir():
        yield from _measure_accuracy()
