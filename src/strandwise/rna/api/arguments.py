"""Validation of the arguments that several public functions share."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from strandwise.errors import InputError
from strandwise.rna.formats.constraints import read_constraints
from strandwise.rna.formats.reactivities import read_reactivities
from strandwise.rna.formats.reactivity_directory import ReactivityDirectory
from strandwise.rna.model.constraints import ConstraintSet
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.probing import (
    ProbingData,
    ProfileLookup,
    ReactivityProfile,
    mask_missing_values,
)
from strandwise.rna.model.registry import load_model
from strandwise.rna.options import FoldOptions

# A file, or one value for each base with None or NaN where there are no data.
ProfileSource: TypeAlias = str | os.PathLike[str] | Sequence[float | None] | np.ndarray
# One profile for all records, a directory, or a mapping from each name to its profile or None.
Reactivities: TypeAlias = ProfileSource | Mapping[str, ProfileSource | None]
Region: TypeAlias = str | tuple[int, int]

MAX_PROBING_PARAMETER = 10  # kcal/mol; published slopes and intercepts are below 5


def _parse_region(region: Region) -> tuple[int, int]:
    if isinstance(region, str):
        match = re.fullmatch(r"(\d+)(?:-|:|\.\.)(\d+)", re.sub(r"[,_\s]", "", region))
        start, stop = (int(match[1]), int(match[2])) if match else (0, 0)
    else:
        start, stop = region
    if not 0 <= start < stop:
        raise InputError(
            f"region must be START-END, 0-based and half-open, as in 13460-13560, not {region!r}"
        )
    return start, stop


def _load_profile(source: ProfileSource, probe: str, label: str) -> ReactivityProfile:
    if isinstance(source, str | os.PathLike):
        return read_reactivities(Path(source), probe)
    try:
        values = np.array(source, float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or np.isinf(values).any():
        raise InputError(f"{label} must be a file, or one finite number or None for each base")
    positions, bases = np.arange(len(values)), "N" * len(values)
    return ReactivityProfile(label, positions, mask_missing_values(values), bases, is_complete=True)


def _build_profile_lookup(reactivities: Reactivities | None, probe: str) -> ProfileLookup | None:
    if reactivities is None:
        return None
    if isinstance(reactivities, str | os.PathLike) and Path(reactivities).is_dir():
        directory = ReactivityDirectory(Path(reactivities), probe)
        return functools.lru_cache(1)(
            lambda name: read_reactivities(directory.find_file(name), probe)
        )
    if not isinstance(reactivities, Mapping):
        profile = _load_profile(reactivities, probe, probe)
        return lambda name: profile

    @functools.lru_cache(1)
    def get_profile(name: str) -> ReactivityProfile | None:
        if name not in reactivities:
            raise InputError(f"{probe} has no key {name!r}; map it to None if it was not probed")
        source = reactivities[name]
        return None if source is None else _load_profile(source, probe, f"{probe}[{name!r}]")

    return get_profile


def load_probing_data(
    shape: Reactivities | None,
    dms: Reactivities | None,
    slope: float | None,
    intercept: float | None,
    normalize: bool,
) -> ProbingData | None:
    """Return the probing data that the arguments name, or None if there are none."""
    for name, value in (("probing_slope", slope), ("probing_intercept", intercept)):
        if value is not None and not abs(value) <= MAX_PROBING_PARAMETER:
            raise InputError(
                f"{name} must be between -{MAX_PROBING_PARAMETER} and {MAX_PROBING_PARAMETER} "
                f"kcal/mol, not {value}"
            )
    if shape is None and dms is None:
        return None
    lookups = _build_profile_lookup(shape, "shape"), _build_profile_lookup(dms, "dms")
    return ProbingData(*lookups, slope, intercept, normalize)


def build_fold_options(
    *,
    model: str | EnergyModel,
    knots: bool = True,
    max_knot_span: int | None = None,
    constraint: str | os.PathLike[str] | None = None,
    probing: ProbingData | None = None,
    region: Region | None = None,
) -> FoldOptions:
    """Validate the arguments of `rna.fold` that have these names, and load their files."""
    if max_knot_span is not None and max_knot_span < 1:
        raise InputError(f"max_knot_span must be at least 1, not {max_knot_span}")
    constraints = None
    if isinstance(constraint, str):
        constraints = ConstraintSet("".join(constraint.split()))
    elif constraint is not None:
        constraints = read_constraints(Path(constraint))
    return FoldOptions(
        load_model(model) if isinstance(model, str) else model,
        max_knot_span if knots else 0,
        constraints,
        probing,
        None if region is None else _parse_region(region),
    )
