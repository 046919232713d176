import dataclasses
import math

import numpy as np
import pytest
from reference.hmm_recurrences import compute_forward_bits, generate_model, sum_over_paths

from strandwise import simd
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.hmm.algorithms import kernel_launch
from strandwise.hmm.algorithms.search_filters import SsvFilter, compute_null_bits
from strandwise.hmm.kernels import optimal_accuracy
from strandwise.hmm.model.dirichlet_priors import BLOCKS9
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.hmm.model.search_profile import (
    build_glocal_profile,
    build_local_profile,
    compute_log_odds,
)
from strandwise.seq import DNA
from strandwise.simd.device import Device, assigned_device


@pytest.fixture
def vector_width(nbytes):
    with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128 or None):
        yield


def encode_sequences(sequences):
    lengths = np.array([len(sequence) for sequence in sequences])
    return EncodedSequences(
        np.concatenate(sequences).astype(np.uint8), compute_offsets(lengths)[:-1], lengths
    )


def generate_sequences(rng, model, count=37):
    """Random sequences, and parts of the consensus with random ends."""
    alphabet_size, consensus = model.emissions.shape[1], model.emissions.argmax(1)
    noise = [rng.integers(alphabet_size, size=rng.integers(1, 40)) for _ in range(count)]
    parts = [consensus[rng.integers(len(consensus)) :] for _ in range(count)]
    return [
        np.append(a, b) if n % 2 else a for n, (a, b) in enumerate(zip(noise, parts, strict=True))
    ]


@pytest.mark.parametrize("node_count", [1, 2, 41])
@pytest.mark.parametrize("local", [False, True])
def test_forward_equals_float64(vector_width, node_count, local):
    rng = np.random.default_rng(node_count)
    model = generate_model(rng, node_count)
    sequences = generate_sequences(rng, model)
    profile = build_local_profile(model) if local else build_glocal_profile(model)
    expected = [compute_forward_bits(model, sequence, local) for sequence in sequences]
    assert kernel_launch.score_sequences(profile, encode_sequences(sequences)) == pytest.approx(
        expected, abs=1e-3
    )


def test_viterbi_equals_float64(vector_width):
    rng = np.random.default_rng(0)
    model = generate_model(rng, 30)
    sequences = generate_sequences(rng, model)
    actual = kernel_launch.score_sequences(
        build_glocal_profile(model), encode_sequences(sequences), viterbi=True
    )
    expected = np.array(
        [compute_forward_bits(model, sequence, combine=np.maximum) for sequence in sequences]
    )
    # The two exits from a match share one weight, which is at most twice the better one.
    assert (actual > expected - 1e-3).all() and (actual < expected + 2).all()
    assert np.median(actual - expected) < 0.01


@pytest.mark.parametrize("node_count", [1, 2, 4])
def test_counts_and_paths_equal_enumeration(vector_width, node_count):
    rng = np.random.default_rng(node_count)
    model = generate_model(rng, node_count, DNA)
    sequences = [rng.integers(4, size=size) for size in (1, 2, 3, 5, 5, 4)]
    profile, encoded, weights = (
        build_glocal_profile(model),
        encode_sequences(sequences),
        rng.random(6) + 0.1,
    )
    references = [sum_over_paths(model, sequence) for sequence in sequences]
    emission_counts, transition_counts = np.zeros((node_count, 4)), 0
    for codes, weight, (_, posteriors, counts, _) in zip(
        sequences, weights, references, strict=True
    ):
        emission_counts += weight * posteriors.T @ np.eye(4)[codes]
        transition_counts += weight * counts
    actual = kernel_launch.compute_expectation(profile, encoded, weights)
    counts = ModelCounts.from_expectation(actual, profile, DNA)
    assert actual.bits == pytest.approx([reference[0] for reference in references], abs=1e-4)
    assert counts.emissions == pytest.approx(emission_counts, abs=1e-4)
    assert counts.transitions == pytest.approx(transition_counts, abs=1e-4)

    accurate, viterbi = (
        kernel_launch.decode_sequences(profile, encoded, x)
        for x in (optimal_accuracy.OPTIMAL_ACCURACY, optimal_accuracy.GIVEN_PATH)
    )
    for n, (_, posteriors, _, path_odds) in enumerate(references):
        residues = slice(*accurate.offsets[n : n + 2])
        for decoded in (accurate, viterbi):
            cells = [(i, k) for i, k in enumerate(decoded.nodes[residues]) if k >= 0]
            expected = 1 - posteriors.sum(1)
            for i, k in cells:
                expected[i] = posteriors[i, k]
            assert decoded.path_posteriors[residues] == pytest.approx(expected, abs=1e-4)
            if decoded is viterbi:
                assert path_odds[tuple(cells)] == pytest.approx(max(path_odds.values()))
            else:
                assert sum(map(posteriors.__getitem__, cells)) == pytest.approx(
                    compute_optimal_accuracy(posteriors), abs=1e-4
                )


def compute_optimal_accuracy(posteriors):
    sums = np.zeros(np.add(posteriors.shape, 1))
    for (i, k), posterior in np.ndenumerate(posteriors):
        sums[i + 1, k + 1] = max(sums[i, k] + posterior, sums[i, k + 1], sums[i + 1, k])
    return sums[-1, -1]


def test_forward_equals_backward(vector_width):
    """Backward is divided by Forward's total, so the first domain's starts must add up to 1."""
    rng = np.random.default_rng(1)
    model = generate_model(rng, 70)
    encoded = encode_sequences(generate_sequences(rng, model))
    profile = build_glocal_profile(model)
    actual = kernel_launch.decode_sequences(profile, encoded)
    begun, ended = (np.add.reduceat(x, actual.offsets[:-1]) for x in (actual.begins, actual.ends))
    assert begun == pytest.approx(ended, abs=1e-4)
    unihit = dataclasses.replace(profile, packed=profile.packed._replace(repeat_weight=0.0))
    actual = kernel_launch.decode_sequences(unihit, encoded)
    assert np.add.reduceat(actual.begins, actual.offsets[:-1]) == pytest.approx(1, abs=1e-4)
    expectation = kernel_launch.compute_expectation(profile, encoded, np.ones(encoded.size))
    usage = kernel_launch.decode_sequences(profile, encoded).node_usage.sum(0)
    assert expectation.emission_counts.sum(1) == pytest.approx(usage, abs=1e-3)


@pytest.mark.parametrize("build_profile", [build_glocal_profile, build_local_profile])
def test_two_strong_domains_do_not_overflow(build_profile):
    rng = np.random.default_rng(2)
    model = generate_model(rng, 400, concentration=0.02)
    consensus = model.emissions.argmax(1)
    twice = np.concatenate([consensus[:350], rng.integers(20, size=30), consensus])
    encoded = encode_sequences([twice, consensus[:3]])
    expected = compute_forward_bits(model, twice, build_profile is build_local_profile)
    actual = kernel_launch.decode_sequences(build_profile(model), encoded)
    assert expected > 2200  # past even float64, for one scale to a row
    assert actual.bits[0] == pytest.approx(expected, abs=0.01)
    assert actual.node_usage[0].sum() == pytest.approx(750, abs=3)
    assert np.isfinite(
        kernel_launch.compute_expectation(
            build_profile(model), encoded, np.ones(2)
        ).transition_counts
    ).all()


def test_result_does_not_depend_on_worker_count():
    class ThreeWorkerDevice(Device):
        def choose_worker_count(self, group_count, scratch_bytes):
            return 3

    rng = np.random.default_rng(3)
    model = generate_model(rng, 20)
    profile, encoded = (
        build_glocal_profile(model),
        encode_sequences(generate_sequences(rng, model, 150)),
    )
    single_worker = kernel_launch.compute_expectation(profile, encoded, np.ones(150))
    token = assigned_device.set(ThreeWorkerDevice())
    try:
        three_workers, bits = (
            kernel_launch.compute_expectation(profile, encoded, np.ones(150)),
            kernel_launch.score_sequences(profile, encoded),
        )
    finally:
        assigned_device.reset(token)
    assert three_workers.emission_counts == pytest.approx(single_worker.emission_counts, abs=1e-4)
    assert three_workers.transition_counts == pytest.approx(
        single_worker.transition_counts, abs=1e-3
    )
    assert (bits == single_worker.bits).all()


@pytest.mark.parametrize("node_count", [23, 62, 410])
def test_ssv_filter_equals_reference(vector_width, node_count):
    rng = np.random.default_rng(4)
    model = generate_model(rng, node_count)
    consensus = model.emissions.argmax(1)
    wrapping_sequence = np.r_[consensus[-8:], 0, 0, consensus[:8]]
    sequences = [
        *generate_sequences(rng, model, 60),
        np.zeros(0, int),
        wrapping_sequence,
        np.tile(consensus, 2),
    ]
    table, expected = np.rint(compute_log_odds(model) * 3 / np.log(2)), []
    for codes in sequences:
        row, best_score = np.zeros(node_count + 1), 0
        for code in codes:
            row[1:] = np.clip(row[:-1] + table[:, code], 0, 255)
            best_score = max(best_score, row.max())
        flank_exit = round(3 * math.log2(3 / (len(codes) + 3)))
        expected.append(
            (
                best_score
                + 2 * flank_exit
                + round(3 * math.log2(2 / (node_count**2 + node_count)))
                - 3
            )
            / 3
        )
    encoded = encode_sequences(sequences)
    actual = (
        SsvFilter(encoded).compute_scores(model)[0]
        + compute_null_bits(encoded.lengths)
        + 3 / np.log(2)
    )
    assert actual == pytest.approx(expected)


def test_mixture_posterior_equals_log_gamma(vector_width):
    counts = (
        np.random.default_rng(5).dirichlet([0.2] * 20, 40) * np.geomspace(1e-3, 300, 40)[:, None]
    )

    def compute_log_beta(row):
        return sum(map(math.lgamma, row)) - math.lgamma(row.sum())

    for row, actual in zip(counts, BLOCKS9.compute_posterior_mean(counts), strict=True):
        logs = np.array(
            [compute_log_beta(row + alphas) - compute_log_beta(alphas) for alphas in BLOCKS9.alphas]
        )
        weights = BLOCKS9.weights * np.exp(logs - logs.max())
        means = (row + BLOCKS9.alphas) / (row + BLOCKS9.alphas).sum(1, keepdims=True)
        assert actual == pytest.approx(weights @ means / weights.sum(), rel=2e-3)
