"""Writers of multiple alignments: Stockholm, A2M, A3M and aligned FASTA.

Rows are generated a few megabytes at a time, since an alignment can be far larger than its input.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from strandwise.errors import InputError
from strandwise.hmm.kernels.msa_columns import scatter_symbols
from strandwise.hmm.model.state_paths import ColumnLayout, StatePaths
from strandwise.io import ENCODING_ERRORS
from strandwise.io.files import get_extension
from strandwise.parallel import group_by_cost
from strandwise.seq import SequenceBatch
from strandwise.seq.formats.stockholm import STOCKHOLM_HEADER, make_valid_row_names
from strandwise.seq.record_names import get_names_and_descriptions

_EXTENSIONS = {
    "stockholm": (".sto", ".stk", ".sth", ".stockholm"),
    "a2m": (".a2m",),
    "a3m": (".a3m",),
    "fasta": (".afa", ".fa", ".fas", ".fasta", ".faa", ".fna", ".mfa", ".afasta"),
}
FORMATS_WITH_ALIGNED_INSERTIONS = ("stockholm", "fasta")
POSTERIOR_SYMBOLS = b"0123456789*"
_CHUNK_BYTES = 1 << 22

# Translation tables for `scatter_symbols`: one row for matched residues, one for inserted ones.
_ALL_BYTES = bytes(range(256))
_UPPER_CASE = np.array([list(_ALL_BYTES.upper())] * 2, np.uint8)
_CASE_BY_STATE = np.array([list(_ALL_BYTES.upper()), list(_ALL_BYTES.lower())], np.uint8)
# In A2M, O denotes a free insertion module, and `*` has no lower case.
_A2M_SYMBOLS = _CASE_BY_STATE[:, list(bytes.maketrans(b"Oo*", b"XXX"))].copy()
_POSTERIOR_TABLE = np.array([list(POSTERIOR_SYMBOLS.ljust(256))] * 2, np.uint8)


def resolve_alignment_format(path: Path | None, format: str | None = None) -> str:
    """Return `format` if given, else the format of the extension, or Stockholm for a stream."""
    if format is not None:
        if format not in _EXTENSIONS:
            raise InputError(f"format must be one of {', '.join(_EXTENSIONS)}, not {format!r}")
        return format
    if path is None or str(path) == "-" or (path.exists() and not path.is_file()):
        return "stockholm"
    for name, extensions in _EXTENSIONS.items():
        if get_extension(path) in extensions:
            return name
    raise InputError(
        f"{path}: an alignment's extension must be .sto, .a2m, .a3m or .afa; or use --format"
    )


class AlignmentFormatter:
    """The text of `records` aligned along `paths` through a model of `node_count` nodes."""

    def __init__(
        self, records: SequenceBatch, paths: StatePaths, node_count: int, name: str = ""
    ) -> None:
        self._records, self._paths, self._name = records, paths, name
        self._layout = ColumnLayout(paths.nodes, records.sequences.offsets, node_count)

    @functools.cached_property
    def names_and_descriptions(self) -> list[list[str]]:
        columns = get_names_and_descriptions(self._records, np.arange(len(self._records)))
        return [column.tolist() for column in columns]

    def _iter_rows(
        self, symbols: np.ndarray, translation: np.ndarray, gaps: bytes
    ) -> Iterator[bytes]:
        """Yield aligned rows. `gaps` is the gap symbol of match columns, then of insert columns."""
        layout = self._layout
        empty_row = np.where(layout.is_match_column, gaps[0], gaps[1]).astype(np.uint8)
        rows_per_chunk = _CHUNK_BYTES // len(empty_row) + 1
        for start in range(0, len(self._records), rows_per_chunk):
            offsets = layout.offsets[start : start + rows_per_chunk + 1]
            rows = np.tile(empty_row, (len(offsets) - 1, 1))
            columns = layout.compute_columns(start, start + rows_per_chunk)
            scatter_symbols(offsets, columns, layout.nodes, symbols, translation, rows)
            yield from (row.tobytes() for row in rows)

    def iter_residue_rows(self) -> Iterator[bytes]:
        """Yield upper case and `-` in match columns, and lower case and `.` in insert columns."""
        return self._iter_rows(self._records.sequences.data, _CASE_BY_STATE, b"-.")

    def iter_posterior_rows(self) -> Iterator[bytes]:
        return self._iter_rows(self._paths.posterior_codes, _POSTERIOR_TABLE, b"..")

    def _iter_fasta_records(self, format: str) -> Iterator[bytes]:
        records = self._records
        translation, gaps = (_UPPER_CASE, b"--") if format == "fasta" else (_A2M_SYMBOLS, b"-.")
        headers, offsets = records.headers.data.tobytes(), records.headers.offsets.tolist()
        for index, row in enumerate(self._iter_rows(records.sequences.data, translation, gaps)):
            header = (
                headers[offsets[index] : offsets[index + 1]] or records.get_name(index).encode()
            )
            yield b">%b\n%b\n" % (header, row.replace(b".", b"") if format == "a3m" else row)

    def _iter_stockholm_lines(self) -> Iterator[bytes]:
        original_names, descriptions = self.names_and_descriptions
        names = [
            name.encode("utf-8", ENCODING_ERRORS) for name in make_valid_row_names(original_names)
        ]
        width = max(map(len, names), default=0) + len("#=GR  PP")
        yield f"{STOCKHOLM_HEADER} 1.0\n".encode()
        if self._name:
            yield f"#=GF ID {self._name}\n".encode("utf-8", ENCODING_ERRORS)
        for name, description in zip(names, descriptions, strict=True):
            if description:
                yield b"#=GS %b DE %b\n" % (name, description.encode("utf-8", ENCODING_ERRORS))
        yield b"\n"
        rows = zip(names, self.iter_residue_rows(), self.iter_posterior_rows(), strict=True)
        for name, residues, posteriors in rows:
            yield b"%-*b %b\n%-*b %b\n" % (
                width,
                name,
                residues,
                width,
                b"#=GR %b PP" % name,
                posteriors,
            )
        reference = np.where(self._layout.is_match_column, ord("x"), ord(".")).astype(np.uint8)
        yield b"%-*b %b\n//\n" % (width, b"#=GC RF", reference.tobytes())

    def iter_chunks(self, format: str) -> Iterator[bytes]:
        is_stockholm = resolve_alignment_format(None, format) == "stockholm"
        lines = self._iter_stockholm_lines() if is_stockholm else self._iter_fasta_records(format)
        return map(b"".join, group_by_cost(lines, _CHUNK_BYTES, len))
