"""Simulated sequence families with a known alignment.

A simulated sequence is a list of (residue, ancestral column), with None for an inserted residue.
"""

import itertools

import numpy as np

from strandwise.hmm.model.background import get_canonical_residues, get_standard_background
from strandwise.seq import PROTEIN


def generate_residues(rng, length, alphabet=PROTEIN):
    residues = list(get_canonical_residues(alphabet))
    return "".join(rng.choice(residues, length, p=get_standard_background(alphabet)))


def evolve_sequence(rng, ancestor, substitution_rate=0.3, indel_rate=0.02, alphabet=PROTEIN):
    descendant, substitutes = [], generate_residues(rng, len(ancestor), alphabet)
    for (residue, column), substitute in zip(ancestor, substitutes, strict=True):
        if rng.random() > indel_rate:
            descendant.append((substitute if rng.random() < substitution_rate else residue, column))
        if rng.random() < indel_rate / 2:
            descendant += label_inserted(generate_residues(rng, rng.integers(1, 4), alphabet))
    return descendant


def generate_ancestor(rng, length, alphabet=PROTEIN, first_column=0):
    return list(zip(generate_residues(rng, length, alphabet), itertools.count(first_column)))


def label_inserted(residues):
    return [(residue, None) for residue in residues]


def join_residues(sequence):
    return "".join(residue for residue, _ in sequence)


def simulate_family(seed, count=60, length=50, alphabet=PROTEIN, substitution_rate=0.3):
    rng = np.random.default_rng(seed)
    ancestor = generate_ancestor(rng, length, alphabet)
    return [
        evolve_sequence(rng, ancestor, substitution_rate, alphabet=alphabet) for _ in range(count)
    ]


def compute_sum_of_pairs(sequences, rows):
    """Return the fraction of homologous residue pairs that share a column, in upper case."""
    columns_by_ancestor = {}
    for sequence, row in zip(sequences, rows, strict=True):
        cells = [(column, symbol) for column, symbol in enumerate(row) if symbol not in "-."]
        for (_, ancestral_column), (column, symbol) in zip(sequence, cells, strict=True):
            if ancestral_column is not None:
                columns = columns_by_ancestor.setdefault(ancestral_column, [])
                columns.append(column if symbol.isupper() else None)
    pairs = (itertools.combinations(columns, 2) for columns in columns_by_ancestor.values())
    return np.mean([a is not None and a == b for a, b in itertools.chain.from_iterable(pairs)])
