import numpy as np
import pytest
from reference.hmm_simulation import (
    evolve_sequence,
    generate_ancestor,
    generate_residues,
    join_residues,
)

from strandwise import hmm
from strandwise.errors import InputError
from strandwise.seq import DNA, Record


@pytest.fixture(scope="module")
def database():
    """Members whose distance from the first is too great for a pairwise search, and decoys."""
    rng = np.random.default_rng(0)
    ancestor = generate_ancestor(rng, 100)
    members = [
        join_residues(evolve_sequence(rng, ancestor, rate)) for rate in np.linspace(0.45, 0.65, 80)
    ]
    flanked = [
        generate_residues(rng, 30) + text + generate_residues(rng, 40) for text in members[1:]
    ]
    records = [(f"member{index}", text) for index, text in enumerate([members[0], *flanked])]
    return records + [(f"decoy{index}", generate_residues(rng, 200)) for index in range(500)]


def test_later_rounds_find_the_family(database):
    result = hmm.iterate(Record("query", database[0][1]), iter(database))
    assert result.included_counts[0] < 50 and result.included_counts[-1] >= 70 and result.converged
    assert all(hit.target.startswith("member") for hit in result.hits if hit.evalue <= 1e-3)
    assert len(result.model) == len(database[0][1]) and result.model.name == "query"
    rows = list(result.alignment)
    assert (rows[0].name, rows[0].aligned.replace(".", "")) == ("query", database[0][1])
    assert len(rows) >= 1 + result.included_counts[-1]


def test_saved_model_reproduces_the_table(cli, database, write_fasta, tmp_path):
    queries, targets = write_fasta(database[:2], "queries.fa"), write_fasta(database)
    outputs = "-o", tmp_path / "m.hmm", "-A", tmp_path / "a.sto", "--tblout", tmp_path / "t"
    outcome = cli("hmm", "iterate", queries, targets, "--iterations", 2, "--incE", 1e-4, *outputs)
    assert (
        outcome.out.startswith("member0: significant hits by round: ")
        and "not converged" in outcome.out
    )
    assert [model.name for model in hmm.build(tmp_path / "a.sto")] == ["member0", "member1"]
    rows = [line.split() for line in (tmp_path / "t").read_text().splitlines()[1:]]
    expected = {
        (hit.model, hit.target): hit.score for hit in hmm.search(tmp_path / "m.hmm", targets)
    }
    assert {(row[2], row[0]): float(row[5]) for row in rows} == pytest.approx(expected, abs=0.06)


def test_query_without_hits_ends_after_one_round(cli, database, write_fasta, tmp_path):
    query, targets = write_fasta(database[:1], "query.fa"), write_fasta(database[100:110])
    outcome = cli(
        "hmm", "iterate", query, targets, "-o", tmp_path / "m.hmm", "-A", tmp_path / "a.afa"
    )
    assert (outcome.status, outcome.out) == (
        0,
        "member0: significant hits by round: 0 (converged)\nNo hits.\n",
    )
    assert "member0 has no hit" in outcome.err
    assert hmm.read_model(tmp_path / "m.hmm").consensus.upper() == database[0][1]
    assert (tmp_path / "a.afa").read_text() == query.read_text()


def test_nucleotide_query_finds_copies():
    rng = np.random.default_rng(1)
    ancestor = generate_ancestor(rng, 200, DNA)
    copies = [join_residues(evolve_sequence(rng, ancestor, 0.25, alphabet=DNA)) for _ in range(20)]
    result = hmm.iterate(
        copies[0], "".join(copy + generate_residues(rng, 1000, DNA) for copy in copies)
    )
    assert result.included_counts[-1] == 20


@pytest.mark.parametrize(
    ("query", "options", "expected_message"),
    [
        ("", {}, "must not be empty"),
        ("ACGT" * 20, {}, "looks like"),
        ("MKWLF", {"iterations": 0}, "at least 1"),
    ],
)
def test_invalid_input_is_named(database, query, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        hmm.iterate(query, database, **options)
