"""The ensemble by enumeration: every structure of its class, scored by `rna.energy`."""

import itertools

import numpy as np
from support.rna_folding import enumerate_pair_lists, format_pairs

from strandwise import rna
from strandwise.rna.algorithms.ensemble.stems import MAX_STEM_LOOP
from strandwise.rna.model.pair_table import build_pair_table, list_pseudoknots

THERMAL_ENERGY = 1.98717e-3 * 310.15
MAX_INTERIOR_LOOP = 30


def list_two_loops(pairs):
    """Yield (outer pair, inner pair, unpaired base count) for each two-loop."""
    positions, partners = sorted(itertools.chain(*pairs)), dict(pairs)
    following = dict(itertools.pairwise(positions))
    for i, j in pairs:
        k = following[i]
        if k in partners and following.get(partners[k]) == j:
            yield (i, j), (k, partners[k]), k - i + j - partners[k] - 2


def is_in_class(pairs, length, max_span):
    """Whether each pseudoknot is an H-type or a kissing hairpin with only nested pairs inside."""
    two_loops = {inner: (outer, size) for outer, inner, size in list_two_loops(pairs)}
    if any(size > MAX_INTERIOR_LOOP for _, size in two_loops.values()):
        return False
    pseudoknots = list_pseudoknots(build_pair_table(pairs, length))
    regions = [(knot[0][0], max(j for _, j in knot)) for knot in pseudoknots]
    if any(a[0] < b[0] < a[1] for a, b in itertools.permutations(regions, 2)):
        return False
    for knot, (first, last) in zip(pseudoknots, regions, strict=True):
        stems = [
            pair for pair in knot if pair not in two_loops or two_loops[pair][1] > MAX_STEM_LOOP
        ]
        order = "".join(
            name
            for _, name in sorted(
                (end, "ABCDEFGHIJ"[index]) for index, pair in enumerate(stems) for end in pair
            )
        )
        if order not in ("ABAB", "ABACBC") or last - first + 1 > max_span:
            return False
    return True


def list_structures(sequence, max_span):
    """Return the pair lists of the ensemble's class."""
    return [
        pairs
        for pairs in enumerate_pair_lists(sequence)
        if is_in_class(pairs, len(sequence), max_span)
    ]


def compute_weights(sequence, structures, **options):
    """Return the Boltzmann weight of each pair list. `options` are those of `rna.energy`."""
    records = [(sequence, format_pairs(pairs, len(sequence))) for pairs in structures]
    energies = np.array([result.energy for result in rna.energy(records, **options)], float)
    return np.exp(-energies / THERMAL_ENERGY)


def compute_pair_probabilities(structures, weights, length):
    """Return the (length, length) upper triangular matrix of pair probabilities."""
    sums = np.zeros((length, length))
    for pairs, weight in zip(structures, weights, strict=True):
        for pair in pairs:
            sums[pair] += weight
    return sums / weights.sum()
