"""Time and accuracy of training on and aligning the Balifam families, against FAMSA."""

import copy
import functools
import logging
import runpy
from collections.abc import Iterator

import numpy as np
import pyfamsa

from benchmarks.harness import (
    DATA_DIRECTORY,
    BenchmarkResult,
    measure_two_thread_speedup,
    time_alternately,
)
from strandwise import hmm
from strandwise.seq import read_records

FAMILY_DIRECTORY = DATA_DIRECTORY / "hmm" / "families"


@functools.cache
def _load_qscore() -> dict:
    return runpy.run_path(str(DATA_DIRECTORY.parent / "tools" / "qscore.py"), run_name="qscore")


def align_with_famsa(sequences: list[str], **options: object) -> list[str]:
    """Return FAMSA's aligned rows in input order."""
    inputs = [
        pyfamsa.Sequence(b"%d" % index, text.encode()) for index, text in enumerate(sequences)
    ]
    rows = {
        int(row.id): row.sequence.decode()
        for row in pyfamsa.Aligner(threads=1, **options).align(inputs)
    }
    return [rows[index] for index in range(len(sequences))]


class BalifamFamily:
    """A family in shuffled order, since the files list the reference sequences last."""

    def __init__(self, name: str) -> None:
        records = list(read_records(FAMILY_DIRECTORY / f"{name}.fa.gz"))
        order = np.random.default_rng(0).permutation(len(records))
        self.name, self.names = name, [records[index].name for index in order]
        self.sequences = [records[index].sequence for index in order]
        self.reference = _load_qscore()["read_alignment"](FAMILY_DIRECTORY / f"{name}.ref.afa.gz")

    def align(self, seed: int = 0, threads: int = 1, format: str = "fasta") -> list[str]:
        training = hmm.train(
            self.sequences, seed=seed, threads=threads, insertions=format == "fasta"
        )
        return b"".join(training.alignment.iter_chunks(format)).decode().split()[1::2]

    def score_alignment(self, rows: list[str]) -> tuple[float, float]:
        """Return Q and TC against the structural reference."""
        return _load_qscore()["score"](dict(zip(self.names, rows, strict=True)), self.reference)


def load_families(size: int) -> list[BalifamFamily]:
    paths = sorted(FAMILY_DIRECTORY.glob(f"*.{size}.fa.gz"))
    return [BalifamFamily(path.name.removesuffix(".fa.gz")) for path in paths]


def add_minority_domain(
    family: BalifamFamily, donor: BalifamFamily, prepend: bool
) -> BalifamFamily:
    """Fuse the reference sequences, and 3% of the others, to members of another family."""
    fused, donor_rows = copy.copy(family), list(donor.reference.values())
    step = -1 if prepend else 1
    pairs = dict(zip(family.reference, donor_rows, strict=False))
    fused.reference = {
        name: "".join((family.reference[name], row)[::step]) for name, row in pairs.items()
    }
    additions = dict(zip(family.names[::33], donor.sequences, strict=False))
    additions |= {
        name: row.upper().replace("-", "").replace(".", "") for name, row in pairs.items()
    }
    fused.sequences = [
        "".join((sequence, additions.get(name, ""))[::step])
        for name, sequence in zip(family.names, family.sequences, strict=True)
    ]
    return fused


def fragment_majority(family: BalifamFamily, prefixes_only: bool) -> BalifamFamily:
    """Cut 70% of the other sequences to a random 30% to 60%, or 90% of them to such a prefix."""
    fragmented, rng = copy.copy(family), np.random.default_rng(0)
    fragmented.sequences = []
    for name, sequence in zip(family.names, family.sequences, strict=True):
        if name not in family.reference and rng.random() < (0.9 if prefixes_only else 0.7):
            length = round(len(sequence) * rng.uniform(0.3, 0.6))
            sequence = sequence[0 if prefixes_only else rng.integers(len(sequence) - length) :][
                :length
            ]
        fragmented.sequences.append(sequence)
    return fragmented


def derive_families(families: list[BalifamFamily]) -> dict[str, list[BalifamFamily]]:
    """Return variants of the eight shortest families, by kind."""
    short = sorted(families, key=lambda family: sum(map(len, family.sequences)))[:8]
    return {
        "a minority with an extra domain": [
            add_minority_domain(family, short[index - 3], index % 2 == 1)
            for index, family in enumerate(short)
        ],
        "a majority of fragments": [
            fragment_majority(family, index % 2 == 1) for index, family in enumerate(short)
        ],
    }


def _format_mean_scores(scores: list[tuple[float, float]]) -> str:
    return "Q {:.3f} TC {:.3f}".format(*np.mean(scores, axis=0))


def compare_with_famsa(
    title: str, families: list[BalifamFamily], peer: str = "FAMSA", **peer_options: object
) -> BenchmarkResult:
    seconds, scores, peer_scores = np.zeros(2), [], []
    for family in families:
        run_peer = functools.partial(align_with_famsa, family.sequences, **peer_options)
        timing, peer_timing = time_alternately(family.align, run_peer, repeat_count=1)
        seconds += timing.seconds, peer_timing.seconds
        scores.append(family.score_alignment(timing.result))
        peer_scores.append(family.score_alignment(peer_timing.result))
    worst_difference = (np.array(scores) - peer_scores)[:, 0].min()
    note = f"{_format_mean_scores(scores)}; peer {_format_mean_scores(peer_scores)}; "
    note += f"worst family's Q {worst_difference:+.3f}"
    return BenchmarkResult(f"`hmm.train`, {title}", seconds[0], peer, seconds[1], note=note)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    logging.getLogger("strandwise").setLevel(logging.ERROR)
    small, large = load_families(1000), load_families(10_000)
    small[1].align()
    yield compare_with_famsa("16 families of 1,000", small)
    for kind, variants in derive_families(small).items():
        yield compare_with_famsa(f"8 families with {kind}", variants)
    yield compare_with_famsa("2 families of 10,000", large)
    yield compare_with_famsa(
        "2 families of 10,000", large, "FAMSA, medoid tree", tree_heuristic="medoid"
    )
    for seed in (1, 2):
        (timing,) = time_alternately(
            lambda seed=seed: [family.align(seed, format="a2m") for family in small], repeat_count=1
        )
        scores = list(map(BalifamFamily.score_alignment, small, timing.result))
        title = f"`hmm.train`, 16 families of 1,000 as A2M, seed {seed}"
        yield BenchmarkResult(title, timing.seconds, note=_format_mean_scores(scores))
    yield measure_two_thread_speedup(
        f"`hmm.train`, {large[-1].name}", lambda threads: large[-1].align(threads=threads)
    )
