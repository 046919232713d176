"""The results of the public functions. Coordinates are 0-based and half-open; scores are bits."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets
from strandwise.errors import InputError
from strandwise.hmm.formats.domain_alignments import build_display_lines
from strandwise.hmm.formats.msa_writer import AlignmentFormatter, resolve_alignment_format
from strandwise.hmm.model.domain_paths import DomainPaths
from strandwise.hmm.model.hit_table import HitTable
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.state_paths import StatePaths
from strandwise.hmm.model.training_history import Cycle
from strandwise.io.atomic_write import open_binary_output
from strandwise.io.plotting import save_figure
from strandwise.results import Results
from strandwise.seq import SequenceBatch

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Row:
    """One sequence of a multiple alignment.

    Attributes:
        name: The first word of the sequence's header.
        description: The rest of the header.
        aligned: Upper case and `-` in match columns, and lower case and `.` in insert columns.
        posteriors: For each residue its posterior probability in tenths, with `*` from 0.95.
        bits: The Forward score of the sequence.
    """

    name: str
    description: str
    aligned: str
    posteriors: str
    bits: float


@dataclass(frozen=True, eq=False)
class Alignment:
    """A multiple alignment to a model. Iteration yields a `Row` per sequence, in input order.

    Attributes:
        records: The unaligned sequences.
        paths: Their state paths.
        consensus: The model's consensus, with one residue per match column.
        name: The ID line of its Stockholm form, if any.
    """

    records: SequenceBatch = field(repr=False)
    paths: StatePaths = field(repr=False)
    consensus: str
    name: str = ""

    @functools.cached_property
    def _formatter(self) -> AlignmentFormatter:
        return AlignmentFormatter(self.records, self.paths, len(self.consensus), self.name)

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Row]:
        names, descriptions = self._formatter.names_and_descriptions
        residues = map(bytes.decode, self._formatter.iter_residue_rows())
        posteriors = map(bytes.decode, self._formatter.iter_posterior_rows())
        return map(Row, names, descriptions, residues, posteriors, self.paths.bits.tolist())

    def to_dataframe(self) -> "pandas.DataFrame":
        """Return a pandas DataFrame with a column for each field of `Row`."""
        return Results(Row, self).to_dataframe()

    def iter_chunks(self, format: str = "stockholm") -> Iterator[bytes]:
        """Format the alignment incrementally.

        Args:
            format: `stockholm`, `a2m`, `a3m` or `fasta`.

        Returns:
            The text, in chunks of a few megabytes.

        Raises:
            InputError: The format is unknown.
        """
        return self._formatter.iter_chunks(format)

    def write(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Save the alignment.

        Args:
            path: The output file, which is replaced atomically.
            format: `stockholm`, `a2m`, `a3m` or `fasta`. The default follows the extension.

        Raises:
            InputError: The format is unknown, or the file cannot be written.
        """
        chunks = self.iter_chunks(resolve_alignment_format(Path(path), format))
        with open_binary_output(Path(path)) as stream:
            stream.writelines(chunks)


@dataclass(frozen=True)
class PoorFit:
    """A training sequence whose score per residue is under a quarter of the median.

    Attributes:
        index: Its position in the input, from 0.
        name: Its name.
        bits: Its score.
    """

    index: int
    name: str
    bits: float


@dataclass(frozen=True, eq=False)
class Training:
    """The result of `train`.

    Attributes:
        model: The calibrated model.
        alignment: The alignment of the training sequences, or None with `align=False`.
        names: The names of the sequences, in input order.
        scores: Their Forward scores under the model of the last cycle.
        poor_fits: The sequences that the model fits poorly, worst first.
        history: The cycles of all restarts.
        best_restart: The index of the restart that `model` comes from.
    """

    model: Model
    alignment: Alignment | None = field(repr=False)
    names: list[str] = field(repr=False)
    scores: np.ndarray = field(repr=False)
    poor_fits: list[PoorFit] = field(repr=False)
    history: list[Cycle] = field(repr=False)
    best_restart: int

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the training curves and the histogram of the scores.

        Args:
            path: An .svg, .png or .pdf file.

        Raises:
            InputError: The extension is another one, or the file cannot be written.
        """
        from strandwise.hmm.plotting.training_curves import plot_training_curves

        save_figure(plot_training_curves(self.history, self.best_restart, self.scores), Path(path))


@dataclass(frozen=True)
class DomainAlignment:
    """A domain against the model's consensus, as four strings of equal length.

    Attributes:
        consensus: The consensus residues, with `.` opposite insertions.
        midline: The residue where both agree, `+` for another positive score, else a space.
        residues: The target, with insertions in lower case and `-` for deletions.
        posteriors: Each residue's posterior probability in tenths, with `*` from 0.95.
    """

    consensus: str
    midline: str
    residues: str
    posteriors: str


@dataclass(frozen=True)
class Domain:
    """One local alignment of a target to a model.

    Attributes:
        score: The score of the target if this were its only domain, after subtracting `bias`.
        bias: The null2 correction for biased composition.
        evalue: The expected number of such domains in a random database (HMMER's i-Evalue).
        conditional_evalue: The same in the reported targets alone (HMMER's c-Evalue).
        model_start: The first aligned node.
        model_end: The end of the aligned nodes.
        start: The first aligned residue.
        end: The end of the aligned residues.
        envelope_start: The start of the region that holds the domain's posterior probability.
        envelope_end: The end of that region.
        accuracy: The mean posterior probability of the envelope's residues.
        reported: Whether the domain meets the reporting threshold.
        included: Whether it meets the inclusion threshold, and so is significant.
        alignment: Its alignment, if the search had `alignments=True`.
    """

    score: float
    bias: float
    evalue: float
    conditional_evalue: float
    model_start: int
    model_end: int
    start: int
    end: int
    envelope_start: int
    envelope_end: int
    accuracy: float
    reported: bool = True
    included: bool = True
    alignment: DomainAlignment | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Hit:
    """A protein that matches a model, or one copy of a nucleotide model in a target.

    Attributes:
        model: The model's name.
        model_accession: The model's accession, or an empty string.
        model_length: The model's number of nodes.
        target: The target's name.
        target_length: The target's number of residues.
        description: The rest of the target's header.
        evalue: The expected number of targets with at least this score in a random database.
        score: The Forward score, after subtracting `bias`.
        bias: The null2 correction for biased composition.
        expected_domains: The posterior mean number of domains.
        domains: All domains in target order, including those that are not `reported`.
        strand: `-` for a copy on the reverse strand, else `+`. Coordinates are on the forward one.
    """

    model: str
    model_accession: str
    model_length: int
    target: str
    target_length: int
    description: str
    evalue: float
    score: float
    bias: float
    expected_domains: float
    domains: tuple[Domain, ...]
    strand: str = "+"

    @property
    def best_domain(self) -> Domain:
        """The domain with the highest score."""
        return max(self.domains, key=lambda domain: domain.score)


def unpack_hits(table: HitTable) -> Iterator[Hit]:
    """Convert a table's columns to objects."""
    model, columns = table.model, {name: values.tolist() for name, values in table.hits.items()}
    domain_columns = [table.domains[item.name].tolist() for item in dataclasses.fields(Domain)[:-1]]
    if table.has_paths:
        domain_columns.append(list(itertools.starmap(DomainAlignment, build_display_lines(table))))
    domains, domain_counts = map(Domain, *domain_columns), np.diff(table.domain_offsets).tolist()
    columns["domains"] = [tuple(itertools.islice(domains, count)) for count in domain_counts]
    columns["strand"] = ["-" if is_reverse else "+" for is_reverse in columns["is_reverse"]]
    columns |= {"target": table.names.tolist(), "description": table.descriptions.tolist()}
    rows = zip(*(columns[item.name] for item in dataclasses.fields(Hit)[3:]), strict=True)
    return (Hit(model.name, model.accession, len(model), *row) for row in rows)


def build_hit_alignment(
    model: Model, table: HitTable | None, query: tuple[str, DomainPaths] | None = None
) -> Alignment:
    """Align the included domains of a table with paths, after a `query` (header, path) if any."""
    headers, parts = ([query[0]], [query[1]]) if query else ([], [])
    bits = [np.nan] * len(headers)
    if table:
        rows = np.flatnonzero(table.domains["included"])
        headers += table.format_domain_headers(rows)
        parts.append(table.paths.take(rows))
        bits += table.domains["score"][rows].tolist()
    paths = DomainPaths.concatenate(parts)
    residues = np.frombuffer(bytearray(model.alphabet.decode(paths.codes), "ascii"), np.uint8)
    records = SequenceBatch(
        RaggedArray.from_strings(headers), RaggedArray(residues, compute_offsets(paths.lengths))
    )
    return Alignment(
        records,
        StatePaths(paths.nodes, paths.posterior_codes, np.array(bits)),
        model.consensus,
        model.name,
    )


def iter_hit_alignments(tables: Iterable[HitTable]) -> Iterator[Alignment]:
    """Yield the alignment of each table that has included domains."""
    for table in tables:
        if not table.has_paths:
            raise InputError("alignments of hits need search(..., alignments=True)")
        if table.domains["included"].any():
            yield build_hit_alignment(table.model, table)


class SearchResults(Results[Hit]):
    """The stream of hits that `search` returns. It can be read once, as hits or as alignments."""

    def iter_alignments(self) -> Iterator[Alignment]:
        """Yield a multiple alignment of the included domains for each model that has any.

        Rows are named `target/from-to`, 1-based and inclusive as is usual in Stockholm files.

        Raises:
            InputError: The search did not have `alignments=True`.
        """
        return iter_hit_alignments(self.iter_batches())


@dataclass(frozen=True, eq=False)
class IterativeSearch:
    """The result of `iterate` for one query.

    Attributes:
        query: The query's name.
        model: The model of the last search, with one node per residue of the query.
        alignment: The query, then the domains that the last search included.
        included_counts: The number of included hits of each search.
        converged: Whether the last search included no new target.
        table: The hits of the last search in columns, or None if there are none.
    """

    query: str
    model: Model
    alignment: Alignment = field(repr=False)
    included_counts: list[int]
    converged: bool
    table: HitTable | None = field(repr=False)

    @functools.cached_property
    def hits(self) -> list[Hit]:
        """The hits of the last search, best first."""
        return list(unpack_hits(self.table)) if self.table else []
