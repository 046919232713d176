import random
from collections import Counter
from itertools import pairwise

import numpy as np

from strandwise.rna.algorithms.dinucleotide_shuffle import shuffle_dinucleotides


def test_shuffles_preserve_dinucleotides_and_are_uniform():
    codes, rng = np.array([0, 1, 0, 2, 1, 0, 0, 2, 3]), random.Random(0)
    counts = Counter(tuple(shuffle_dinucleotides(codes, rng).tolist()) for _ in range(1800))
    assert all(Counter(pairwise(x)) == Counter(pairwise(codes.tolist())) for x in counts)
    assert len(counts) == 6 and max(counts.values()) < 1.3 * min(counts.values())
