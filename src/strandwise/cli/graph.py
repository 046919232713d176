"""The `strandwise graph` commands, other than those that align reads to a graph."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

import strandwise.graph
from strandwise.alignment.keywords import TwoPieceScoringKeywords
from strandwise.cli import scoring_options
from strandwise.cli.graph_align import align, coverage, genotype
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

app = create_command_group(
    "Align reads to sequence graphs; compute consensus; measure, draw and simulate graphs."
)
app.command()(align)
app.command()(coverage)
app.command()(genotype)

_GRAPH_HELP = "GFA, rGFA, .vg or FASTA; - for stdin."


@app.command()
@scoring_options.expand_scoring_options
def consensus(
    reads: Annotated[
        list[Path],
        typer.Argument(metavar="READS...", help="FASTA or FASTQ files, each a set of reads."),
    ],
    msa: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the multiple alignment, as FASTA.")
    ] = None,
    gfa: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the graph, with each read's path.")
    ] = None,
    max_alleles: Annotated[
        int, typer.Option(min=1, metavar="N", help="Write up to N alleles, most reads first.")
    ] = 1,
    assignments: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each read's allele, as TSV.")
    ] = None,
    merge_alleles: Annotated[
        bool, typer.Option("--merge-alleles", help="Pool all reads, even if they differ in allele.")
    ] = False,
    mode: Annotated[
        Literal["semiglobal", "global"],
        typer.Option(help="global is for reads that all have the same two ends."),
    ] = "semiglobal",
    exact: Annotated[
        bool, typer.Option("--exact", help="Fill the whole matrix, not a band.")
    ] = False,
    strand: scoring_options.Strand = None,
    output: Output = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> None:
    """Compute a consensus of each file of reads, by partial order alignment.

    If the reads hold several alleles, the consensus is the allele with the most reads.
    Nucleotides score match 2, mismatch 4, gaps 6 and 2; proteins BLOSUM62, gaps 12 and 1.
    """
    from strandwise.graph.formats.consensus import format_consensus_records

    configure_progress(quiet, progress)
    require_distinct_outputs(output, msa, gfa, assignments)
    results = strandwise.graph.consensus(
        reads,
        mode=mode,
        max_alleles=max_alleles,
        merge_alleles=merge_alleles,
        exact=exact,
        strand=strand,
        threads=threads,
        device=device,
        cluster=cluster,
        **scoring,
    )
    records = format_consensus_records(results, msa, gfa, assignments, qualify_names=len(reads) > 1)
    with contextlib.closing(records):
        write_output(output, records)


@app.command()
def stats(
    graphs: Annotated[list[Path], typer.Argument(metavar="GRAPH...", help=_GRAPH_HELP)],
    output: Output = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Print a table of size and topology statistics, with a row for each graph."""
    from strandwise.columns.tsv import format_tsv_results

    configure_progress(quiet, progress)
    results = [strandwise.graph.stats(graph) for graph in graphs]
    float_formats = {"mean_node_length": ".1f"}
    write_output(output, format_tsv_results(strandwise.graph.GraphStats, results, float_formats))


@app.command()
def draw(
    graph: Annotated[Path, typer.Argument(help=_GRAPH_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help="An .svg, .png or .pdf file.")],
    region: Annotated[
        str | None,
        typer.Option(metavar="PATH:START-END|NODE,...", help="Only this part: 0-based, half-open."),
    ] = None,
    context: Annotated[int, typer.Option(min=0, help="Links to follow beyond a region.")] = 1,
    alignment: Annotated[
        Path | None, typer.Option(metavar="GAF", help="Highlight the first alignment in this file.")
    ] = None,
    read: Annotated[
        str | None, typer.Option(metavar="NAME", help="Highlight this read's alignment instead.")
    ] = None,
    path: Annotated[
        str | None, typer.Option(metavar="NAME", help="Highlight this path of the graph.")
    ] = None,
    zoom: Annotated[
        bool, typer.Option("--zoom", help="Use the highlighted nodes as the region.")
    ] = False,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Draw a graph or a region, with an alignment or a path highlighted."""
    configure_progress(quiet, progress)
    strandwise.graph.draw(
        graph,
        output,
        region=region,
        context=context,
        alignment=alignment,
        read=read,
        path=path,
        zoom=zoom,
    )


@app.command()
def simulate(
    nodes: Annotated[int | None, typer.Option(help="Number of nodes. Default: 1000.")] = None,
    bases: Annotated[int | None, typer.Option(help="The size in bases instead.")] = None,
    node_length: Annotated[float, typer.Option(help="Mean bases in a node.")] = 12,
    branching: Annotated[
        float, typer.Option(help="Links per node, from 1 (a chain) to 1.9.")
    ] = 1.3,
    cycles: Annotated[int, typer.Option(help="Number of tandem duplications.")] = 0,
    structural_variants: Annotated[
        int, typer.Option(help="Number of large deletions, insertions and inversions.")
    ] = 0,
    haplotypes: Annotated[int, typer.Option(help="Number of W lines.")] = 8,
    repeats: Annotated[float, typer.Option(help="Fraction of interspersed repeats, 0 to 1.")] = 0,
    satellites: Annotated[float, typer.Option(help="Fraction of satellite arrays, 0 to 1.")] = 0,
    reads_output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write reads, with their true positions, as FASTA."),
    ] = None,
    reads: Annotated[int | None, typer.Option(help="Number of reads. Default: 100.")] = None,
    read_length: Annotated[int, typer.Option(help="Bases in a read, before errors.")] = 150,
    error: Annotated[float, typer.Option(help="Errors per base of a read.")] = 0.05,
    strand: Annotated[
        Literal["both", "forward"], typer.Option(help="Strands of the reads.")
    ] = "both",
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    output: Output = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Write a synthetic graph as GFA, and reads from its haplotypes."""
    from strandwise.graph.formats.gfa_writer import format_gfa

    configure_progress(quiet, progress)
    require_distinct_outputs(output, reads_output)
    if reads and reads_output is None:
        raise InputError("--reads requires --reads-output FILE")
    simulation = strandwise.graph.simulate(
        nodes=nodes,
        bases=bases,
        node_length=node_length,
        branching=branching,
        cycles=cycles,
        structural_variants=structural_variants,
        haplotypes=haplotypes,
        repeats=repeats,
        satellites=satellites,
        reads=100 if reads is None and reads_output else reads or 0,
        read_length=read_length,
        error=error,
        strand=strand,
        seed=seed,
    )

    def generate_outputs() -> Iterator[bytes]:
        """Neither file is replaced until both have been written."""
        yield from format_gfa(simulation.graph)
        if reads_output:
            write_output(reads_output, [simulation.fasta()])

    write_output(output, generate_outputs())
