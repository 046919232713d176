"""Enumerates the candidate stems of pseudoknots: chains of pairs joined by stacks and two-loops.

All scores are logarithms of Boltzmann weights. A stem's *priority* is its score, capped at
`loop_allowance` plus what the weaker side of any of its loops adds. Without the cap, the weak
extensions of one stable helix would displace every other stem. The search is depth-first and is
pruned by the best possible completion, so its time is about proportional to its output.
"""

import math
from typing import NamedTuple

import numpy as np

from strandwise.rna.kernels import device_function, kernel

MAX_VISITS_PER_STEM = 4  # a search that visits more pairs at one level moves to the next
MIN_PRIORITY, PRIORITY_STEP = -30.0, 0.25
_TOLERANCE = 1e-6  # keeps rounding errors in the bounds from pruning a stem
# Fields of a search frame: the next shape to try, the score so far without the inner end, the cap
# from the outer side of the loops so far, and the best score of a part before one of those loops.
_NEXT_SHAPE, _SCORE, _CAP, _PREFIX_SCORE, FRAME_SIZE = range(5)


class StemScores(NamedTuple):
    """The 2-D arrays are indexed [i, j - i], and are -inf where i and j cannot pair."""

    outer_end: np.ndarray  # pair (i, j) is the first of a helix
    inner_end: np.ndarray  # it is the last
    stack: np.ndarray  # pair (i + 1, j - 1) stacks on it
    best_completion: np.ndarray  # an upper bound on what follows the pair
    shapes: np.ndarray  # (shape_count, 2) unpaired bases on each side: (0, 0), then best first
    shape_scores: np.ndarray  # (shape_count,) besides the two helix ends
    must_pair_sums: np.ndarray  # (n + 1,) prefix sums of the bases that cannot stay unpaired
    loop_allowance: float


@device_function
def _get_step(scores: StemScores, i: int, j: int, shape: int) -> tuple[int, int, float]:
    """Return the next pair after (i, j) across a loop of `shape`, and the loop's score."""
    k, l, sums = (
        i + 1 + scores.shapes[shape, 0],
        j - 1 - scores.shapes[shape, 1],
        scores.must_pair_sums,
    )
    if k >= l or sums[k] != sums[i + 1] or sums[j] != sums[l + 1]:
        return i, j, -np.inf
    if shape == 0:
        return k, l, scores.stack[i, j - i]
    return (
        k,
        l,
        scores.inner_end[i, j - i] + scores.shape_scores[shape] + scores.outer_end[k, l - k],
    )


@kernel
def fill_best_completions(scores: StemScores) -> None:
    """best(i, j) = max(inner_end(i, j), max over shapes of step + best(k, l))."""
    best = scores.best_completion
    for i in range(len(best) - 1, -1, -1):
        for distance in range(best.shape[1]):
            completion = scores.inner_end[i, distance]
            if completion > -np.inf:
                for shape in range(len(scores.shapes)):
                    k, l, step = _get_step(scores, i, i + distance, shape)
                    if k > i:
                        completion = max(completion, step + best[k, l - k])
            best[i, distance] = completion


@kernel
def list_stems(
    scores: StemScores,
    start: int,
    stop: int,
    level: int,
    max_stem_count: int,
    histogram: np.ndarray,
    path: np.ndarray,
    frames: np.ndarray,
    pairs: np.ndarray,
    pair_counts: np.ndarray,
) -> tuple[int, int]:
    """List the stems whose first base is in range(start, stop) and whose priority reaches `level`.

    Level v stands for the priority MIN_PRIORITY + v * PRIORITY_STEP. It is raised whenever more
    than `max_stem_count` stems reach it, so a first call finds the level and a second one lists.

    Args:
        histogram: Zeros, one for each level up to the highest priority.
        path: (max_span, 2) scratch space for the pairs of the current stem.
        frames: (max_span, FRAME_SIZE) scratch space.
        pairs: (capacity, 2); receives each stem's pairs, from the outermost. If it is empty, the
            stems are only counted.
        pair_counts: Receives the number of pairs of each stem.

    Returns:
        The final level, and the number of stems that reach it.
    """
    stem_count, pair_count, threshold = 0, 0, MIN_PRIORITY + level * PRIORITY_STEP
    allowance, visit_count = scores.loop_allowance, 0
    for first in range(start, stop):
        for distance in range(scores.outer_end.shape[1]):
            score = scores.outer_end[first, distance]
            if score + scores.best_completion[first, distance] < threshold - _TOLERANCE:
                continue
            i, j, cap, prefix_score, depth = first, first + distance, np.inf, allowance, -1
            while True:  # (i, j) has passed the bound: push it, and list the stem that it ends
                depth += 1
                path[depth, 0], path[depth, 1] = i, j
                frame = frames[depth]
                frame[_NEXT_SHAPE], frame[_SCORE] = 0, score
                frame[_CAP], frame[_PREFIX_SCORE] = cap, prefix_score
                priority = score + scores.inner_end[i, j - i] - prefix_score + allowance
                stem_level = math.floor((min(priority, cap) - MIN_PRIORITY) / PRIORITY_STEP)
                if stem_level >= level:
                    if len(pairs):
                        pair_counts[stem_count] = depth + 1
                        for index in range(depth + 1):
                            pairs[pair_count + index, 0] = path[index, 0]
                            pairs[pair_count + index, 1] = path[index, 1]
                    stem_count, pair_count = stem_count + 1, pair_count + depth + 1
                    histogram[stem_level] += 1
                visit_count += len(pairs) == 0
                while max(stem_count, visit_count // MAX_VISITS_PER_STEM) > max_stem_count:
                    stem_count, level, visit_count = stem_count - histogram[level], level + 1, 0
                    threshold = MIN_PRIORITY + level * PRIORITY_STEP
                while depth >= 0:  # find the next pair that passes the bound
                    frame, outer_i, outer_j = frames[depth], path[depth, 0], path[depth, 1]
                    shape = int(frame[_NEXT_SHAPE])
                    frame[_NEXT_SHAPE] = shape + 1
                    score, cap, prefix_score = frame[_SCORE], frame[_CAP], frame[_PREFIX_SCORE]
                    if 0 < shape < len(scores.shapes):
                        prefix = score + scores.inner_end[outer_i, outer_j - outer_i]
                        cap = min(cap, prefix + scores.shape_scores[shape] + allowance)
                        prefix_score = max(prefix_score, prefix)
                    if shape == len(scores.shapes) or cap < threshold - _TOLERANCE:
                        depth -= 1
                        continue
                    i, j, step = _get_step(scores, outer_i, outer_j, shape)
                    score += step
                    bound = score + scores.best_completion[i, j - i] - prefix_score + allowance
                    if bound >= threshold - _TOLERANCE:
                        break
                if depth < 0:
                    break
    return level, stem_count
