"""The `strandwise rna` commands."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from strandwise.cli.log_handler import logger
from strandwise.cli.options import (
    Cluster,
    DeviceName,
    LogProgress,
    Output,
    Quiet,
    Threads,
    create_command_group,
)
from strandwise.cli.output import require_distinct_outputs, write_output
from strandwise.cli.progress_bar import configure_progress
from strandwise.errors import InputError

if TYPE_CHECKING:
    from strandwise.rna import Structure

RECORDS_PER_WRITE = 256  # for commands whose records take microseconds each

app = create_command_group("Fold RNA with pseudoknots, exactly.")

Sequences = Annotated[
    Path,
    typer.Argument(
        metavar="SEQS", help="FASTA, FASTQ, Stockholm or a structure file; - for stdin."
    ),
]
Structures = Annotated[
    Path, typer.Argument(help="Dot-bracket, TSV, CT, BPSEQ, Stockholm or JSON; - for stdin.")
]
Model = Annotated[
    Literal["default", "pknots"], typer.Option(help="pknots gives the scores of PKNOTS 1.1.")
]
NoKnots = Annotated[bool, typer.Option("--no-knots", help="Allow nested pairs only.")]
MaxKnotSpan = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Maximum pseudoknot length. Default: none; above 200 nt, exact up to 100.",
    ),
]
Shape = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        help="SHAPE reactivities: a table, ShapeMapper or RNAFramework output, or a directory "
        "with a file for each record.",
    ),
]
Dms = Annotated[Path | None, typer.Option(metavar="PATH", help="DMS reactivities, as for --shape.")]
ProbingSlope = Annotated[
    float | None,
    typer.Option(metavar="M", help="M in M ln(reactivity + 1) + B, in kcal/mol. Default: 1.8."),
]
ProbingIntercept = Annotated[
    float | None, typer.Option(metavar="B", help="B in that pseudo-energy. Default: -0.6.")
]
Normalize = Annotated[
    bool, typer.Option("--normalize", help="Apply box-plot normalisation to raw reactivities.")
]
Region = Annotated[
    str | None, typer.Option(metavar="START-END", help="Use only this region: 0-based, half-open.")
]
Format = Annotated[
    Literal["dbn", "tsv", "ct", "bpseq", "stockholm", "json"] | None,
    typer.Option("--format", help="Default: by the extension of -o, if it names one."),
]
Constraint = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT|FILE",
        help="As for RNAfold: . free, x unpaired, | paired, < > paired downstream or upstream, "
        "() a pair; [] {} Aa are crossing pairs. A file may hold one for each record.",
    ),
]
Schedule = Annotated[
    Literal["hybrid", "code", "data"], typer.Option(help="How threads share one fold.")
]
Plot = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Also draw to a .svg, .png or .pdf file.")
]
Style = Annotated[
    Literal["arc", "circle", "radial", "dot", "dot+arc"], typer.Option(help="The diagram style.")
]


def _write_structures(
    structures: Iterable["Structure"],
    output: Path | None,
    output_format: str | None,
    default_format: str,
    records_per_write: int = 1,
    tsv_columns: Sequence[str] | None = None,
) -> None:
    from strandwise.parallel import group_by_cost
    from strandwise.rna.formats.structure_files import format_structures, infer_output_format

    output_format = output_format or infer_output_format(output) or default_format
    chunks = format_structures(structures, output_format, tsv_columns)
    write_output(output, map(b"".join, group_by_cost(chunks, records_per_write)))


def _write_table(
    result_type: type, rows: Iterable[object], output: Path | None, rows_per_write: int = 1
) -> None:
    from strandwise.columns.tsv import format_tsv_results
    from strandwise.parallel import group_by_cost

    chunks = format_tsv_results(result_type, rows)
    write_output(output, map(b"".join, group_by_cost(chunks, rows_per_write)))


def _parse_constraint_option(value: str | None) -> str | Path | None:
    """Return a `Path` if `value` is an existing file or looks like a file name."""
    if value is None:
        return None
    is_file_name = re.search(r"^-$|/|[a-wyz]{2}.*\.[a-z]{2,}$", value) and "(" not in value
    # `Path.is_file` would raise for a constraint that is longer than a file name may be.
    return Path(value) if is_file_name or os.path.isfile(value) else value  # noqa: PTH113


def _validate_plot_path(plot: Path | None, output: Path | None) -> None:
    from strandwise.io.plotting import get_image_format

    require_distinct_outputs(output, plot)
    if plot:
        get_image_format(plot)


def _retain_for_plot(
    structures: Iterable["Structure"], retained: list["Structure"], plot: Path | None
) -> Iterator["Structure"]:
    """Yield `structures`, and append those that fit in the figure to `retained`."""
    from strandwise.rna.api.draw import MAX_PANEL_COUNT

    for index, structure in enumerate(structures):
        if plot and index < MAX_PANEL_COUNT:
            retained.append(structure)
        elif plot and index == MAX_PANEL_COUNT:
            logger.warning("%s shows the first %d structures", plot, MAX_PANEL_COUNT)
        yield structure


@app.command()
def fold(
    sequences: Sequences,
    model: Model = "default",
    no_knots: NoKnots = False,
    max_knot_span: MaxKnotSpan = None,
    constraint: Constraint = None,
    shape: Shape = None,
    dms: Dms = None,
    probing_slope: ProbingSlope = None,
    probing_intercept: ProbingIntercept = None,
    normalize: Normalize = False,
    region: Region = None,
    suboptimal: Annotated[
        int | None,
        typer.Option(metavar="K", help="List up to K distinct structures, by ascending energy."),
    ] = None,
    min_distance: Annotated[
        int | None,
        typer.Option(
            metavar="D",
            help="Listed structures differ by D base pairs or more; 0 gives exactly the K best. "
            "Default: a tenth of the length, from 4 to 20.",
        ),
    ] = None,
    energy_range: Annotated[
        float | None,
        typer.Option(metavar="X", help="List only structures within X kcal/mol of the optimum."),
    ] = None,
    schedule: Schedule = "hybrid",
    output_format: Format = None,
    plot: Plot = None,
    style: Style = "arc",
    output: Output = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Print the minimum free energy structure of each sequence, pseudoknots included."""
    from strandwise import rna

    configure_progress(quiet, progress)
    _validate_plot_path(plot, output)
    structures = rna.fold(
        sequences,
        model=model,
        knots=not no_knots,
        max_knot_span=max_knot_span,
        constraint=_parse_constraint_option(constraint),
        shape=shape,
        dms=dms,
        probing_slope=probing_slope,
        probing_intercept=probing_intercept,
        normalize=normalize,
        region=region,
        suboptimal=suboptimal,
        min_distance=min_distance,
        energy_range=energy_range,
        schedule=schedule,
        threads=threads,
        device=device,
        cluster=cluster,
    )
    plotted: list[Structure] = []
    _write_structures(
        _retain_for_plot(structures, plotted, plot),
        output,
        output_format,
        "dbn",
        tsv_columns=["gain", "rank", "optimal"],
    )
    if plot:
        rna.draw(plotted, plot, style=style, shape=shape, dms=dms, normalize=normalize)


@app.command()
def ensemble(
    sequences: Sequences,
    model: Model = "default",
    no_knots: NoKnots = False,
    max_knot_span: MaxKnotSpan = None,
    constraint: Constraint = None,
    shape: Shape = None,
    dms: Dms = None,
    probing_slope: ProbingSlope = None,
    probing_intercept: ProbingIntercept = None,
    normalize: Normalize = False,
    region: Region = None,
    samples: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Boltzmann samples to draw. JSON output lists them."),
    ] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The random seed of the samples.")] = 0,
    min_probability: Annotated[
        float, typer.Option(min=0, max=1, help="The lowest pair probability that JSON lists.")
    ] = 0.001,
    schedule: Schedule = "hybrid",
    output_format: Format = None,
    plot: Plot = None,
    style: Style = "dot+arc",
    output: Output = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Print each sequence's maximum expected accuracy structure, from its partition function.

    TSV output adds the ensemble free energy and the probability of a pseudoknot. JSON output adds
    those, the pair probabilities, each base's confidence and the samples.
    """
    from strandwise import rna
    from strandwise.rna.formats.structure_files import infer_output_format

    configure_progress(quiet, progress)
    _validate_plot_path(plot, output)
    default_format = "json" if samples else "dbn"
    if samples and (output_format or infer_output_format(output) or default_format) != "json":
        logger.warning("only --format json lists the samples")
    structures = rna.ensemble(
        sequences,
        model=model,
        knots=not no_knots,
        max_knot_span=max_knot_span,
        constraint=_parse_constraint_option(constraint),
        shape=shape,
        dms=dms,
        probing_slope=probing_slope,
        probing_intercept=probing_intercept,
        normalize=normalize,
        region=region,
        samples=samples,
        seed=seed,
        min_probability=min_probability,
        schedule=schedule,
        threads=threads,
        device=device,
        cluster=cluster,
    )
    plotted: list[Structure] = []
    _write_structures(
        _retain_for_plot(structures, plotted, plot),
        output,
        output_format,
        default_format,
        tsv_columns=["ensemble_energy", "knot_probability"],
    )
    if plot:
        rna.draw(plotted, plot, style=style, shape=shape, dms=dms, normalize=normalize)


@app.command()
def consensus(
    alignments: Annotated[
        Path, typer.Argument(help="Stockholm, aligned FASTA or Clustal; - for stdin.")
    ],
    no_knots: NoKnots = False,
    output_format: Format = None,
    support: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each pair's support, as TSV.")
    ] = None,
    plot: Plot = None,
    style: Style = "radial",
    output: Output = None,
    threads: Threads = None,
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Print the consensus structure of each alignment, pseudoknots included.

    Stockholm output repeats the alignment with an SS_cons line. JSON output adds each pair's
    probability, its covariation and the rows that can form it.
    """
    from strandwise import rna
    from strandwise.rna.formats.alignments import format_support_table

    configure_progress(quiet, progress)
    _validate_plot_path(plot, output)
    require_distinct_outputs(output, plot, support)
    results = rna.consensus(alignments, knots=not no_knots, threads=threads, cluster=cluster)
    structures, supported = itertools.tee(results) if support else (results, iter(()))
    plotted: list[Structure] = []
    retained = _retain_for_plot(structures, plotted, plot)
    _write_structures(retained, output, output_format, "dbn", tsv_columns=["row_count"])
    if support:
        write_output(support, format_support_table(supported))
    if plot:
        rna.draw(plotted, plot, style=style)


@app.command()
def scan(
    sequences: Sequences,
    model: Model = "default",
    max_knot_span: Annotated[
        int, typer.Option(min=1, metavar="N", help="Maximum pseudoknot length.")
    ] = 100,
    shape: Shape = None,
    dms: Dms = None,
    probing_slope: ProbingSlope = None,
    probing_intercept: ProbingIntercept = None,
    normalize: Normalize = False,
    region: Region = None,
    strand: Annotated[
        Literal["forward", "both"], typer.Option(help="The strands to scan.")
    ] = "forward",
    min_gain: Annotated[
        float, typer.Option(min=0, help="Report only hits that gain more, in kcal/mol.")
    ] = 0,
    shuffles: Annotated[int, typer.Option(min=0, help="Shuffles per z-score; 0 for none.")] = 20,
    alternatives: Annotated[
        int, typer.Option(min=0, metavar="N", help="Overlapping alternatives to list for each hit.")
    ] = 2,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="Hits to list for each record; 0 for all.")
    ] = 100,
    output_format: Annotated[
        Literal["tsv", "bed", "dbn", "ct", "bpseq", "stockholm", "json"] | None,
        typer.Option("--format", help="Default: by the extension of -o, or else tsv."),
    ] = None,
    output: Output = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """List the locally stable pseudoknots of a genome, best first."""
    from strandwise import rna
    from strandwise.io.files import get_extension
    from strandwise.rna.formats.bed import format_hit
    from strandwise.rna.formats.structure_files import infer_output_format

    configure_progress(quiet, progress)
    hits = rna.scan(
        sequences,
        model=model,
        max_knot_span=max_knot_span,
        shape=shape,
        dms=dms,
        probing_slope=probing_slope,
        probing_intercept=probing_intercept,
        normalize=normalize,
        region=region,
        strand=strand,
        min_gain=min_gain,
        shuffles=shuffles,
        alternatives=alternatives,
        top=top,
        threads=threads,
        device=device,
        cluster=cluster,
    )
    inferred_format = "bed" if get_extension(output) == ".bed" else infer_output_format(output)
    selected_format = output_format or inferred_format or "tsv"
    if selected_format == "bed":
        write_output(output, map(format_hit, hits))
    elif selected_format == "tsv":
        _write_table(rna.Knot, hits, output)
    else:
        _write_structures(rna.read(hits), output, selected_format, "dbn")


@app.command()
def energy(
    structures: Structures,
    model: Model = "default",
    no_knots: NoKnots = False,
    max_knot_span: MaxKnotSpan = None,
    shape: Shape = None,
    dms: Dms = None,
    probing_slope: ProbingSlope = None,
    probing_intercept: ProbingIntercept = None,
    normalize: Normalize = False,
    loops: Annotated[bool, typer.Option("--loops", help="List the energy loop by loop.")] = False,
    output_format: Format = None,
    output: Output = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Print the energy of exactly the given pairs, or NA if they are outside the model."""
    from strandwise import rna

    configure_progress(quiet, progress)
    options: dict[str, Any] = {
        "model": model,
        "knots": not no_knots,
        "max_knot_span": max_knot_span,
        "shape": shape,
        "dms": dms,
        "probing_slope": probing_slope,
        "probing_intercept": probing_intercept,
        "normalize": normalize,
    }
    if loops and output_format not in (None, "tsv"):
        raise InputError(f"--loops writes a TSV table, not --format {output_format}")
    if loops:
        _write_table(rna.Loop, rna.loops(structures, **options), output, RECORDS_PER_WRITE)
    else:
        scored = rna.energy(structures, **options, threads=threads, device=device, cluster=cluster)
        records_per_write = RECORDS_PER_WRITE if model == "default" else 1
        _write_structures(scored, output, output_format, "tsv", records_per_write)


@app.command()
def compare(
    predicted: Structures,
    reference: Structures,
    output: Output = None,
    quiet: Quiet = False,
) -> None:
    """Print the sensitivity, PPV and F1 of each prediction, for all pairs and crossing pairs."""
    from strandwise import rna
    from strandwise.rna.algorithms.accuracy import average_comparisons

    rows = list(rna.compare(predicted, reference))
    if len(rows) > 1:
        rows.append(average_comparisons(rows))
    _write_table(rna.Comparison, rows, output, RECORDS_PER_WRITE)


@app.command()
def draw(
    structures: Structures,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .svg, .png or .pdf file.")],
    style: Style = "arc",
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Known structures to compare with.")
    ] = None,
    shape: Shape = None,
    dms: Dms = None,
    normalize: Normalize = False,
    quiet: Quiet = False,
) -> None:
    """Draw structures as arc, circle or stem-loop diagrams, with pseudoknots in colour."""
    from strandwise import rna

    rna.draw(
        structures,
        output,
        style=style,
        reference=reference,
        shape=shape,
        dms=dms,
        normalize=normalize,
    )


@app.command()
def convert(
    structures: Structures,
    output_format: Format = None,
    output: Output = None,
    quiet: Quiet = False,
) -> None:
    """Write structures in another format."""
    from strandwise import rna

    _write_structures(rna.read(structures), output, output_format, "dbn", RECORDS_PER_WRITE)
