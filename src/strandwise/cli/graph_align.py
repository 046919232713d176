"""`strandwise graph align`, `coverage` and `genotype`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

import typer

import strandwise.graph
from strandwise.alignment.keywords import TwoPieceScoringKeywords
from strandwise.cli import scoring_options
from strandwise.cli.options import Cluster, DeviceName, LogProgress, Output, Quiet, Threads
from strandwise.cli.output import write_output
from strandwise.cli.progress_bar import configure_progress
from strandwise.errors import InputError

GraphFile = Annotated[Path, typer.Argument(help="GFA, .vg or FASTA; - for stdin.")]
ReadFile = Annotated[Path, typer.Argument(help="FASTA or FASTQ; - for stdin.")]


def _require_one_stdin(first: Path, second: Path) -> None:
    if str(first) == str(second) == "-":
        raise InputError("only one of the two inputs can come from standard input")


@scoring_options.expand_scoring_options
def align(
    graph: GraphFile,
    reads: ReadFile,
    method: Annotated[
        Literal["auto", "exact", "seeded"],
        typer.Option(
            help="exact is optimal; seeded extends from minimizers; auto is exact for "
            "a read whose matrix has at most 100 million cells."
        ),
    ] = "auto",
    mode: Annotated[
        Literal["local", "semiglobal", "global"],
        typer.Option(
            help="semiglobal aligns the whole read; global also runs from a source to a sink."
        ),
    ] = "local",
    min_score: Annotated[
        int | None,
        typer.Option(
            help="Minimum score to report. Default: in local mode, the score that an unrelated "
            "read reaches once in 100,000 times; otherwise none."
        ),
    ] = None,
    unaligned: Annotated[
        bool, typer.Option("--unaligned", help="Also write a line for each unaligned read.")
    ] = False,
    strand: scoring_options.Strand = None,
    output_format: Annotated[
        Literal["gaf", "sam"] | None,
        typer.Option("--format", help="Default: sam with --reference or a .sam output, else gaf."),
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Name of the graph's path to project SAM onto. May be repeated."
        ),
    ] = None,
    output: Output = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> None:
    """Align reads to a sequence graph, and print GAF, or SAM on a reference path.

    The default scheme is match 2, mismatch 4, gap open 6 and gap extend 2.
    """
    from strandwise.graph.formats.gaf import format_gaf
    from strandwise.io.files import get_extension

    configure_progress(quiet, progress)
    _require_one_stdin(graph, reads)
    if output_format is None:
        output_format = "sam" if reference or get_extension(output) == ".sam" else "gaf"
    if output_format == "sam" and not reference:
        raise InputError("SAM requires --reference, the name of a path of the graph")
    if output_format == "gaf" and reference:
        raise InputError("--reference applies only to --format sam")
    align_reads: Any = strandwise.graph.align  # its result type depends on `reference`
    results = align_reads(
        graph,
        reads,
        method=method,
        mode=mode,
        min_score=min_score,
        unaligned=unaligned or output_format == "sam",
        strand=strand,
        reference=reference or None,
        threads=threads,
        device=device,
        cluster=cluster,
        **scoring,
    )
    with results:
        if output_format == "sam":
            from strandwise.graph.formats.sam import format_sam

            write_output(output, format_sam(results.iter_batches(), results.reference_lengths))
        else:
            write_output(output, map(format_gaf, results.iter_batches()))


def coverage(
    graph: GraphFile,
    gaf: Annotated[Path, typer.Argument(help="Alignments to that graph; - for stdin.")],
    paths: Annotated[
        bool, typer.Option("--paths", help="Report each path instead of each node.")
    ] = False,
    min_quality: Annotated[
        int, typer.Option(help="Ignore alignments with a lower mapping quality.")
    ] = 0,
    output: Output = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Print the read depth of each node or path of a graph, as TSV."""
    from strandwise.columns.tsv import format_tsv_batches

    configure_progress(quiet, progress)
    _require_one_stdin(graph, gaf)
    results = strandwise.graph.coverage(graph, gaf, paths=paths, min_quality=min_quality)
    (columns,) = results.iter_batches()
    write_output(output, format_tsv_batches(list(columns), [columns]))


def genotype(
    graph: GraphFile,
    reads: ReadFile,
    ploidy: Annotated[int, typer.Option(help="Number of haplotypes in a genotype.")] = 2,
    top: Annotated[int, typer.Option(help="Number of genotypes to print; 0 for all.")] = 5,
    output: Output = None,
    threads: Threads = None,
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Rank the combinations of a graph's paths by how well they explain one sample, as TSV."""
    from strandwise.graph.formats.genotype_table import format_genotypes

    configure_progress(quiet, progress)
    _require_one_stdin(graph, reads)
    genotypes = strandwise.graph.genotype(
        graph, reads, ploidy=ploidy, top=top, threads=threads, cluster=cluster
    )
    write_output(output, format_genotypes(genotypes, ploidy))
