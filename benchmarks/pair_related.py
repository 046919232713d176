"""`pair.scan` of related sequences, in process, against parasail's one score and LALIGN."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BenchmarkResult, run_program, time_alternately
from benchmarks.pair_support import (
    PAIR_DATA,
    format_agreement,
    format_rates,
    load_sequence,
    select_parasail_scorer,
    write_fasta,
)
from strandwise import pair
from strandwise.seq import read_records

LALIGN_DNA_OPTIONS = "-n -3 -r +2/-3 -f -5 -g -2"
LALIGN_PROTEIN_OPTIONS = "-p -s BP62 -f -11 -g -1"


def _load_protein(file: str, name: str) -> str:
    return next(
        record for record in read_records(PAIR_DATA / f"{file}.fa.gz") if record.name.endswith(name)
    ).sequence


def _scan_scores(ref: str, test: str, threshold: int, **options: object) -> list[int]:
    matches = pair.scan(ref, test, threshold=threshold, strand="forward", threads=1, **options)
    return [match.score for match in matches]


def _measure_scan(title: str, ref: str, test: str) -> BenchmarkResult:
    name, score = select_parasail_scorer(ref, [test])
    _scan_scores(ref, test, 50)
    ours, peer = time_alternately(
        lambda: _scan_scores(ref, test, 50), lambda: score(test), repeat_count=7
    )
    scores_agree = max(ours.result) == peer.result
    rates = format_rates(len(ref) * len(test), ours.seconds, peer.seconds, scores_agree)
    return BenchmarkResult(f"scan: {title}", ours.seconds, name, peer.seconds, note=rates)


def _measure_waterman_eggert(
    title: str, ref: str, test: str, threshold: int, scheme: str
) -> BenchmarkResult:
    """LALIGN is asked for only as many matches as reach the threshold."""
    count = len(_scan_scores(ref, test, threshold, waterman_eggert=True))
    with tempfile.TemporaryDirectory() as directory:
        files = (
            write_fasta(Path(directory, "a"), ref, line_width=80),
            write_fasta(Path(directory, "b"), test, line_width=80),
        )
        command = f"lalign36 -q {scheme} -k 10 -E 1000 -K {count} -m 10".split()
        ours, peer = time_alternately(
            lambda: _scan_scores(ref, test, threshold, waterman_eggert=True),
            lambda: run_program(*command, *files),
        )
    peer_top_score = max(map(int, re.findall(r"; l?sw_score: *(\d+)", peer.result.output)))
    note = f"{count} matches; top {format_agreement(peer_top_score == max(ours.result))}"
    return BenchmarkResult(
        f"Waterman-Eggert: {title}", ours.seconds, "lalign36", peer.seconds, note=note
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    mitochondria = load_sequence("mt_human"), load_sequence("mt_orang")
    g27, sjm180 = load_sequence("hpylori_g27"), load_sequence("hpylori_sjm180")
    yield _measure_scan("two mitochondria", *mitochondria)
    yield _measure_scan("30 kb of two H. pylori strains", g27[:30_000], sjm180[:30_000])
    if not shutil.which("lalign36"):
        return
    phage = load_sequence("lambda")[33_000:], load_sequence("ecoli_mg1655")[565_000:583_000]
    repeat = g27[1_243_000:1_249_000], sjm180[1_198_000:1_204_000]
    kinase = load_sequence("calmodulin_human"), _load_protein("swissprot_sample", "CDPK3_PLAF7")
    domains = (
        _load_protein("queries20", "SVEP1_RAT"),
        _load_protein("swissprot_sample", "CSMD1_HUMAN"),
    )
    yield _measure_waterman_eggert("two mitochondria", *mitochondria, 50, LALIGN_DNA_OPTIONS)
    yield _measure_waterman_eggert("lambda and E. coli", *phage, 60, LALIGN_DNA_OPTIONS)
    yield _measure_waterman_eggert("an H. pylori repeat", *repeat, 60, LALIGN_DNA_OPTIONS)
    yield _measure_waterman_eggert("calmodulin and CDPK3", *kinase, 40, LALIGN_PROTEIN_OPTIONS)
    yield _measure_waterman_eggert("SVEP1 and CSMD1", *domains, 150, LALIGN_PROTEIN_OPTIONS)
