"""Seeded sequences, scoring schemes and reference data for the tests of `strandwise.pair`."""

import gzip
from typing import NamedTuple

from reference.pair_alignment import ReferenceAlignment, expand_cigar

from strandwise.seq import read_records

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
_COMPLEMENTS = str.maketrans("ACGT", "TGCA")


def reverse_complement(sequence):
    return sequence.translate(_COMPLEMENTS)[::-1]


def generate_sequence(rng, length, alphabet="ACGT"):
    return "".join(rng.choices(alphabet, k=length))


def mutate_sequence(rng, sequence, rate=0.1, alphabet="ACGT"):
    """Apply edits at `rate` for each residue. A quarter are gaps, of up to 70 residues."""
    parts, position = [], 0
    while position < len(sequence):
        draw, gap_length = rng.random(), rng.choice([1, 1, 2, 3, 9, 70])
        if draw < rate / 8:
            position += gap_length
        elif draw < rate / 4:
            parts.append(generate_sequence(rng, gap_length, alphabet))
        else:
            parts.append(rng.choice(alphabet) if draw < rate else sequence[position])
            position += 1
    return "".join(parts)


class SchemeCase(NamedTuple):
    """A scheme for the reference implementations, with the `keywords` that select it in the API."""

    alphabet: str
    matrix: dict
    gap_open: int
    gap_extend: int
    keywords: dict
    long_gap: tuple | None = None

    def add_long_gap(self, gap_open2, gap_extend2):
        keywords = self.keywords | {"gap_open2": gap_open2, "gap_extend2": gap_extend2}
        return self._replace(keywords=keywords, long_gap=(gap_open2, gap_extend2))


def build_dna_scheme(match=2, mismatch=3, gap_open=7, gap_extend=2):
    """Return a scheme for the forward strand only."""
    matrix = {a: {b: match if a == b else -mismatch for b in "ACGT"} for a in "ACGT"}
    keywords = {
        "match": match,
        "mismatch": mismatch,
        "gap_open": gap_open,
        "gap_extend": gap_extend,
    }
    return SchemeCase("ACGT", matrix, gap_open, gap_extend, keywords | {"strand": "forward"})


def generate_matrix_scheme(rng, directory, scale=1):
    """Write an asymmetric matrix over a literal alphabet, with a negative expected score."""
    alphabet = "EFIJLOPQZ!$%&*+-/:<=?^_~01234567"[: rng.choice([2, 3, 5, 32])]
    matrix = {
        a: {b: scale * (rng.randint(1, 5) if a == b else -rng.randint(6, 12)) for b in alphabet}
        for a in alphabet
    }
    path = directory / f"matrix{rng.random()}"
    rows = [" ".join([a, *map(str, matrix[a].values())]) for a in alphabet]
    path.write_text("\n".join([" ".join(alphabet), *rows]))
    gap_extend = scale * rng.randint(1, 3)
    gap_open = gap_extend + scale * rng.choice([0, 1, 4, 11])
    keywords = {"matrix": path, "gap_open": gap_open, "gap_extend": gap_extend}
    return SchemeCase(alphabet, matrix, gap_open, gap_extend, keywords)


def to_reference_alignment(alignment):
    return ReferenceAlignment(
        alignment.score,
        alignment.query_start,
        alignment.query_end,
        alignment.target_start,
        alignment.target_end,
        expand_cigar(alignment.cigar),
    )


def list_match_ranges(matches):
    """Return scan matches in the form of `pair_alignment.list_islands`."""
    return [(x.test_start, x.ref_start, x.ref_end, x.test_end, x.score) for x in matches]


def load_sequence(data, name):
    """Load `file`, `file:start-end` or `file:record`, as the reference results name inputs."""
    file_name, _, selector = name.partition(":")
    records = read_records(data / "pair" / f"{file_name}.fa.gz")
    if selector[:1].isalpha():
        return next(x for x in records if x.name.endswith(selector)).sequence.rstrip("*")
    bounds = map(int, selector.split("-")) if selector else [None]
    return next(records).sequence[slice(*bounds)]


def load_golden_table(data, name):
    """Return a reference result's comment and header lines, and its rows."""
    path = data / "pair" / "golden" / name
    text = gzip.decompress(path.read_bytes()).decode() if name.endswith(".gz") else path.read_text()
    lines = text.splitlines()
    header_count = sum(line.startswith("#") for line in lines) + 1
    return lines[:header_count], [line.split("\t") for line in lines[header_count:]]


def load_golden_scan(data, name):
    """Return the two sequences, the keywords and the expected rows of a reference scan."""
    comments, rows = load_golden_table(data, f"{name}.tsv")
    ref, test, threshold = (part.split()[-1] for part in comments[1].split(";")[:3])
    keywords = {"ambiguous": -3, "strand": "forward"}
    if "BLOSUM62" in comments[0]:
        keywords = {"matrix": data / "pair" / "matrices" / "BLOSUM62"}
    keywords |= {"threshold": int(threshold), "merged_gaps": "merged gaps" in comments[0]}
    expected_rows = [tuple(map(int, row)) for row in rows]
    return load_sequence(data, ref), load_sequence(data, test), keywords, expected_rows
