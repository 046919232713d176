"""Search results in columns, from the targets that pass the filters to the reported hits."""

import collections
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import (
    compute_offsets,
    expand_ranges,
    expand_row_indices,
    sum_rows,
)
from strandwise.columns.row_formatter import format_columns
from strandwise.columns.string_array import StringArray, concatenate_columns
from strandwise.errors import InputError
from strandwise.hmm.kernels.envelopes import ENVELOPE_COLUMNS
from strandwise.hmm.model.domain_paths import DomainPaths
from strandwise.hmm.model.profile_hmm import Model
from strandwise.seq import SequenceBatch
from strandwise.seq.record_names import get_names_and_descriptions

# One row per envelope. `target` is an index into the targets that were scored together.
ENVELOPE_DTYPE = np.dtype(
    [
        *((name, np.int64) for name in ENVELOPE_COLUMNS),
        *((name, np.int64) for name in ("model_start", "model_end", "start", "end")),
        *((name, float) for name in ("score", "bias", "accuracy")),
    ]
)


class TargetScores(NamedTuple):
    """The outcome of domain definition, with one entry per target except in `envelopes`.

    Attributes:
        scores: Bit scores, after the subtraction of `biases`.
        biases: The null2 corrections.
        expected_domains: The posterior mean number of domains.
        envelope_counts: The number of rows of `envelopes` that belong to each target.
        envelopes: Rows of ENVELOPE_DTYPE.
        paths: The alignment of each envelope; empty unless they were requested.
    """

    scores: np.ndarray
    biases: np.ndarray
    expected_domains: np.ndarray
    envelope_counts: np.ndarray
    envelopes: np.ndarray
    paths: DomainPaths

    @classmethod
    def concatenate(cls, parts: Iterable["TargetScores"]) -> "TargetScores":
        *arrays, paths = zip(*parts, strict=True)
        scores, biases, expected_domains, envelope_counts, envelopes = map(np.concatenate, arrays)
        return cls(
            scores,
            biases,
            expected_domains,
            envelope_counts,
            envelopes,
            DomainPaths.concatenate(paths),
        )


class TargetLabels(NamedTuple):
    """The name, description, length and strand of each target."""

    names: StringArray
    descriptions: StringArray
    lengths: np.ndarray
    is_reverse: np.ndarray


@dataclass(frozen=True)
class ReportingThresholds:
    """The limits on reported hits. A `cutoff` tag such as GA replaces the E-values."""

    evalue: float
    domain_evalue: float
    inclusion_evalue: float
    cutoff: str | None
    database_size: float

    @classmethod
    def from_options(
        cls,
        evalue: float,
        domain_evalue: float,
        inclusion_evalue: float,
        cutoff: str | None,
        database_size: float | None,
    ) -> Self:
        """Validate the keywords of a search. An unknown `database_size` becomes 0."""
        evalues = {
            "evalue": evalue,
            "domain_evalue": domain_evalue,
            "inclusion_evalue": inclusion_evalue,
        }
        for name, value in evalues.items():
            if not value > 0:
                raise InputError(f"{name} must be positive, not {value}")
        if database_size is not None and not 0 < database_size < math.inf:
            raise InputError(f"database_size must be positive, not {database_size}")
        return cls(evalue, domain_evalue, inclusion_evalue, cutoff, database_size or 0)

    def compute_min_score(self, model: Model) -> float:
        """Return the lowest bit score of a reported target."""
        if self.cutoff:
            return model.cutoffs[self.cutoff][0]
        return model.get_statistics().compute_forward_threshold(self.evalue / self.database_size)


@dataclass(frozen=True)
class CandidateTargets:
    """The targets that have passed a model's filters, in database order."""

    names: StringArray
    descriptions: StringArray
    codes: StringArray

    @classmethod
    def from_batch(
        cls, batch: SequenceBatch, targets: EncodedSequences, indices: np.ndarray
    ) -> Self:
        """Copy records `indices`, so that the batch can be freed."""
        codes = StringArray(targets.codes, targets.starts, targets.starts + targets.lengths)
        columns = *get_names_and_descriptions(batch, indices), codes[indices]
        return cls(*(StringArray.from_rows(column.to_ragged()) for column in columns))

    @classmethod
    def concatenate(cls, parts: Sequence["CandidateTargets"]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(concatenate_columns, columns))

    @property
    def sequences(self) -> EncodedSequences:
        return EncodedSequences(self.codes.data, self.codes.starts, self.codes.lengths)

    @property
    def labels(self) -> TargetLabels:
        return TargetLabels(
            self.names, self.descriptions, self.codes.lengths, np.zeros(len(self.names), bool)
        )


@dataclass(frozen=True)
class HitTable:
    """One model's reported hits, best first.

    Attributes:
        hits: The numeric fields of `Hit`, by name.
        domains: The fields of `Domain`, by name.
        domain_offsets: Hit n has rows `domain_offsets[n]:domain_offsets[n + 1]` of `domains`.
        paths: The alignment of each domain; empty unless they were requested.
    """

    model: Model
    names: StringArray
    descriptions: StringArray
    hits: dict[str, np.ndarray]
    domains: dict[str, np.ndarray]
    domain_offsets: np.ndarray
    paths: DomainPaths

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_paths(self) -> bool:
        return len(self.paths.lengths) > 0

    def get_inclusive_range(
        self, rows: np.ndarray, prefix: str = ""
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return HMMER's 1-based `from` and `to` of domains, swapped on the reverse strand."""
        first, last = self.domains[f"{prefix}start"][rows] + 1, self.domains[f"{prefix}end"][rows]
        is_reverse = self.hits["is_reverse"][expand_row_indices(self.domain_offsets)[rows]]
        return np.where(is_reverse, last, first), np.where(is_reverse, first, last)

    def format_domain_headers(self, rows: np.ndarray) -> list[str]:
        """Return `name/from-to description` for these domains."""
        hits = expand_row_indices(self.domain_offsets)[rows]
        columns = self.names[hits], *self.get_inclusive_range(rows), self.descriptions[hits]
        return [header.rstrip() for header in format_columns("{}/{}-{} {}", *columns).tolist()]

    def get_included_keys(self) -> set[tuple[str, int]]:
        """Identify each included hit by its target's name and its rank among hits of that name."""
        names = self.names[sum_rows(self.domains["included"], self.domain_offsets) > 0].tolist()
        return {
            (name, rank)
            for name, count in collections.Counter(names).items()
            for rank in range(count)
        }


def build_hit_table(
    model: Model,
    labels: TargetLabels,
    order: np.ndarray,
    scored: TargetScores,
    thresholds: ReportingThresholds,
) -> HitTable:
    """Apply the thresholds and sort by score, then by position in the database.

    Entry n of `scored` belongs to entry `order[n]` of `labels`.
    """
    statistics, database_size = model.get_statistics(), thresholds.database_size
    is_reported = (scored.scores >= thresholds.compute_min_score(model)) & (
        scored.envelope_counts > 0
    )
    rows = np.flatnonzero(is_reported)
    rows = rows[np.lexsort((order[rows], -scored.scores[rows]))]
    counts, indices = scored.envelope_counts[rows], order[rows]
    envelope_rows = expand_ranges(compute_offsets(scored.envelope_counts)[rows], counts)
    envelopes, offsets = scored.envelopes[envelope_rows], compute_offsets(counts)
    evalues = statistics.compute_p_values(scored.scores[rows]) * database_size

    domains = {name: envelopes[name] for name in envelopes.dtype.names or ()}
    p_values = statistics.compute_p_values(envelopes["score"])
    domains["evalue"], domains["conditional_evalue"] = (
        p_values * database_size,
        p_values * len(rows),
    )
    if model.alphabet.is_nucleic:  # each domain is a hit of its own
        domains["conditional_evalue"] = domains["evalue"]
    if thresholds.cutoff:
        domains["reported"] = envelopes["score"] >= model.cutoffs[thresholds.cutoff][1]
        domains["included"] = domains["reported"]
    else:
        domains["reported"] = domains["conditional_evalue"] <= thresholds.domain_evalue
        larger_evalues = np.maximum(evalues.repeat(counts), domains["conditional_evalue"])
        domains["included"] = domains["reported"] & (larger_evalues <= thresholds.inclusion_evalue)

    starts_region = np.diff(envelopes["region"], prepend=-1) != 0
    starts_region[offsets[:-1]] = True
    hits = {
        "evalue": evalues,
        "score": scored.scores[rows],
        "bias": scored.biases[rows],
        "target_length": labels.lengths[indices],
        "is_reverse": labels.is_reverse[indices],
        "expected_domains": scored.expected_domains[rows],
        "region_count": sum_rows(starts_region, offsets),
        "multidomain_region_count": sum_rows(starts_region * envelopes["is_multidomain"], offsets),
    }
    paths = scored.paths.take(envelope_rows) if len(scored.paths.lengths) else scored.paths
    return HitTable(
        model, labels.names[indices], labels.descriptions[indices], hits, domains, offsets, paths
    )
