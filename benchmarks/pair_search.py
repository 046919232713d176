"""`pair search` against pyopal and parasail with sorted targets, on one thread."""

import gzip
import tempfile
from collections.abc import Iterator
from pathlib import Path

import parasail
import pyopal

from benchmarks.harness import BenchmarkResult, run_strandwise, time_alternately
from benchmarks.pair_support import PAIR_DATA, format_rates, parse_scores, select_parasail_scorer
from strandwise.seq import read_records

COPY_COUNT = 3


def run_benchmarks() -> Iterator[BenchmarkResult]:
    query_file = PAIR_DATA / "queries20.fa.gz"
    queries = [record.sequence for record in read_records(query_file)]
    with tempfile.TemporaryDirectory() as directory:
        database = Path(directory, "database.fa")
        text = gzip.decompress((PAIR_DATA / "swissprot_sample.fa.gz").read_bytes())
        database.write_bytes(text * COPY_COUNT)
        targets = sorted((record.sequence for record in read_records(database)), key=len)
        opal, aligner = pyopal.Database(targets), pyopal.Aligner("BLOSUM62", 12, 1)
        scheme = targets[::200], parasail.blosum62, (12, 1)
        scorers = [select_parasail_scorer(query, *scheme)[1] for query in queries]
        run_strandwise("pair", "search", PAIR_DATA / "calmodulin_human.fa.gz", database)
        ours, *peers = time_alternately(
            lambda: run_strandwise(
                "pair", "search", query_file, database, "--threads", 1, "--quiet"
            ),
            lambda: [max(hit.score for hit in aligner.align(query, opal)) for query in queries],
            lambda: [max(map(score, targets)) for score in scorers],
            repeat_count=1,
        )
    peer, name = min(zip(peers, ["pyopal", "parasail"], strict=True), key=lambda x: x[0].seconds)
    scores_agree = set(peer.result) <= set(parse_scores(ours.result.output))
    cells = sum(map(len, queries)) * sum(map(len, targets))
    rates = format_rates(cells, ours.seconds, peer.seconds, scores_agree)
    title = f"search: 20 queries, Swiss-Prot sample x {COPY_COUNT}"
    yield BenchmarkResult(title, ours.seconds, name, peer.seconds, ours.result.peak_mb, rates)
