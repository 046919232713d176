"""The mean of the prior: published energies in kcal/mol.

Nested loops follow Turner's 2004 rules (Mathews et al., 2004), read from ViennaRNA. Pseudoknot
terms start near those of Dirks and Pierce (2003) as refitted by Andronescu et al. (2010).
"""

import itertools
import re
import tempfile
from pathlib import Path

import numpy as np
import RNA

from strandwise.rna.model.nucleotides import CANONICAL_PAIRS

_VIENNA_PAIR_INDICES = [
    ["CG", "GC", "GU", "UG", "AU", "UA"].index(pair) for pair in CANONICAL_PAIRS
]
_WATSON_CRICK_PAIRS = [CANONICAL_PAIRS.index(pair) for pair in ("UA", "GC", "CG", "AU")]
_HAS_TERMINAL_PENALTY = np.array([pair not in ("CG", "GC") for pair in CANONICAL_PAIRS])


def _read_turner_sections() -> dict[str, list[str]]:
    with tempfile.TemporaryDirectory() as directory:
        RNA.params_save(str(path := Path(directory, "turner.par")))
        text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
    text = text.replace("DEF", "-50")  # the format's symbol for -0.5 kcal/mol
    return {name: tokens for name, *tokens in map(str.split, text.split("\n# ")[1:])}


def _parse_table(tokens: list[str], pair_count: int, base_count: int) -> np.ndarray:
    """Return a table in our order of pairs, without ViennaRNA's entries for unknown bases."""
    has_unknown = len(tokens) != 6**pair_count * 4**base_count
    shape = [6 + has_unknown] * pair_count + [4 + has_unknown] * base_count
    indices = [_VIENNA_PAIR_INDICES] * pair_count + [range(-4, 0)] * base_count
    return (np.array(tokens, float) / 100).reshape(shape)[np.ix_(*indices)]


def _parse_sizes(tokens: list[str], min_size: int) -> np.ndarray:
    energies = np.array(tokens, float) / 100
    return np.where(np.arange(len(energies)) < min_size, np.inf, energies)


def _split_into_mismatches(table: np.ndarray, get_outer_index, get_inner_index) -> np.ndarray:
    """Return the least-squares split of a small loop's table into one term for each pair."""
    cells = list(np.ndindex(table.shape))
    design = np.zeros((len(cells), 2, len(CANONICAL_PAIRS), 4, 4))
    for row, cell in enumerate(cells):
        design[row, 0][get_outer_index(*cell)] = design[row, 1][get_inner_index(*cell)] = 1
    design = design.reshape(len(cells), -1)
    solution = np.linalg.lstsq(design.T @ design, design.T @ table.ravel(), rcond=1e-9)[0]
    return solution.reshape(2, len(CANONICAL_PAIRS), 4, 4)


def _build_nested_tables(turner: dict[str, list[str]]) -> dict[str, np.ndarray]:
    interior, asymmetry = _parse_sizes(turner["internal"], 4), np.minimum(3, 0.6 * np.arange(11))
    interior[3] = 0.5
    mismatch_1x2, mismatch_2x1 = _split_into_mismatches(
        _parse_table(turner["int21"], 2, 3) - interior[3] - asymmetry[1],
        lambda p, q, a, b, c: (p, a, c),
        lambda p, q, a, b, c: (q, b, a),
    )
    mismatch_2x2 = _split_into_mismatches(
        _parse_table(turner["int22"], 2, 4) - interior[4],
        lambda p, q, a, b, c, d: (p, a, d),
        lambda p, q, a, b, c, d: (q, c, b),
    ).mean(0)
    return {
        "helix.exterior": 0.0,
        "helix.lone_pair": 0.0,
        "multiloop.closing": 3.39,
        "multiloop.helix": 0.3,
        "multiloop.unpaired": 0.02,
        "by_size.hairpin": _parse_sizes(turner["hairpin"], 3),
        "by_size.bulge": _parse_sizes(turner["bulge"], 1),
        "by_size.interior": interior,
        "by_size.asymmetry": asymmetry,
        "by_pair.stack": _parse_table(turner["stack"], 2, 0),
        "by_pair.helix_end": 0.5 * _HAS_TERMINAL_PENALTY,
        "by_pair.dangle5": _parse_table(turner["dangle5"], 1, 1),
        "by_pair.dangle3": _parse_table(turner["dangle3"], 1, 1),
        "by_pair.hairpin_mismatch": _parse_table(turner["mismatch_hairpin"], 1, 2),
        "by_pair.bulge_end": 0.5 * _HAS_TERMINAL_PENALTY,
        "by_pair.narrow_end": 0.7 * _HAS_TERMINAL_PENALTY,
        "by_pair.interior_mismatch": _parse_table(turner["mismatch_internal"], 1, 2),
        "by_pair.mismatch_1x2": mismatch_1x2,
        "by_pair.mismatch_2x1": mismatch_2x1,
        "by_pair.mismatch_2x2": mismatch_2x2,
        "by_pair.interior_1x1": _parse_table(turner["int11"], 2, 2),
    }


def _build_pseudoknot_tables(nested: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    stack, dangle5, dangle3 = (
        nested[f"by_pair.{name}"] for name in ("stack", "dangle5", "dangle3")
    )
    reversed_pairs = [CANONICAL_PAIRS.index(pair[::-1]) for pair in CANONICAL_PAIRS]
    sizes, (x, y) = np.arange(31), np.indices((7, 7))
    linker = 0.6 * np.log(np.maximum(sizes, 1)) - 1.4
    return {
        "band_loop": np.minimum(2.8 + 0.2 * (x + y) + 0.2 * abs(x - y), 4.5),
        "knot.exterior": 1.5,
        "knot.in_multiloop": 3.5,
        "knot.in_knot": 15.0,
        "knot.band": 4.5,
        "knot.unpaired": 0.04,
        "knot.helix": 0.5,
        "compact.spacer": -0.3,
        "by_size.loop1": np.where(sizes < 1, 0, linker),
        "by_size.loop3": np.where(sizes < 3, 0, linker),
        "by_size.knot_span": 0.5 * np.log(np.maximum(np.arange(101) / 20, 1)),
        "by_base.loop1_bases": np.full(4, 0.03),
        "by_base.loop3_bases": np.full(4, 0.03),
        "by_pair.band_stack": np.zeros((6, 6)),
        "by_pair.band_outer5": dangle5 / 2,
        "by_pair.band_outer3": dangle3 / 2,
        "by_pair.band_inner5": dangle5[reversed_pairs] / 2,
        "by_pair.band_inner3": dangle3[reversed_pairs] / 2,
        "by_pair.coaxial": np.minimum(stack[:, _WATSON_CRICK_PAIRS] * 0.4, 0),
    }


def _build_hairpin_bonuses(
    turner: dict[str, list[str]], tables: dict[str, np.ndarray]
) -> dict[str, float]:
    """Return what each listed hairpin adds to the usual terms. ViennaRNA lists the total."""
    tokens, bonuses = turner["Triloops"] + turner["Tetraloops"], {}
    for loop, total in zip(tokens[::3], tokens[1::3], strict=True):
        pair, size = CANONICAL_PAIRS.index(loop[0] + loop[-1]), len(loop) - 2
        mismatch = tables["by_pair.hairpin_mismatch"][
            pair, "ACGU".index(loop[1]), "ACGU".index(loop[-2])
        ]
        closing = mismatch if size == 4 else tables["by_pair.bulge_end"][pair]
        bonuses[loop] = int(total) / 100 - tables["by_size.hairpin"][size] - closing
    # GNRA tetraloops are common but unlisted, so each gets a parameter.
    for pair, n, r in itertools.product(CANONICAL_PAIRS, "ACGU", "AG"):
        bonuses[f"{pair[0]}G{n}{r}A{pair[1]}"] = 0.0
    return bonuses


def build_prior_tables() -> tuple[dict[str, np.ndarray], list[str]]:
    """Return the tables by their dotted TOML key, and the sequences of the table "hairpins"."""
    turner = _read_turner_sections()
    tables = _build_nested_tables(turner)
    bonuses = _build_hairpin_bonuses(turner, tables)
    tables |= {"hairpins": list(bonuses.values())} | _build_pseudoknot_tables(tables)
    return {key: np.array(table, float) for key, table in tables.items()}, list(bonuses)
