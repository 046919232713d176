"""The default model's parameter file as score arrays, in -0.001 kcal/mol."""

from typing import Any

import numpy as np

from strandwise.rna.model.nucleotides import CODE_COUNT, encode_bases

# 1.75 RT in kcal/mol, which multiplies ln(size / largest tabulated size).
EXTRAPOLATION_COEFFICIENT = 1.079


def to_scores(kcal: Any) -> np.ndarray:
    return np.round(-1000 * np.array(kcal, float))


def _build_base_table(rows: dict[str, Any]) -> np.ndarray:
    """Return a table indexed by base codes, from rows keyed by one pair ("AU") or two ("AU_CG").

    A non-canonical pair scores minus infinity. An unknown unpaired base scores 0.
    """
    first_key, first_row = next(iter(rows.items()))
    pair_axis_count, base_axis_count = len(first_key.replace("_", "")), np.ndim(first_row)
    table = np.full((CODE_COUNT,) * (pair_axis_count + base_axis_count), -np.inf)
    for key, kcal in rows.items():
        table[encode_bases(key.replace("_", ""))] = (
            np.pad(to_scores(kcal), (0, 1)) if base_axis_count else to_scores(kcal)
        )
    return table


class EnergyParameters:
    """`arrays` maps each table name, and "group.name" for each scalar, to its scores."""

    def __init__(self, tables: dict[str, Any]) -> None:
        self.arrays = {name: _build_base_table(rows) for name, rows in tables["by_pair"].items()}
        self.arrays |= {name: to_scores(kcal) for name, kcal in tables["by_size"].items()}
        self.arrays |= {
            name: np.append(to_scores(kcal), 0) for name, kcal in tables["by_base"].items()
        }
        for group in ("helix", "multiloop", "knot", "compact"):
            self.arrays |= {
                f"{group}.{name}": to_scores(kcal) for name, kcal in tables[group].items()
            }
        self.arrays["band_loop"] = to_scores(tables["band_loop"])
        self.special_hairpins = {
            loop: int(to_scores(kcal)) for loop, kcal in tables["hairpins"].items()
        }

    def get_by_size(self, table: str, sizes: Any) -> Any:
        """Return the scores of `table` at `sizes`, extrapolated beyond its last entry."""
        tabulated = self.arrays[table]
        scores = tabulated[np.clip(sizes, 0, len(tabulated) - 1)]
        return scores + self.extrapolate_size(table, sizes)

    def extrapolate_size(self, table: str, sizes: Any) -> Any:
        """Return the Jacobson-Stockmayer term for sizes beyond `table`. Asymmetry has none."""
        growth = np.log(np.maximum(sizes / (len(self.arrays[table]) - 1), 1))
        return 10 * np.round(-100 * EXTRAPOLATION_COEFFICIENT * growth * (table != "asymmetry"))
