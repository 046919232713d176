"""Inputs, parasail variants and result parsing for the `pair` benchmarks."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import parasail

from benchmarks.harness import DATA_DIRECTORY
from strandwise.seq import read_records

PAIR_DATA = DATA_DIRECTORY / "pair"
DNA_MATRIX = parasail.matrix_create("ACGT", 2, -3)
FORWARD_STRAND_OPTIONS = ("--strand", "forward", "--quiet")
PROFILE_BITS = (8, 16, 32)


def load_sequence(file_stem: str) -> str:
    return next(read_records(PAIR_DATA / f"{file_stem}.fa.gz")).sequence.upper()


def generate_sequence(length: int, seed: int, alphabet: str = "ACGT") -> str:
    codes = np.frombuffer(alphabet.encode(), np.uint8)
    return np.random.default_rng(seed).choice(codes, length).tobytes().decode()


def write_fasta(path: Path, *sequences: str, line_width: int = 1 << 62) -> Path:
    with path.open("w") as file:
        for index, sequence in enumerate(sequences):
            file.write(f">s{index}\n")
            starts = range(0, len(sequence), line_width)
            file.writelines(f"{sequence[start : start + line_width]}\n" for start in starts)
    return path


def select_parasail_scorer(
    query: str, sample_targets: list[str], matrix: Any = DNA_MATRIX, gaps: tuple[int, int] = (7, 2)
) -> tuple[str, Callable[[str], int]]:
    """Return the name and the scoring function of the variant that is fastest on the samples.

    The function repeats a target with wider elements if its score saturates.
    """
    profiles = {
        bits: getattr(parasail, f"profile_create_{bits}")(query, matrix) for bits in PROFILE_BITS
    }

    def create_scorer(layout: str, min_bits: int) -> Callable[[str], int]:
        attempts = [
            (getattr(parasail, f"sw_{layout}_profile_{bits}"), profile)
            for bits, profile in profiles.items()
            if bits >= min_bits
        ]

        def score_target(target: str) -> int:
            for function, profile in attempts:
                if not (result := function(profile, target, *gaps)).saturated:
                    break
            return result.score

        return score_target

    def measure_seconds(variant: tuple[str, int]) -> float:
        score_target, start = create_scorer(*variant), time.process_time()
        for target in sample_targets:
            score_target(target)
        return time.process_time() - start

    variants = [(layout, bits) for layout in ("striped", "scan") for bits in PROFILE_BITS]
    layout, bits = min(variants, key=measure_seconds)
    return f"parasail sw_{layout}_profile_{bits}", create_scorer(layout, bits)


def parse_scores(table: str) -> list[int]:
    header, *rows = (line.split("\t") for line in table.splitlines())
    return [int(row[header.index("score")]) for row in rows]


def format_agreement(scores_agree: bool) -> str:
    return f"scores {'agree' if scores_agree else 'DIFFER'}"


def format_rates(cell_count: float, seconds: float, peer_seconds: float, scores_agree: bool) -> str:
    rates = f"{cell_count / seconds / 1e9:.1f} against {cell_count / peer_seconds / 1e9:.1f} GCUPS"
    return f"{rates}; {format_agreement(scores_agree)}"
