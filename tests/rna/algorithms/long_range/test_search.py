"""Pseudoknots beyond the default span limit, in `fold` and in `ensemble`."""

import random

import pytest

from strandwise import rna
from strandwise.rna.algorithms.long_range import tasks
from strandwise.rna.model.pair_table import get_pseudoknot_span, list_pseudoknots

HAIRPIN = "GCAUGGAAACAUGC"


def reverse_complement(sequence):
    return sequence[::-1].translate(str.maketrans("ACGU", "UGCA"))


def build_long_pseudoknot(has_multiloop):
    """Return a sequence whose first hairpin loop pairs with its 3' end, and the pairs that do."""
    stem, kissing, outer = "GGACUGCC", "GCCGUGGCUC", "GGUCGAGC"
    head = stem + "AA" + kissing + "AA" + reverse_complement(stem)
    if has_multiloop:
        head = outer + "AA" + head + "AAGGCUCGAAAGAGCCAA" + reverse_complement(outer)
    spacer = "".join(random.Random(0).choices("AAAAC", k=170))
    sequence = head + spacer[:80] + HAIRPIN + spacer[80:] + reverse_complement(kissing) + "AA"
    first = sequence.index(kissing)
    return sequence, {(first + offset, len(sequence) - 3 - offset) for offset in range(1, 9)}


@pytest.fixture(scope="module", params=[False, True], ids=["H-type", "multiloop in a stem"])
def planted(request):
    sequence, pairs = build_long_pseudoknot(request.param)
    return sequence, pairs, rna.fold(sequence)


def test_fold_finds_a_long_pseudoknot_and_says_that_it_is_not_proven(planted):
    sequence, pairs, result = planted
    assert pairs <= set(result.crossing_pairs)
    assert (result.optimal, result.max_knot_span) == (False, None)
    assert rna.energy((sequence, result.structure)).energy == result.energy


def test_explicit_span_limit_stays_exact(planted):
    sequence, _, result = planted
    limited = rna.fold(sequence, max_knot_span=100)
    assert (limited.optimal, limited.max_knot_span) == (True, 100)
    assert all(get_pseudoknot_span(each) <= 100 for each in list_pseudoknots(limited.partners))
    assert result.energy < limited.energy


@pytest.mark.parametrize("extension", ["dbn", "tsv", "json", "ct"])
def test_files_keep_the_optimality_flag(planted, extension, tmp_path):
    rna.write([planted[2]], path := tmp_path / f"fold.{extension}")
    (restored,) = rna.read(path)
    assert (restored.optimal, restored.description) == (False, "")


def test_ensemble_holds_the_long_pseudoknot(planted):
    sequence, pairs, minimum = planted
    result = rna.ensemble(sequence, samples=20)
    assert pairs <= set(result.crossing_pairs)
    assert result.knot_probability > 0.6
    assert result.ensemble_energy <= minimum.energy
    assert sum(pairs <= set(rna.Structure("", sequence, x).pairs) for x in result.samples) >= 8


def test_search_respects_constraints():
    sequence, pairs = build_long_pseudoknot(False)
    result = rna.fold(sequence, constraint="." * (len(sequence) - 12) + "x" * 12)
    assert (result.partners[-12:] < 0).all()
    assert pairs.isdisjoint(result.pairs)
    assert (result.optimal, result.max_knot_span) == (True, 100)


def test_search_is_skipped_above_its_length_limit(monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SEARCH_LENGTH", 200)
    assert rna.ensemble(build_long_pseudoknot(False)[0]).max_knot_span == 100
