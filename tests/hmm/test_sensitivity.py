"""The saved model finds remote homologs, whatever the redundancy of its training set."""

import numpy as np
import pytest
from reference.hmm_simulation import evolve_sequence, generate_ancestor, join_residues

from strandwise import hmm
from strandwise.seq import read_records


def count_hits(model, targets, evalue=1e-3, database_size=1e6):
    return len(list(hmm.search(model, targets, evalue=evalue, database_size=database_size)))


def test_narrow_training_set_finds_remote_homologs():
    rng = np.random.default_rng(0)
    ancestor = generate_ancestor(rng, 120)
    relatives = [join_residues(evolve_sequence(rng, ancestor, 0.1)) for _ in range(30)]
    remote = [join_residues(evolve_sequence(rng, ancestor, 0.6, 0.04)) for _ in range(200)]
    weighted, sharp = (
        hmm.train(relatives, hmm.TrainingOptions(entropy_weighting=flag), align=False).model
        for flag in (True, False)
    )
    assert count_hits(weighted, remote) > count_hits(sharp, remote) + 20


def test_near_copies_cost_no_sensitivity_and_cause_no_poor_fits():
    rng = np.random.default_rng(1)
    ancestor = generate_ancestor(rng, 80)
    members = [evolve_sequence(rng, ancestor, 0.5) for _ in range(40)]
    copies = [evolve_sequence(rng, members[0], 0.03, 0) for _ in range(160)]
    remote = [join_residues(evolve_sequence(rng, ancestor, 0.6)) for _ in range(200)]
    plain, redundant = (hmm.train(map(join_residues, rows)) for rows in (members, members + copies))
    assert not redundant.poor_fits
    assert count_hits(redundant.model, remote) >= 0.95 * count_hits(plain.model, remote) > 50


def test_saved_model_does_not_depend_on_the_alignment_option(members, model):
    assert hmm.train(members).model.emissions == pytest.approx(model.emissions)


@pytest.mark.parametrize("family", ["PF00505", "PF07686"])
def test_shuffled_members_get_calibrated_evalues(data, family):
    rng = np.random.default_rng(2)
    sequences = [
        record.sequence
        for record in read_records(data / "hmm" / "families" / f"{family}.1000.fa.gz")
    ]
    model = hmm.train(sequences[:30], align=False).model
    shuffled = ["".join(rng.permutation(list(sequence))) for sequence in sequences * 3]
    evalues = np.array([hit.evalue for hit in hmm.search(model, shuffled)])
    assert (evalues <= 1).sum() <= 5 and not (evalues <= 1e-4).any()
