"""`energy` and `loops`: the free energy of given structures."""

from typing import overload

from strandwise.errors import InputError
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.rna.algorithms.structure_scoring import (
    iterate_loops,
    score_by_folding,
    score_by_loops,
)
from strandwise.rna.api.arguments import Reactivities, build_fold_options, load_probing_data
from strandwise.rna.api.read_write import (
    ManyStructures,
    SingleStructure,
    Structures,
    is_single_structure,
    read,
)
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.results import Loop, Structure


@overload
def energy(
    structures: SingleStructure,
    *,
    model: str | EnergyModel = ...,
    knots: bool = ...,
    max_knot_span: int | None = ...,
    shape: Reactivities | None = ...,
    dms: Reactivities | None = ...,
    probing_slope: float | None = ...,
    probing_intercept: float | None = ...,
    normalize: bool = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: object = ...,
) -> Structure: ...
@overload
def energy(
    structures: ManyStructures,
    *,
    model: str | EnergyModel = ...,
    knots: bool = ...,
    max_knot_span: int | None = ...,
    shape: Reactivities | None = ...,
    dms: Reactivities | None = ...,
    probing_slope: float | None = ...,
    probing_intercept: float | None = ...,
    normalize: bool = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: object = ...,
) -> Results[Structure]: ...
def energy(
    structures: Structures,
    *,
    model: str | EnergyModel = "default",
    knots: bool = True,
    max_knot_span: int | None = None,
    shape: Reactivities | None = None,
    dms: Reactivities | None = None,
    probing_slope: float | None = None,
    probing_intercept: float | None = None,
    normalize: bool = False,
    threads: int | None = None,
    device: str = "cpu",
    cluster: object = None,
) -> Structure | Results[Structure]:
    """Evaluate the free energy of exactly the given base pairs.

    Args:
        structures: A `Structure`, a (sequence, dot-bracket) pair, the `Path` of a structure file,
            or an iterable of structures or pairs.
        model: The energy model: "default", or "pknots", which gives the best of a structure's
            derivations.
        knots: If False, a structure with a pseudoknot is outside the model.
        max_knot_span: If given, a structure with a longer pseudoknot is outside the model.
        shape: SHAPE reactivities, as for `fold`. Their pseudo-energies are included.
        dms: DMS reactivities, as for `fold`.
        probing_slope: As for `fold`.
        probing_intercept: As for `fold`.
        normalize: As for `fold`.
        threads: The number of threads. The default is all cores that the process may use.
        device: "cpu", "cuda" for NVIDIA GPUs, or "all" for both.
        cluster: The address of a Dask scheduler, or a Dask client.

    Returns:
        A `Structure` for a single structure, or else a lazy stream of them in input order. `energy`
        is in kcal/mol. It is None for a structure outside the model, and a warning says why.

    Raises:
        InputError: An argument, a residue or a structure is invalid.
        TooLargeError: With the pknots model, a single structure exceeds the available memory.
    """
    probing = load_probing_data(shape, dms, probing_slope, probing_intercept, normalize)
    options = build_fold_options(
        model=model, knots=knots, max_knot_span=max_knot_span, probing=probing
    )
    runner, is_single = Runner(threads, device, cluster), is_single_structure(structures)
    if isinstance(options.model, DefaultModel):
        scored = score_by_loops(read(structures), options)
    else:
        scored = score_by_folding(read(structures), options, runner, is_single)
    if not is_single:
        return Results(Structure, scored)
    (structure,) = scored
    return structure


def loops(
    structures: Structures,
    *,
    model: str | EnergyModel = "default",
    knots: bool = True,
    max_knot_span: int | None = None,
    shape: Reactivities | None = None,
    dms: Reactivities | None = None,
    probing_slope: float | None = None,
    probing_intercept: float | None = None,
    normalize: bool = False,
) -> Results[Loop]:
    """Decompose the free energy of given structures into one term for each loop.

    Args:
        structures: As for `energy`.
        model: The energy model. Only "default" has a unique loop decomposition.
        knots: If False, a structure with a pseudoknot is outside the model.
        max_knot_span: If given, a structure with a longer pseudoknot is outside the model.
        shape: SHAPE reactivities, as for `fold`. Their pseudo-energies are included.
        dms: DMS reactivities, as for `fold`.
        probing_slope: As for `fold`.
        probing_intercept: As for `fold`.
        normalize: As for `fold`.

    Returns:
        A lazy stream of `Loop`, by structure and then from 5' to 3'. A structure outside the model
        has none, and a warning says why.

    Raises:
        InputError: `model` is not the default, or an argument, a residue or a structure is invalid.
    """
    probing = load_probing_data(shape, dms, probing_slope, probing_intercept, normalize)
    options = build_fold_options(
        model=model, knots=knots, max_knot_span=max_knot_span, probing=probing
    )
    if not isinstance(options.model, DefaultModel):
        raise InputError(f"only the default model has one energy for each loop, not {model!r}")
    return Results(Loop, iterate_loops(read(structures), options))
