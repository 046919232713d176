"""`scan`: the locally stable pseudoknots of a genome."""

import math
from collections.abc import Iterator

from strandwise.errors import InputError, prefix_error_location
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.rna.algorithms.scan.search import RecordScan, ScanParameters
from strandwise.rna.api.arguments import Reactivities, Region, build_fold_options, load_probing_data
from strandwise.rna.formats.sequences import read_encoded_records
from strandwise.rna.model.energy_model import MAX_SEQUENCE_LENGTH, EnergyModel
from strandwise.rna.options import DEFAULT_MAX_SPAN
from strandwise.rna.results import Knot
from strandwise.seq import Sequences


def scan(
    sequences: Sequences,
    *,
    model: str | EnergyModel = "default",
    max_knot_span: int | None = None,
    shape: Reactivities | None = None,
    dms: Reactivities | None = None,
    probing_slope: float | None = None,
    probing_intercept: float | None = None,
    normalize: bool = False,
    region: Region | None = None,
    strand: str = "forward",
    min_gain: float = 0,
    shuffles: int = 20,
    alternatives: int = 2,
    top: int = 100,
    threads: int | None = None,
    device: str = "cpu",
    cluster: object = None,
) -> Results[Knot]:
    """Find the locally stable pseudoknots of each sequence, in time linear in its length.

    A hit is an interval whose minimum free energy structure is one pseudoknot from end to end. Of
    the hits that overlap on a strand, the one with the highest `Knot.score` is reported, together
    with distinct alternatives that score nearly as well.

    Args:
        sequences: As for `fold`, with no limit on length.
        model: The energy model: "default" or "pknots".
        max_knot_span: The maximum length of a hit, in nucleotides. The default is 100.
        shape: SHAPE reactivities, as for `fold`. They apply to the forward strand only.
        dms: DMS reactivities, likewise.
        probing_slope: As for `fold`.
        probing_intercept: As for `fold`.
        normalize: As for `fold`.
        region: The part of each record to scan, as for `fold`.
        strand: "forward", or "both" to scan the reverse complement too.
        min_gain: Report only hits that gain more than this over their best nested structure, in
            kcal/mol.
        shuffles: The number of dinucleotide shuffles for each z-score, or 0 for no z-scores.
        alternatives: The most alternatives to report for each best hit. With 0, none overlap.
        top: The most hits to report for each record, or 0 for all.
        threads: The number of threads. The default is all cores that the process may use.
        device: "cpu", "cuda" for NVIDIA GPUs, or "all" for both.
        cluster: The address of a Dask scheduler, or a Dask client.

    Returns:
        A lazy stream of `Knot`, by record and then by descending score.

    Raises:
        InputError: An argument or residue is invalid.
        TooLargeError: A window for `max_knot_span` exceeds the available memory.
    """
    if strand not in ("forward", "both"):
        raise InputError(f"strand must be forward or both, not {strand!r}")
    for name, count in (("shuffles", shuffles), ("alternatives", alternatives), ("top", top)):
        if count < 0:
            raise InputError(f"{name} must not be negative, but is {count}")
    if not math.isfinite(min_gain):
        raise InputError(f"min_gain must be finite, not {min_gain}")
    probing = load_probing_data(shape, dms, probing_slope, probing_intercept, normalize)
    options = build_fold_options(
        model=model, max_knot_span=max_knot_span, probing=probing, region=region
    )
    max_span = min(max_knot_span or DEFAULT_MAX_SPAN, MAX_SEQUENCE_LENGTH)
    parameters = ScanParameters(
        options.model, max_span, max(min_gain, 0), shuffles, alternatives, top or None
    )
    runner = Runner(threads, device, cluster)

    def iterate_hits() -> Iterator[Knot]:
        for location, record, codes in read_encoded_records(sequences):
            with prefix_error_location(location):
                prepared = options.prepare_region(record.name, record.sequence, codes)
            if len(prepared.sequence) > 2 * options.model.min_pair_span:
                record_scan = RecordScan(record.name, prepared, parameters, runner)
                yield from record_scan.run("+-" if strand == "both" else "+")

    return Results(Knot, iterate_hits())
