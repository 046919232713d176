from itertools import pairwise

import pytest
from support.rna_folding import generate_sequence

from strandwise import rna
from strandwise.seq.alphabet import reverse_complement

PSEUDOKNOT = "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"
GENOME = generate_sequence(1, 90, "AAC") + PSEUDOKNOT + generate_sequence(2, 70, "AAC")


@pytest.mark.parametrize("model", ["default", "pknots"])
def test_planted_pseudoknot_is_first_and_agrees_with_fold(model):
    hit = next(rna.scan(GENOME, model=model, max_knot_span=40, top=1))
    assert 88 <= hit.start <= 92 and 120 <= hit.end <= 126 and hit.z < -1
    assert hit.sequence == GENOME[hit.start : hit.end]
    expected = rna.fold(hit.sequence, model=model)
    assert (hit.structure, hit.energy, hit.gain) == (
        expected.structure,
        expected.energy,
        expected.gain,
    )
    if model == "default":
        assert hit.probability == pytest.approx(rna.ensemble(hit.sequence).knot_probability)


@pytest.mark.parametrize("offset", [240, 255, 285])
def test_pseudoknot_is_found_across_window_boundaries(offset):
    hit = next(rna.scan("C" * offset + PSEUDOKNOT + "A" * 99, max_knot_span=40, shuffles=0))
    assert hit.start == offset


def test_regions_strands_and_threads_keep_the_coordinates():
    options = {"max_knot_span": 40, "top": 1, "shuffles": 3}
    (hit,) = rna.scan(GENOME, threads=1, **options)
    assert list(rna.scan(GENOME, region=(50, 150), threads=3, **options)) == [hit]
    (reverse,) = rna.scan(reverse_complement(GENOME), strand="both", **options)
    assert (reverse.strand, len(GENOME) - reverse.end) == ("-", hit.start)
    assert (reverse.sequence, reverse.z) == (hit.sequence, hit.z)


def test_rows_are_ranked_by_their_printed_score_and_only_alternatives_overlap():
    genome, options = generate_sequence(3, 900, "GGCCAU"), {"max_knot_span": 45, "shuffles": 0}
    hits = list(rna.scan(genome, **options))
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    for hit in hits:
        bonus = 1.8 * (hit.slippery_site is not None)
        expected = hit.gain - 0.5 * hit.energy - 0.12 * len(hit.sequence) + bonus
        assert hit.score == pytest.approx(expected, abs=1e-3) and len(hit.sequence) <= 45
    best_hits = list(rna.scan(genome, alternatives=0, **options))
    assert best_hits == [hit for hit in hits if not hit.alternative] != hits
    assert all(a.end <= b.start for a, b in pairwise(sorted(best_hits, key=lambda x: x.start)))
    assert list(rna.scan(genome, top=2, **options)) == hits[:2]


@pytest.mark.parametrize(
    ("upstream", "expected"),
    [
        ("gggaaac" + "CACACA", ("gggaaac", 6)),
        ("GGGAAAG" + "CACACA", (None, None)),
        ("GGGAAAC" + "CA" * 8, (None, None)),
    ],
)
def test_slippery_site_at_frameshifting_distance_is_marked(upstream, expected):
    hit = next(rna.scan(upstream + PSEUDOKNOT, max_knot_span=34, shuffles=0))
    assert (hit.slippery_site, hit.spacer) == expected


@pytest.mark.parametrize("sequence", ["", "ACGU", "ACGUACGUA", "A" * 200, "N" * 200])
def test_sequence_without_pseudoknots_has_no_hits(sequence):
    assert list(rna.scan(sequence)) == []
