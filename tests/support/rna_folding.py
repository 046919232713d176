"""Shared by the RNA tests: random sequences, test models, and access to the DP matrices."""

import functools
import random
import tomllib

import numpy as np

from strandwise.rna.algorithms.compiler.program import PseudoknotMode
from strandwise.rna.algorithms.dp_tables import DpTables
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.kernels import memory_layout
from strandwise.rna.kernels.bytecode_format import MIN_FINITE_SCORE, PADDING
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import CAN_PAIR, encode_bases
from strandwise.rna.model.pair_table import build_pair_table, format_dot_bracket
from strandwise.rna.model.registry import load_model


def generate_sequence(seed, length, alphabet="ACGU"):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def _format_toml_value(value):
    if isinstance(value, dict):
        items = (f"{key} = {_format_toml_value(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    return str(value)


def _make_default_pseudoknots_cheap(tables):
    """Assign arbitrary values that satisfy the inequalities of docs/rna-model.md."""
    rng = np.random.default_rng(0)
    tables["helix"] = {"exterior": 0.07, "lone_pair": -0.31}
    tables["multiloop"] |= {"helix": -0.2, "unpaired": 0.03}
    tables["knot"] = {"exterior": -4.1, "in_multiloop": -4, "in_knot": -3.3, "band": -0.4}
    tables["knot"] |= {"unpaired": 0.21, "helix": 0.13}
    tables["compact"]["spacer"] = -0.6
    tables["band_loop"] = rng.uniform(-0.9, -0.4, (7, 7)).round(2).tolist()
    tables["by_size"]["knot_span"] = (0.02 * np.arange(21)).round(2).tolist()
    for name in ("loop1", "loop3"):
        tables["by_size"][name] = [-0.2, *rng.uniform(-0.4, 0.8, 10).round(2).tolist()]
    for name in ("band_outer3", "band_inner5", "band_outer5", "band_inner3"):
        for pair, row in tables["by_pair"][name].items():
            tables["by_pair"][name][pair] = rng.uniform(-0.5, 0.3, np.shape(row)).round(2).tolist()


@functools.cache
def build_cheap_pseudoknot_model(name):
    """Return a model whose pseudoknots are so favourable that short sequences use every rule."""
    model = load_model(name)
    tables = tomllib.loads(model.text)
    if name == "default":
        _make_default_pseudoknots_cheap(tables)
    else:
        tables["knot"] |= {"exterior": -1, "enclosed": 0.5, "crossing": 0.3, "multiloop": 1}
    lines = (f"{key} = {_format_toml_value(value)}" for key, value in tables.items())
    return type(model)("\n".join(lines))


def _locate_gap_cells(tables, name, codes):
    """Return the indices (4, cell_count) and the offsets of the stored cells of a gap matrix."""
    storage, layout, length = tables.program.matrices[name], tables.layout, len(codes)
    min_pair_span = tables.program.min_pair_span
    i, k, l, j = np.ogrid[:length, :length, :length, :length]
    has_two_pairs = min_pair_span == 5 and name != "W"  # V, Y and Z of PKNOTS need i < k and l < j
    is_stored = (i + has_two_pairs <= k) & (k + 2 <= l) & (l + has_two_pairs <= j)
    if storage.paired_rows:
        is_stored = is_stored & CAN_PAIR[codes[k], codes[l]] & (k + min_pair_span <= l)
    i, k, l, j = indices = np.array(np.nonzero(is_stored))
    shape = memory_layout.VECTORS, memory_layout.PARTNER_CODE_COUNT, layout.stride
    starts = layout.offsets[: np.prod(shape)].reshape(shape)[:, :, PADDING - 1 :]
    partner_code = codes[l] if storage.paired_rows else memory_layout.ANY_BASE
    row_offsets = starts[memory_layout.ROWS, partner_code, k]
    plane_offsets = starts[memory_layout.PLANES + storage.paired_rows, memory_layout.ANY_BASE, l]
    return indices, layout.get_cell_offsets(name, i, j) + plane_offsets + row_offsets


def compute_finite_cells(model, sequence, matrix_names, schedule=None):
    """Fill `sequence`, and return {matrix name: {indices: score}} for the finite cells."""
    codes, cells = np.array(encode_bases(sequence)), {}
    tables = DpTables(model, FoldInput(codes, 0, len(codes)), PseudoknotMode.FILLED)
    with tables.fill(schedule or ThreadSchedule()):
        for name in matrix_names:
            if tables.program.matrices[name].axes == "ij":
                indices = np.array(np.triu_indices(len(codes), model.min_pair_span))
                offsets = tables.layout.get_cell_offsets(name, *indices)
            else:
                indices, offsets = _locate_gap_cells(tables, name, codes)
            scores = tables.cells[offsets]
            is_finite = scores > MIN_FINITE_SCORE
            keys = map(tuple, indices.T[is_finite].tolist())
            cells[name] = dict(zip(keys, scores[is_finite].tolist(), strict=True))
    return cells


def enumerate_pair_lists(sequence, min_pair_span=4, first_position=0, pairs=()):
    """Yield every set of canonical pairs on `sequence`, crossing or not."""
    codes = encode_bases(sequence)
    yield list(pairs)
    paired_positions = {position for pair in pairs for position in pair}
    for i in range(first_position, len(sequence)):
        for j in range(i + min_pair_span, len(sequence)):
            if CAN_PAIR[codes[i], codes[j]] and not {i, j} & paired_positions:
                yield from enumerate_pair_lists(sequence, min_pair_span, i + 1, (*pairs, (i, j)))


def format_pairs(pairs, length):
    """Return the dot-bracket string of a list of pairs."""
    return format_dot_bracket(build_pair_table(pairs, length))
