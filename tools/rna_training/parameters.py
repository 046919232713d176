"""The model's parameters as one vector, with its Gaussian prior, its constraints and its file."""

import itertools
import tomllib

import numpy as np

from strandwise.rna.kernels.loop_decomposition import MAX_BAND_LOOP_SIZE
from strandwise.rna.model.default.loop_energies import get_side_table
from strandwise.rna.model.nucleotides import CANONICAL_PAIRS
from tools.rna_training.prior import build_prior_tables

TWO_PAIR_TABLES = ("by_pair.stack", "by_pair.interior_1x1", "by_pair.band_stack")
# The prior's standard deviation of one entry in kcal/mol, where it differs from the default.
TABLE_DEVIATION, SCALAR_DEVIATION = 0.2, 3.0
DEVIATIONS = {
    "by_pair.stack": 0.15,
    "by_pair.band_stack": 0.1,
    "by_base.loop1_bases": 0.1,
    "by_base.loop3_bases": 0.1,
    "by_size.knot_span": 0.01,
    "multiloop.unpaired": 0.1,
    "knot.unpaired": 0.1,
    "hairpins": 0.4,
}
# Each size table is non-decreasing from this size. Smaller loops have measured irregularities.
MIN_MONOTONIC_SIZES = {
    "hairpin": 8,
    "bulge": 2,
    "interior": 8,
    "asymmetry": 0,
    "loop1": 4,
    "loop3": 6,
    "knot_span": 0,
}
# (larger, smaller): in `fold`'s grammar a pseudoknot may absorb the branches and bases beside it.
ORDERED_SCALARS = [
    ("knot.unpaired", "multiloop.unpaired"),
    ("knot.helix", "multiloop.helix"),
    ("knot.helix", "helix.exterior"),
    ("knot.in_multiloop", "knot.exterior"),
    ("knot.in_knot", "knot.in_multiloop"),
]

HEADER = """\
# The default model's energies, in kcal/mol, in the layout that tools/rna_training writes.
# docs/rna-model.md says what each table is for and how it was fitted.
#
# The prior of the fit is Turner's 2004 rules (Mathews et al., PNAS 101:7287) and the pseudoknot
# terms of Dirks and Pierce (J. Comput. Chem. 24:1664) as refitted by Andronescu, Pop and Condon
# (RNA 16:26). The structures are from Rfam 14.9 (Kalvari et al., 2021), the PDB (as extracted by
# Serdakov et al., 2026), PseudoBase (van Batenburg et al., 2000), RNA STRAND (Andronescu et al.,
# 2008) and ArchiveII (Sloma and Mathews, 2016).
#
# A key is one pair or two: the outer one, then the inner one read from inside the loop. Rows and
# columns are the bases A, C, G, U, and sizes count from 0. `band_loop` is indexed by the
# numbers of unpaired bases on the 5' and on the 3' side.
"""


def _mirror(table: np.ndarray) -> np.ndarray:
    """Return a two-pair table as read from the loop's other pair."""
    return table.transpose(1, 0, *range(table.ndim - 1, 1, -1))


class ParameterSpace:
    """Maps the tables to a vector. Mirror images share one index, and infinite entries have -1.

    Attributes:
        indices: For each table, the vector index of each entry.
        prior_mean: The published values.
    """

    def __init__(self) -> None:
        tables, self.hairpins = build_prior_tables()
        self.indices, self.size = {}, 0
        for key, table in tables.items():
            labels = np.arange(table.size).reshape(table.shape)
            if key in TWO_PAIR_TABLES:
                labels = np.minimum(labels, _mirror(labels))
            is_finite, self.indices[key] = np.isfinite(table), np.full(table.shape, -1)
            distinct, inverse = np.unique(labels[is_finite], return_inverse=True)
            self.indices[key][is_finite] = self.size + inverse
            self.size += len(distinct)
        self.prior_mean = self._pack(tables)

    def _pack(self, tables: dict[str, np.ndarray]) -> np.ndarray:
        values = np.zeros(self.size + 1)
        for key, indices in self.indices.items():
            values[indices] = np.reshape(tables[key], indices.shape)
        return values[:-1]

    def build_prior_covariance(self) -> np.ndarray:
        """Return the covariance. Tables, rows and runs of sizes also move together, so that rare
        entries learn from common ones."""
        covariance, mean = np.zeros((self.size + 1,) * 2), np.append(self.prior_mean, 0)

        def add_direction(indices, amounts) -> None:
            indices, amounts = np.broadcast_arrays(indices, amounts)
            distinct, first = np.unique(indices, return_index=True)
            covariance[np.ix_(distinct, distinct)] += np.outer(
                amounts.flat[first], amounts.flat[first]
            )

        nested_count = self.indices["band_loop"].min()  # the nested tables come first
        add_direction(np.arange(nested_count), 0.3 * mean[:nested_count])  # their overall scale
        add_direction(self.indices["by_pair.band_stack"], 0.4 * mean[self.indices["by_pair.stack"]])
        for key, indices in self.indices.items():
            deviation = DEVIATIONS.get(key, TABLE_DEVIATION if indices.ndim else SCALAR_DEVIATION)
            covariance[indices, indices] += deviation**2
            if indices.ndim:
                add_direction(indices, 2 * deviation)
            if key.startswith("by_size."):
                for size in range(1, indices.size):
                    add_direction(indices[size:], 0.2 if key.endswith("span") else 0.6 / size**0.8)
                add_direction(indices, 0.3 * mean[indices])
            elif key == "band_loop":
                add_direction(indices, 0.15 * np.add(*np.indices(indices.shape)))
            elif key.startswith("by_pair."):
                add_direction(indices, 0.3 * mean[indices])
                pair_axes = 2 if key in TWO_PAIR_TABLES else 1
                if indices.ndim > 1:
                    for row in indices:
                        add_direction(row, deviation)
                if indices.ndim > pair_axes:
                    for bases in np.ndindex(indices.shape[pair_axes:]):
                        add_direction(indices[..., *bases], 1.5 * deviation)
        return covariance[:-1, :-1]

    def list_constraints(self) -> list[tuple[int | None, int | None, dict[int, float]]]:
        """Return (larger, smaller, extra), for values[larger] + extra . values >= values[smaller].

        None stands for 0. The constraints keep every loop's energy bounded below as it grows, and
        make each structure's stated energy that of its best derivation in `fold`'s grammar.
        """
        indices, constraints = self.indices, []
        for key in ("multiloop.unpaired", "by_base.loop1_bases", "by_base.loop3_bases"):
            constraints += [(index, None, {}) for index in indices[key].flat]
        for name, min_size in MIN_MONOTONIC_SIZES.items():
            sizes = indices[f"by_size.{name}"][min_size:]
            constraints += [(larger, smaller, {}) for smaller, larger in itertools.pairwise(sizes)]
        constraints += [(int(indices[a]), int(indices[b]), {}) for a, b in ORDERED_SCALARS]
        bonuses = [*indices["by_pair.coaxial"].flat, int(indices["compact.spacer"])]
        bonuses += [indices["by_size.loop1"][0], indices["by_size.loop3"][0]]
        # A neighbouring base never costs more than the end of the sequence, which adds nothing.
        for name in ("dangle5", "dangle3", "band_outer5", "band_outer3"):
            bonuses += indices[f"by_pair.{name}"].flat
        constraints += [(None, index, {}) for index in bonuses]
        band, unpaired = int(indices["knot.band"]), int(indices["knot.unpaired"])
        for (x, y), index in np.ndenumerate(indices["band_loop"]):
            constraints.append((band, index, {unpaired: x + y}))
        return constraints

    def build_constraint_matrix(self) -> np.ndarray:
        """Return the matrix whose product with a feasible vector is non-negative."""
        constraints = self.list_constraints()
        matrix = np.zeros((len(constraints), self.size))
        for row, (larger, smaller, extra) in zip(matrix, constraints, strict=True):
            for index, factor in [(larger, 1), (smaller, -1), *extra.items()]:
                if index is not None:
                    row[index] += factor
        shapes = itertools.product(range(MAX_BAND_LOOP_SIZE + 1), repeat=2)
        band_loops = [
            self._compare_band_loop(x, y) for x, y in shapes if 0 < x + y <= MAX_BAND_LOOP_SIZE
        ]
        return np.vstack([matrix, *band_loops])

    def _compare_band_loop(self, x: int, y: int) -> np.ndarray:
        """Return the mean over all bases of a band loop's energy less that of the nested loop.

        The list of stems omits most of those with several loops, so the examples alone would make
        such loops too cheap.
        """
        indices = self.indices
        ends = (
            "helix_end",
            "helix_end",
            "band_inner5",
            "band_inner3",
            "band_outer5",
            "band_outer3",
        )
        band_terms = [indices["band_loop"][x, y], *(indices[f"by_pair.{name}"] for name in ends)]
        if x + y == 1:
            nested_terms = [indices["by_pair.stack"], indices["by_size.bulge"][1]]
        elif x == y == 1:
            nested_terms = [indices["by_pair.interior_1x1"]]
        else:
            nested_terms = [
                indices[f"by_pair.{get_side_table(*sides)}"] for sides in ((x, y), (y, x))
            ]
            nested_terms.append(indices["by_size.interior" if x and y else "by_size.bulge"][x + y])
            if x and y:
                nested_terms.append(indices["by_size.asymmetry"][abs(x - y)])
        row = np.zeros(self.size)
        for sign, terms in ((1, band_terms), (-1, nested_terms)):
            for term in terms:
                np.add.at(row, term, sign / term.size)
        return row

    def round_values(self, values: np.ndarray) -> np.ndarray:
        """Round to the file's precision, keeping the constraints."""
        values = np.append(values.round(3), 0)
        for larger, smaller, extra in self.list_constraints():
            if larger is None or extra:
                bound = 0 if larger is None else values[larger]
                bound += sum(values[index] * factor for index, factor in extra.items())
                values[smaller] = min(values[smaller], bound)
            else:
                values[larger] = max(values[larger], 0 if smaller is None else values[smaller])
        return values[:-1]

    def format_toml(self, values: np.ndarray) -> str:
        """Return the parameter file of `values`."""
        values = np.append(self.round_values(values) + 0.0, np.inf)

        def format_array(indices: np.ndarray) -> str:
            if indices.ndim == 0:
                return f"{values[indices]:6.3f}"
            return f"[{', '.join(map(format_array, indices))}]"

        def format_rows(rows) -> str:
            return "[\n" + "".join(f"    {row},\n" for row in rows) + "]"

        sections: dict[str, list[str]] = {"": []}
        for key, indices in self.indices.items():
            section, _, name = key.rpartition(".")
            if key == "hairpins":
                sections[key] = [
                    f"{loop} = {format_array(index)}"
                    for loop, index in zip(self.hairpins, indices, strict=True)
                ]
            elif section == "by_pair":
                sections[key] = [
                    "_".join(CANONICAL_PAIRS[pair] for pair in pairs)
                    + " = "
                    + format_array(indices[pairs])
                    for pairs in np.ndindex(indices.shape[: 2 if key in TWO_PAIR_TABLES else 1])
                ]
            else:
                text = format_array(indices).strip()
                if section == "by_size":
                    text = format_rows(
                        format_array(indices[start : start + 11])[1:-1]
                        for start in range(0, len(indices), 11)
                    )
                elif indices.ndim == 2:
                    text = format_rows(map(format_array, indices))
                sections.setdefault(section, []).append(f"{name} = {text}")
        blocks = (
            "\n".join([f"[{name}]" if name else HEADER, *lines]) for name, lines in sections.items()
        )
        return "\n\n".join(blocks) + "\n"

    def parse_toml(self, text: str) -> np.ndarray:
        """Return the vector of a file that `format_toml` wrote."""
        document, tables = tomllib.loads(text), {}
        for key in self.indices:
            section, _, name = key.rpartition(".")
            table = document[section][name] if section else document[name]
            tables[key] = list(table.values()) if isinstance(table, dict) else table
        return self._pack(tables)
