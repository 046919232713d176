"""Iterative search from one sequence, as in jackhmmer (Johnson et al. 2010).

The model keeps one node per query residue. Each round re-estimates it from the query and the
domains that the previous search included.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strandwise.hmm.algorithms.calibration import calibrate_model
from strandwise.hmm.algorithms.entropy_weighting import estimate_search_model
from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.algorithms.path_counts import count_paths
from strandwise.hmm.model.domain_paths import DomainPaths
from strandwise.hmm.model.hit_table import HitTable
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.options import TrainingOptions
from strandwise.seq import Alphabet, Record


class IterationOutcome(NamedTuple):
    """The last round's model and hits, the included targets of each round, and the query's path."""

    model: Model
    table: HitTable | None
    included_counts: list[int]
    converged: bool
    query_path: DomainPaths


def _estimate_model(query: Record, paths: DomainPaths, alphabet: Alphabet) -> Model:
    """`paths` starts with the query's own."""
    counts = count_paths(paths.sequences, paths.nodes, paths.lengths[0], alphabet)
    estimator = ParameterEstimator.from_options(TrainingOptions(), alphabet)
    model = calibrate_model(estimate_search_model(counts, estimator, len(paths.lengths)))
    return replace(
        model, name=query.name, description=query.description, sequences=len(paths.lengths)
    )


def search_iteratively(
    query: Record,
    codes: np.ndarray,
    alphabet: Alphabet,
    max_rounds: int,
    search: Callable[[Model], HitTable | None],
) -> IterationOutcome:
    """Alternate estimation and `search` until a round includes no new target.

    `codes` is the encoded query. `search` returns a table with paths, or None without hits.
    """
    nodes, certain = np.arange(len(codes), dtype=np.int32), np.full(len(codes), 10, np.uint8)
    paths = query_path = DomainPaths(np.array([len(codes)]), codes, nodes, certain)
    previous: set[tuple[str, int]] = set()
    included_counts = []
    for _ in range(max_rounds):
        model = _estimate_model(query, paths, alphabet)
        table, included = search(model), set()
        if table:
            included = table.get_included_keys()
            paths = DomainPaths.concatenate(
                [query_path, table.paths.take(table.domains["included"])]
            )
        included_counts.append(len(included))
        if converged := included <= previous:
            break
        previous = included
    return IterationOutcome(model, table, included_counts, converged, query_path)
