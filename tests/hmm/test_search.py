import dataclasses
import io
from pathlib import Path

import numpy as np
import pyhmmer
import pytest
from Bio import SearchIO
from reference.hmm_simulation import (
    evolve_sequence,
    generate_residues,
    join_residues,
    simulate_family,
)

from strandwise import hmm
from strandwise.errors import InputError
from strandwise.hmm.algorithms import search_query
from strandwise.hmm.algorithms.calibration import calibrate_model
from strandwise.hmm.algorithms.search_filters import compute_local_scores
from strandwise.hmm.api import search as search_api
from strandwise.hmm.formats import hit_tables
from strandwise.hmm.formats.hmmer3 import format_model
from strandwise.hmm.model.search_profile import build_local_profile
from strandwise.hmm.model.sequence_set import SequenceSet
from strandwise.seq import DNA, read_batches, read_records

AMINO = pyhmmer.easel.Alphabet.amino()


def search_with_pyhmmer(model, records, **options):
    text = model.read_bytes() if isinstance(model, Path) else format_model(model).encode()
    query = pyhmmer.plan7.HMMFile(io.BytesIO(text)).read()
    targets = [pyhmmer.easel.TextSequence(name=n, sequence=x).digitize(AMINO) for n, x in records]
    (hits,) = pyhmmer.hmmsearch([query], targets, cpus=1, **options)
    return {hit.name: hit for hit in hits if hit.reported}


@pytest.fixture(scope="module")
def database(model):
    """Decoys, and targets with up to three domains of every strength."""
    rng, consensus = np.random.default_rng(0), [(x, None) for x in model.consensus.upper()]

    def generate_target(domains):
        parts = [
            join_residues(evolve_sequence(rng, consensus, rng.uniform(0.2, 0.7)))
            for _ in range(domains)
        ]
        return "".join(x + generate_residues(rng, rng.integers(5, 200)) for x in ["", *parts])

    return [(f"t{n}", generate_target(n % 4 if n < 200 else 0)) for n in range(600)]


@pytest.mark.parametrize("filters", [True, False])
def test_agrees_with_hmmer(model, database, filters):
    peer_options = {} if filters else {"F1": 1, "F2": 1, "F3": 1, "bias_filter": False}
    peer = search_with_pyhmmer(model, database, **peer_options)
    actual = {hit.target: hit for hit in hmm.search(model, database, filters=filters)}
    significant = [name for name, hit in peer.items() if hit.evalue <= 0.01]
    assert (
        len(significant) > 100 and set(significant) <= set(actual) and len(actual) < len(peer) + 5
    )
    for name in significant:
        assert actual[name].score == pytest.approx(peer[name].score, abs=1)
        assert np.log(actual[name].evalue / peer[name].evalue) == pytest.approx(0, abs=0.8)
    same_domain_count = [
        name for name in significant if len(actual[name].domains) == len(peer[name].domains)
    ]
    assert len(same_domain_count) > 0.93 * len(significant)
    is_equal = [
        abs(a.score - b.score) < 0.5
        and (a.start + 1, a.end) == (b.alignment.target_from, b.alignment.target_to)
        and (a.model_start + 1, a.model_end) == (b.alignment.hmm_from, b.alignment.hmm_to)
        and abs(a.envelope_start + 1 - b.env_from) + abs(a.envelope_end - b.env_to) < 5
        for name in same_domain_count
        for a, b in zip(actual[name].domains, peer[name].domains, strict=True)
    ]
    assert np.mean(is_equal) > 0.85


def test_null2_correction_agrees_with_hmmer():
    rng = np.random.default_rng(1)
    ancestor = [(x, None) for x in rng.choice(list("QQQPPSA"), 80)]
    model = hmm.train([join_residues(evolve_sequence(rng, ancestor, 0.1)) for _ in range(20)]).model
    records = [(f"t{n}", "".join(rng.choice(list("QQQPPSA"), 90))) for n in range(5)]
    peer = search_with_pyhmmer(model, records, F1=1, F2=1, F3=1, bias_filter=False, E=1e9)
    for hit in hmm.search(model, records, filters=False, evalue=1e9):
        assert hit.bias > 30
        assert hit.score + hit.bias == pytest.approx(peer[hit.target].pre_score, abs=8)
        assert hit.bias == pytest.approx(peer[hit.target].bias, rel=0.15)


def test_evalues_match_the_number_of_random_hits(model):
    rng = np.random.default_rng(2)
    decoys = [generate_residues(rng, 200) for _ in range(3000)]
    bits = compute_local_scores(
        build_local_profile(model), SequenceSet.from_records(next(read_batches(decoys))).encoded
    )
    statistics = model.statistics
    # As with HMMER, the fitted tail is conservative.
    assert (
        5
        < (np.exp(-statistics.lambda_ * (bits - statistics.forward_tau)) * len(decoys) <= 40).sum()
        < 80
    )


def test_calibration_agrees_with_hmmer(data):
    for name in ("fn3", "Pkinase"):
        model = hmm.read_model(data / "hmm" / "hmms" / f"{name}.hmm")
        actual, peer = map(
            dataclasses.astuple, (calibrate_model(model).statistics, model.statistics)
        )
        assert actual == pytest.approx(peer, abs=0.5)
        assert actual[-1] == pytest.approx(peer[-1], abs=1e-3)


def test_a_trained_model_finds_globins_through_hmmer(data):
    directory = data / "hmm"
    model = hmm.train(directory / "tutorial" / "globins45.fa").model
    globins = [(x.name, x.sequence) for x in read_records(directory / "tutorial" / "HBB_HUMAN")]
    others = read_records(directory / "db" / "ecoli_k12_UP000000625.fa.gz")
    hits = search_with_pyhmmer(model, globins + [(x.name, x.sequence) for x in others])
    assert hits[globins[0][0]].evalue < 1e-50
    assert {name for name, hit in hits.items() if hit.evalue < 1e-4} <= {
        globins[0][0],
        "sp|P24232|HMP_ECOLI",
    }


def format_search(format_table, models, database, threads=1):
    hits = hmm.search(models, database, threads=threads).iter_batches()
    return b"".join(format_table(hits)).decode()


def test_result_does_not_depend_on_batches_or_threads(model, database, monkeypatch):
    models = [model, dataclasses.replace(model, name="again")]
    expected = format_search(hit_tables.format_domain_table, models, database)
    monkeypatch.setattr(search_api, "_BATCH_BYTES", 9000)
    monkeypatch.setattr(search_query, "_TASK_NODES", 10)
    hits = list(hmm.search(models, database, threads=3))
    assert format_search(hit_tables.format_domain_table, models, database, threads=3) == expected
    assert [hit.model for hit in hits] == sorted((hit.model for hit in hits), reverse=True)


def test_reporting_thresholds(model, database):
    hits = list(hmm.search(model, database))
    assert [x.score for x in hits] == sorted((x.score for x in hits), reverse=True)
    strict = [x.target for x in hmm.search(model, database, evalue=1e-20)]
    assert strict == [x.target for x in hits if x.evalue <= 1e-20]
    larger = next(hmm.search(model, database, database_size=6000))
    assert larger.evalue / hits[0].evalue == pytest.approx(10)
    for hit in hmm.search(model, database, domain_evalue=1e-9):
        assert all(x.reported == (x.conditional_evalue <= 1e-9) for x in hit.domains)
    gathered = list(
        hmm.search(dataclasses.replace(model, cutoffs={"GA": (40, 30)}), database, cutoff="GA")
    )
    assert [x.target for x in gathered] == [x.target for x in hits if x.score >= 40]
    assert all(x.reported == (x.score >= 30) for hit in gathered for x in hit.domains)
    with pytest.raises(InputError, match="family has no GA"):
        hmm.search(model, database, cutoff="GA")


def test_biopython_reads_both_tables(model, database):
    described = [(f"{n} a | b", x) for n, x in database[:9]]
    hits = list(hmm.search(model, described))
    by_target, by_domain = (
        SearchIO.read(io.StringIO(format_search(format_table, model, described)), format_name)
        for format_table, format_name in [
            (hit_tables.format_target_table, "hmmer3-tab"),
            (hit_tables.format_domain_table, "hmmsearch3-domtab"),
        ]
    )
    assert [(x.id, x.bitscore, x.description) for x in by_target] == [
        (x.target, round(x.score, 1), "a | b") for x in hits
    ]
    assert [(x.hit_start, x.hit_end, x.query_start, x.env_end) for x in by_domain.hsps] == [
        (x.start, x.end, x.model_start, x.envelope_end) for hit in hits for x in hit.domains
    ]


def test_a_translated_genome(model):
    flank = generate_residues(np.random.default_rng(3), 60_000).replace("W", "*")
    (hit,) = hmm.search(model, [("", ""), ("long", flank + model.consensus + flank)])
    assert (hit.best_domain.start, hit.best_domain.end) == (60_000, 60_000 + len(model))


def test_tandem_repeats_are_separate_domains(model):
    (hit,) = hmm.search(model, model.consensus * 40)
    assert [(x.start, x.end) for x in hit.domains] == [
        (n * len(model), (n + 1) * len(model)) for n in range(40)
    ]


def test_degenerate_residues_score_as_in_hmmer(model):
    consensus = model.consensus.upper()
    records = [(x, consensus[:9] + x + consensus[10:20] + x * 2 + consensus[22:]) for x in "XBZJUO"]
    peer = search_with_pyhmmer(model, records)
    assert {x.target: x.score for x in hmm.search(model, records)} == pytest.approx(
        {name: hit.score for name, hit in peer.items()}, abs=0.05
    )


def test_a_model_without_statistics_is_calibrated(model, database):
    uncalibrated = dataclasses.replace(model, statistics=None)
    assert list(hmm.search(uncalibrated, database)) == list(hmm.search(model, database))


@pytest.mark.parametrize("targets", [[], [""], ["A"], ["*" * 30]])
@pytest.mark.parametrize("filters", [True, False])
def test_no_hits(model, targets, filters):
    assert not list(hmm.search(model, targets, filters=filters, evalue=0.01))


def test_alphabets_must_agree(model, members):
    nucleotides = list(map(join_residues, simulate_family(0, 5, 60, DNA)))
    nucleotide_model = hmm.train(nucleotides).model
    with pytest.raises(InputError, match="nucleotides, but family is a protein model"):
        list(hmm.search(model, nucleotides))
    with pytest.raises(InputError, match="looks like a protein"):
        list(hmm.search(nucleotide_model, members))
    with pytest.raises(InputError, match="each kind separately"):
        hmm.search([model, nucleotide_model], members)


def test_domain_alignments_equal_hmmers(model, database):
    peer, equal_count, total_count = search_with_pyhmmer(model, database), 0, 0
    for hit in hmm.search(model, database, evalue=1e-6, alignments=True):
        for domain, peer_domain in zip(hit.domains, peer[hit.target].domains, strict=False):
            actual, expected = domain.alignment, peer_domain.alignment
            assert (
                actual.residues.replace("-", "").upper()
                == dict(database)[hit.target][domain.start : domain.end]
            )
            assert (
                actual.consensus.replace(".", "")
                == model.consensus[domain.model_start : domain.model_end]
            )
            total_count += 1
            equal_count += (actual.consensus, actual.midline, actual.residues) == (
                expected.hmm_sequence,
                expected.identity_sequence,
                expected.target_sequence,
            )
    assert equal_count > 0.8 * total_count > 100


def test_alignment_of_hits_has_the_included_domains(model, database):
    hits = list(hmm.search(model, database, alignments=True))
    (alignment,) = hmm.search(model, database, alignments=True).iter_alignments()
    expected = [
        (f"{hit.target}/{domain.start + 1}-{domain.end}", domain.alignment.residues.strip("-"))
        for hit in hits
        for domain in hit.domains
        if domain.included
    ]
    assert [(row.name, row.aligned.replace(".", "").strip("-")) for row in alignment] == expected
    with pytest.raises(InputError, match="alignments=True"):
        next(hmm.search(model, database).iter_alignments())


def test_readable_table_omits_insignificant_domains(model, database):
    lines = format_search(hit_tables.format_readable_table, model, database).splitlines()[2:]
    hits = list(hmm.search(model, database, threads=1))
    assert any(
        domain.reported and not domain.included for hit in hits[:100] for domain in hit.domains
    )
    for line, hit in zip(lines, hits, strict=True):
        listed = [domain for domain in hit.domains if domain.included or domain is hit.best_domain]
        assert line.split()[4] == ",".join(f"{domain.start}-{domain.end}" for domain in listed)
