"""Pair tables, and their conversion to and from dot-bracket notation.

A pair table is an array `partners` with the 0-based partner of each position, or `NO_PARTNER`.
"""

import string
from collections.abc import Iterable, Sequence

import numpy as np

from strandwise.errors import InputError
from strandwise.rna.kernels.bracket_levels import assign_bracket_levels
from strandwise.rna.kernels.closed_regions import NO_PARTNER as NO_PARTNER
from strandwise.rna.kernels.closed_regions import REGION_FIRST, REGION_LAST, find_closed_regions


def _list_bracket_types() -> list[str]:
    """Return the symbol pair of each level: brackets, then Latin, Greek and Cyrillic letters."""
    letters = string.ascii_uppercase + "".join(filter(str.isupper, map(chr, range(0x391, 0x430))))
    openers: dict[str, str] = {}
    for letter in letters:
        openers.setdefault(letter.lower(), letter)
    return ["()", "[]", "{}", "<>", *(opener + closer for closer, opener in openers.items())]


BRACKET_TYPES = _list_bracket_types()
UNPAIRED_SYMBOLS = ".,:_-~"

_OPENERS = {closer: opener for opener, closer in map(tuple, BRACKET_TYPES)}
_OPENING_SYMBOLS = frozenset(_OPENERS.values())
# Indexed by 2 * level + is_closing. Level -1, of an unpaired base, selects the dots at the end.
_CODE_POINTS = np.array([*map(ord, "".join(BRACKET_TYPES) + "..")], "<u4")


def parse_dot_bracket(
    dot_bracket: str, unpaired_symbols: str = UNPAIRED_SYMBOLS, offset: int = 0
) -> np.ndarray:
    """Return the pair table of `dot_bracket`. Each bracket type has its own stack.

    Raises:
        InputError: A symbol is unknown or unbalanced. Its position is counted from `offset` + 1.
    """

    def build_error(position: int, cause: str) -> InputError:
        return InputError(f"{dot_bracket[position]!r} at position {offset + position + 1} {cause}")

    partners = [NO_PARTNER] * len(dot_bracket)
    stacks: dict[str, list[int]] = {}
    for position, symbol in enumerate(dot_bracket):
        if symbol in unpaired_symbols:
            continue
        if symbol in _OPENING_SYMBOLS:
            stacks.setdefault(symbol, []).append(position)
        elif symbol not in _OPENERS:
            raise build_error(position, "is not a dot or a bracket")
        elif stack := stacks.get(_OPENERS[symbol]):
            partners[position] = opening_position = stack.pop()
            partners[opening_position] = position
        else:
            raise build_error(position, "has no opening bracket")
    if any(stacks.values()):
        position = max(stack[-1] for stack in stacks.values() if stack)
        raise build_error(position, "has no closing bracket")
    return np.array(partners, np.int64)


def get_bracket_levels(partners: np.ndarray) -> np.ndarray:
    """Return each paired base's index into `BRACKET_TYPES`, and -1 for unpaired bases.

    Pairs of one level do not cross, so level 0 is a nested structure.
    """
    regions, levels = np.empty((2, len(partners)), np.int64), np.empty(len(partners), np.int64)
    if not assign_bracket_levels(partners, regions, np.empty(len(BRACKET_TYPES), bool), levels):
        raise InputError(f"more than {len(BRACKET_TYPES)} helices cross each other")
    return levels


def format_dot_bracket(partners: np.ndarray) -> str:
    """Return the dot-bracket string of a pair table."""
    is_closing = partners < np.arange(len(partners))
    code_points = _CODE_POINTS.take(2 * get_bracket_levels(partners) + is_closing)
    return code_points.tobytes().decode("utf-32-le")


def build_pair_table(pairs: Iterable[tuple[int, int]], length: int) -> np.ndarray:
    """Return the pair table of `length` positions that holds `pairs`."""
    partners = np.full(length, NO_PARTNER)
    for i, j in pairs:
        partners[i], partners[j] = j, i
    return partners


def concatenate_pair_tables(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Join pair tables, each followed by one unpaired separator position.

    Returns:
        The joined pair table, and the start of each table in it, followed by the total length.
    """
    sizes = np.array([len(table) + 1 for table in tables], np.int64)
    offsets, separator = np.append(0, sizes.cumsum()), np.array([NO_PARTNER])
    partners = np.concatenate([part for table in tables for part in (table, separator)])
    return np.where(partners < 0, NO_PARTNER, partners + offsets[:-1].repeat(sizes)), offsets


def list_pairs(partners: np.ndarray) -> list[tuple[int, int]]:
    """Return the base pairs (i, j) with i < j, sorted by i."""
    return [(i, j) for i, j in enumerate(partners.tolist()) if i < j]


def _get_closed_regions(partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    regions = np.empty((2, len(partners)), np.int64)
    find_closed_regions(partners, regions)
    return regions[REGION_FIRST], regions[REGION_LAST]


def get_crossing_mask(partners: np.ndarray) -> np.ndarray:
    """Return, for each position, whether it is in a base pair that crosses another."""
    first, last = _get_closed_regions(partners)
    return (partners >= 0) & (partners[first] != last)


def list_crossing_pairs(partners: np.ndarray) -> list[tuple[int, int]]:
    """Return the base pairs that cross another, sorted by i."""
    return list_pairs(np.where(get_crossing_mask(partners), partners, NO_PARTNER))


def list_pseudoknots(partners: np.ndarray) -> list[list[tuple[int, int]]]:
    """Return the base pairs of each pseudoknot: each set of helices connected by crossing."""
    region_starts = _get_closed_regions(partners)[0].tolist()
    pseudoknots: dict[int, list[tuple[int, int]]] = {}
    for i, j in list_crossing_pairs(partners):
        pseudoknots.setdefault(region_starts[i], []).append((i, j))
    return list(pseudoknots.values())


def get_pseudoknot_span(pairs: list[tuple[int, int]]) -> int:
    """Return the number of bases from the first to the last of a pseudoknot's sorted `pairs`."""
    return max(j for _, j in pairs) - pairs[0][0] + 1
