"""Writers of search results: a readable table, and HMMER's tabular formats."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from strandwise.columns.ragged_array import compute_offsets, expand_row_indices, sum_rows
from strandwise.columns.row_formatter import format_columns, format_rows, join_row_groups
from strandwise.columns.string_array import StringArray
from strandwise.hmm.formats.domain_alignments import format_domain_alignments
from strandwise.hmm.model.hit_table import HitTable
from strandwise.io import ENCODING_ERRORS

_SCORE_FIELDS = " {:>9.2g} {:>6.1f} {:>5.1f}"
_TARGET_TEMPLATE = (
    "{:<20} {:<10} {:<20} {:<10}" + _SCORE_FIELDS * 2 + " {:>5.1f}" + " {:>3}" * 7 + " {}\n"
)
_TARGET_LABELS = (
    *("# target name", "accession", "query name", "accession", "E-value", "score", "bias"),
    *("E-value", "score", "bias", "exp", "reg", "clu", "ov", "env", "dom", "rep", "inc"),
)
_DOMAIN_TEMPLATE = (
    "{:<20} {:<10} {:>5} {:<20} {:<10} {:>5}" + _SCORE_FIELDS + " {:>3} {:>3} {:>9.2g}"
)
_DOMAIN_TEMPLATE += _SCORE_FIELDS + " {:>5}" * 6 + " {:>4.2f} {}\n"
_DOMAIN_LABELS = (
    *("# target name", "accession", "tlen", "query name", "accession", "qlen", "E-value", "score"),
    *("bias", "#", "of", "c-Evalue", "i-Evalue", "score", "bias", *("from", "to") * 3, "acc"),
)
_NUCLEOTIDE_TEMPLATE = (
    "{:<20} {:<10} {:<20} {:<10}" + " {:>7}" * 7 + " {:>6}" + _SCORE_FIELDS + " {}\n"
)
_NUCLEOTIDE_LABELS = (
    *("# target name", "accession", "query name", "accession", "hmmfrom", "hmm to", "alifrom"),
    *("ali to", "envfrom", "env to", "sq len", "strand", "E-value", "score", "bias"),
)
_STRANDS = StringArray.from_rows(["+", "-"])
_MAX_COLUMN_WIDTH = 40


def _format_heading(template: str, *labels: str) -> bytes:
    return re.sub(r"\.\d[fg]", "", template).format(*labels).encode()


def _round_evalues(evalues: np.ndarray) -> np.ndarray:
    """Round to two significant digits."""
    scales = 10 ** np.floor(np.log10(np.maximum(evalues, 1e-300)))
    return np.where(evalues > 1e-300, (evalues / scales).round(1) * scales, evalues)


def _get_score_columns(columns: dict[str, np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """Return E-value, score and bias, rounded because each distinct value is formatted once."""
    bits = (columns[name][rows].round(1) + 0.0 for name in ("score", "bias"))  # + 0.0 clears -0.0
    return [_round_evalues(columns["evalue"][rows]), *bits]


def _get_name_columns(table: HitTable, rows: np.ndarray) -> tuple[StringArray, ...]:
    """Return the target's name and accession, the model's, and the target's description."""
    constants = StringArray.from_rows(["-", table.model.name, table.model.accession or "-"])
    descriptions = table.descriptions.where(table.descriptions.lengths > 0, "-")
    constant_columns = (constants[np.full(len(rows), index)] for index in range(len(constants)))
    return table.names[rows], *constant_columns, descriptions[rows]


def _format_protein_table(tables: Iterable[HitTable]) -> Iterator[bytes]:
    """Yield hmmsearch's `--tblout`."""
    yield _format_heading(_TARGET_TEMPLATE, *_TARGET_LABELS, "description of target")
    for table in tables:
        hits, domains, offsets, rows = (
            table.hits,
            table.domains,
            table.domain_offsets,
            np.arange(len(table)),
        )
        *names, descriptions = _get_name_columns(table, rows)
        domain_counts = np.diff(offsets)
        yield format_rows(
            _TARGET_TEMPLATE,
            *names,
            *_get_score_columns(hits, rows),
            *_get_score_columns(domains, _find_best_domains(table)),
            hits["expected_domains"].round(1),
            hits["region_count"],
            hits["multidomain_region_count"],
            np.zeros_like(domain_counts),  # envelopes never overlap
            domain_counts,
            domain_counts,
            sum_rows(domains["reported"], offsets),
            sum_rows(domains["included"], offsets),
            descriptions,
        )


def _format_nucleotide_table(tables: Iterable[HitTable]) -> Iterator[bytes]:
    """Yield nhmmer's `--tblout`, whose coordinates are 1-based and inclusive."""
    yield _format_heading(_NUCLEOTIDE_TEMPLATE, *_NUCLEOTIDE_LABELS, "description of target")
    for table in tables:
        rows = np.arange(len(table))
        *names, descriptions = _get_name_columns(table, rows)
        yield format_rows(
            _NUCLEOTIDE_TEMPLATE,
            *names,
            table.domains["model_start"] + 1,
            table.domains["model_end"],
            *table.get_inclusive_range(rows),
            *table.get_inclusive_range(rows, "envelope_"),
            table.hits["target_length"],
            _STRANDS[table.hits["is_reverse"].astype(int)],
            *_get_score_columns(table.hits, rows),
            descriptions,
        )


def format_target_table(tables: Iterable[HitTable], is_nucleic: bool = False) -> Iterator[bytes]:
    """Yield the `--tblout` of hmmsearch, or of nhmmer."""
    return _format_nucleotide_table(tables) if is_nucleic else _format_protein_table(tables)


def format_domain_table(tables: Iterable[HitTable]) -> Iterator[bytes]:
    """Yield HMMER's `--domtblout`, whose coordinates are 1-based and inclusive."""
    yield _format_heading(_DOMAIN_TEMPLATE, *_DOMAIN_LABELS, "description of target")
    for table in tables:
        hits, domains, rows = table.hits, table.domains, np.flatnonzero(table.domains["reported"])
        hit_rows = expand_row_indices(table.domain_offsets)[rows]
        domain_counts = sum_rows(domains["reported"], table.domain_offsets)
        names = _get_name_columns(table, hit_rows)
        coordinates = [
            domains[f"{prefix}{edge}"][rows] + (edge == "start")
            for prefix in ("model_", "", "envelope_")
            for edge in ("start", "end")
        ]
        yield format_rows(
            _DOMAIN_TEMPLATE,
            *names[:2],
            hits["target_length"][hit_rows],
            *names[2:4],
            np.full(len(rows), len(table.model)),
            *_get_score_columns(hits, hit_rows),
            np.arange(1, len(rows) + 1) - compute_offsets(domain_counts)[hit_rows],
            domain_counts[hit_rows],
            _round_evalues(domains["conditional_evalue"][rows]),
            *_get_score_columns(domains, rows),
            *coordinates,
            domains["accuracy"][rows].round(2),
            names[4],
        )


def _find_best_domains(table: HitTable) -> np.ndarray:
    offsets = table.domain_offsets
    return np.lexsort((-table.domains["score"], expand_row_indices(offsets)))[offsets[:-1]]


def _format_model_section(table: HitTable, show_alignments: bool) -> bytes:
    model, domains = table.model, table.domains
    # The significant domains are listed, or the best one of a hit that has none.
    is_listed, best_domains = domains["included"].copy(), _find_best_domains(table)
    is_listed[best_domains] = domains["reported"][best_domains]
    intervals = format_columns("{}-{},", domains["start"][is_listed], domains["end"][is_listed])
    interval_offsets = compute_offsets(sum_rows(is_listed, table.domain_offsets))
    intervals = join_row_groups(intervals, interval_offsets, separator_length=1)
    intervals = intervals.where(intervals.lengths > 0, "-")
    if model.alphabet.is_nucleic:
        intervals = format_columns(
            "{}({})", intervals, _STRANDS[table.hits["is_reverse"].astype(int)]
        )
    name_width, interval_width = (
        np.clip(column.lengths.max(), len(label), _MAX_COLUMN_WIDTH)
        for column, label in ((table.names, "target"), (intervals, "domains"))
    )
    left_template = f"{{:>9.2g}} {{:>7.1f}} {{:>5.1f}}  {{:<{name_width}}}  "
    right_template = f"{{:<{interval_width}}}  {{}}"
    right_parts = format_columns(right_template, intervals, table.descriptions)
    right_parts = right_parts.where(table.descriptions.lengths > 0, intervals)  # no trailing spaces
    title = f"{model.name} ({len(model)} nodes): {len(table)} hit{'s' * (len(table) > 1)}\n"
    labels = "E-value", "score", "bias", "target", "domains", "description"
    heading = _format_heading(left_template + right_template + "\n", *labels)
    scores = _get_score_columns(table.hits, np.arange(len(table)))
    lines = format_rows(left_template + "{}\n", *scores, table.names, right_parts)
    alignments = "".join(format_domain_alignments(table, is_listed)) if show_alignments else ""
    return (
        title.encode("utf-8", ENCODING_ERRORS)
        + heading
        + lines
        + alignments.encode("utf-8", ENCODING_ERRORS)
    )


def format_readable_table(
    tables: Iterable[HitTable], show_alignments: bool = False
) -> Iterator[bytes]:
    """Yield a section for each model that has hits. Coordinates are 0-based and half-open."""
    sections = (_format_model_section(table, show_alignments) for table in tables)
    yield b"\n".join(sections) or b"No hits.\n"


def format_iteration_summary(query: str, included_counts: list[int], converged: bool) -> bytes:
    counts, state = (
        ", ".join(map(str, included_counts)),
        "converged" if converged else "not converged",
    )
    return f"{query}: significant hits by round: {counts} ({state})\n".encode(
        "utf-8", ENCODING_ERRORS
    )
