"""Reference profile HMM algorithms: path enumeration, and the recurrence in float64 log space."""

from dataclasses import dataclass

import numpy as np

from strandwise.hmm import Model
from strandwise.hmm.kernels.data_layout import DD, DM, II, IM, MD, MI, MM
from strandwise.hmm.model import search_profile
from strandwise.hmm.model.background import get_standard_background
from strandwise.seq import PROTEIN


def generate_model(rng, node_count, alphabet=PROTEIN, concentration=0.5):
    alphabet_size = len(get_standard_background(alphabet))
    groups = [rng.dirichlet(alphas, node_count + 1) for alphas in ([8, 1, 1], [2, 2], [2, 2])]
    transitions = np.hstack(groups)
    transitions[-1, MM] += transitions[-1, MD]
    transitions[-1, MD] = 0
    transitions[[0, -1], DM:] = 1, 0
    emissions = (
        rng.dirichlet([concentration] * alphabet_size, node_count) * 0.98 + 0.02 / alphabet_size
    )
    return Model("random", alphabet, emissions, transitions)


@dataclass
class SpecialWeights:
    """The weights outside the core model. `fragment` is that of entry or exit at any match."""

    flank_loop: float
    flank_exit: float
    no_flank: float
    repeat: float
    fragment: float


def get_glocal_weights(model, length):
    mean_flank_length = search_profile.MEAN_FLANK_LENGTH + max(length - len(model), 0) / 2
    flank_loop = mean_flank_length / (mean_flank_length + 1)
    fragment = search_profile.FRAGMENT_WEIGHT / len(model)
    return SpecialWeights(
        flank_loop,
        search_profile.FLANK_OPEN_WEIGHT / flank_loop,
        1,
        search_profile.UNIHIT_REPEAT_WEIGHT,
        fragment,
    )


def enumerate_paths(model, codes):
    """Yield each path of the glocal profile: its odds, its matches (i, k) and its transitions."""
    specials, node_count, t = get_glocal_weights(model, len(codes)), len(model), model.transitions
    odds = model.emissions / get_standard_background(model.alphabet)

    def emit_match(i, k, weight, matches, transitions):
        if i < len(codes):
            weight, matches = weight * odds[k - 1, codes[i]], (*matches, (i, k - 1))
            yield from exit_model(i + 1, weight * specials.fragment, matches, transitions)
            yield from leave_state("M", i + 1, k, weight, matches, transitions, True)

    def leave_state(state, i, k, weight, matches, transitions, has_matched):
        def take_transition(transition):
            return weight * t[k, transition], matches, (*transitions, (k, transition))

        to_match = {"M": MM, "I": IM, "D": DM}[state]
        if k < node_count:
            yield from emit_match(i, k + 1, *take_transition(to_match))
            if state != "I":
                yield from leave_state(
                    "D", i, k + 1, *take_transition(MD if state == "M" else DD), has_matched
                )
            if state != "D" and k > 0 and i < len(codes):
                yield from leave_state(
                    "I", i + 1, k, *take_transition(MI if state == "M" else II), has_matched
                )
        elif has_matched:
            yield from exit_model(i, *take_transition(to_match))

    def enter_model(i, weight, matches, transitions):
        yield from leave_state("M", i, 0, weight, matches, transitions, False)
        for k in range(1, node_count + 1):
            yield from emit_match(i, k, weight * specials.fragment, matches, transitions)

    def exit_model(i, weight, matches, transitions):
        remaining = len(codes) - i
        yield (
            weight
            * (
                specials.flank_loop**remaining * specials.flank_exit
                if remaining
                else specials.no_flank
            ),
            matches,
            transitions,
        )
        for gap in range(remaining):
            repeat_weight = (
                weight * specials.repeat * specials.flank_loop**gap * specials.flank_exit
            )
            if repeat_weight > 1e-16:
                yield from enter_model(i + gap, repeat_weight, matches, transitions)

    for start in range(len(codes)):
        yield from enter_model(
            start,
            specials.flank_loop**start * specials.flank_exit if start else specials.no_flank,
            (),
            (),
        )


def sum_over_paths(model, codes):
    """Return the bit score, match posteriors, transition counts and each alignment's odds."""
    posteriors, counts = np.zeros((len(codes), len(model))), np.zeros((len(model) + 1, 7))
    total, weight_by_matches = 0.0, {}
    for weight, matches, transitions in enumerate_paths(model, codes):
        total += weight
        weight_by_matches[matches] = weight_by_matches.get(matches, 0) + weight
        for cell in matches:
            posteriors[cell] += weight
        for transition in transitions:
            counts[transition] += weight
    return np.log2(total), posteriors / total, counts / total, weight_by_matches


def compute_forward_bits(model, codes, local=False, combine=np.logaddexp):
    """The textbook recurrence, with delete states that lead in from the start and out to the end.

    `local` is HMMER's search model, without its final factor of 1/2.
    """
    node_count, specials = len(model), get_glocal_weights(model, len(codes))
    with np.errstate(divide="ignore"):
        t = np.log(model.transitions.astype(float))
        scores = np.log(model.emissions / get_standard_background(model.alphabet))
    if local:
        flank_exit = 3 / (len(codes) + 3)
        specials = SpecialWeights(1 - flank_exit, flank_exit, flank_exit, 0.5, 0)
        entry = np.log(model.occupancy / (model.occupancy @ np.arange(node_count, 0, -1)))
    else:
        deleted_prefix = [t[0, MD] + t[1:k, DD].sum() + t[k, DM] for k in range(1, node_count)]
        entry = np.logaddexp([t[0, MM], *deleted_prefix], np.log(specials.fragment))
    flank_loop, flank_exit, no_flank, repeat = np.log(
        [specials.flank_loop, specials.flank_exit, specials.no_flank, specials.repeat]
    )
    m, i, d = np.full((3, node_count + 1), -np.inf)
    left_flank, right_flank, begin, total = 0.0, -np.inf, no_flank, -np.inf
    for code in codes:
        to_match = combine(combine(m + t[:, MM], i + t[:, IM]), d + t[:, DM])[:-1]
        i = combine(m + t[:, MI], i + t[:, II])
        m = np.append(-np.inf, combine(to_match, begin + entry) + scores[:, code])
        d = np.full(node_count + 1, -np.inf)
        for k in range(2, node_count + 1):
            d[k] = combine(m[k - 1] + t[k - 1, MD], d[k - 1] + t[k - 1, DD])
        if local:
            end = combine.reduce(np.append(m, d))
        else:
            end = combine.reduce([m[-1] + t[-1, MM], d[-1], *(m + np.log(specials.fragment))])
        left_flank, right_flank = left_flank + flank_loop, right_flank + flank_loop
        total = combine(right_flank + flank_exit, end + no_flank)
        right_flank = combine(right_flank, end)
        begin = combine(left_flank, right_flank + repeat) + flank_exit
    return total / np.log(2)
