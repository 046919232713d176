"""`strandwise pair`."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

from strandwise import pair
from strandwise.alignment.keywords import ScoringKeywords, TwoPieceScoringKeywords
from strandwise.cli import options
from strandwise.cli.output import require_distinct_outputs, write_output
from strandwise.cli.progress_bar import configure_progress
from strandwise.cli.scoring_options import Strand, expand_scoring_options

app = options.create_command_group("Scan, align and search with exact Smith-Waterman.")

SCORING_EPILOG = (
    "Default scores: match 2, mismatch 3 and gaps 7 and 2 for nucleotides; "
    "BLOSUM62 and gaps 12 and 1 for proteins."
)
_FORMAT_HELP = "Default: the extension of -o if it names a format, else tsv."

Queries = Annotated[Path, typer.Argument(help="FASTA or FASTQ; - for stdin.")]


def _choose_format(output_format: str | None, output: Path | None, *extensions: str) -> str:
    from strandwise.io.files import get_extension

    extension = get_extension(output)[1:]
    return output_format or (extension if extension in extensions else "tsv")


@app.command(epilog=SCORING_EPILOG)
@expand_scoring_options
def scan(
    ref: Annotated[Path, typer.Argument(help="FASTA, held in memory.")],
    test: Annotated[Path, typer.Argument(help="FASTA or FASTQ of any length; - for stdin.")],
    threshold: Annotated[
        int | None, typer.Option(metavar="T", help="Report matches that score T or more.")
    ] = None,
    evalue: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="Or use the score that is reached X times by chance in a million test residues. "
            "Default: 0.001, or a reference record's perfect score if that is lower.",
        ),
    ] = None,
    merged_gaps: Annotated[
        bool,
        typer.Option(
            "--merged-gaps",
            help="The OpenFPGA benchmark: one gap state, and extra '>' lines are comments.",
        ),
    ] = False,
    waterman_eggert: Annotated[
        bool,
        typer.Option(
            "--waterman-eggert",
            help="Report all matches that share no residue pair, as LALIGN does.",
        ),
    ] = False,
    case_sensitive: Annotated[
        bool, typer.Option("--case-sensitive", help="Upper and lower case are different residues.")
    ] = False,
    cigar: Annotated[
        bool, typer.Option("--cigar", help="Add each match's identity, longest gap and CIGAR.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Also draw a dot plot: .svg, .png or .pdf.")
    ] = None,
    strand: Strand = None,
    output_format: Annotated[
        Literal["tsv", "paf"] | None, typer.Option("--format", help=_FORMAT_HELP)
    ] = None,
    output: options.Output = None,
    threads: options.Threads = None,
    device: options.DeviceName = "cpu",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
    progress: options.LogProgress = False,
    **scoring: Unpack[ScoringKeywords],
) -> None:
    """Report every local match of a reference in a streamed test sequence."""
    from strandwise.pair.formats.paf import format_paf
    from strandwise.pair.formats.tsv import format_tsv

    configure_progress(quiet, progress)
    require_distinct_outputs(output, plot)
    is_paf = _choose_format(output_format, output, "paf") == "paf"
    batches = pair.scan(
        ref,
        test,
        threshold=threshold,
        evalue=evalue,
        merged_gaps=merged_gaps,
        waterman_eggert=waterman_eggert,
        case_sensitive=case_sensitive,
        cigar=cigar or is_paf,
        plot=plot,
        strand=strand,
        threads=threads,
        device=device,
        cluster=cluster,
        **scoring,
    ).iter_batches()
    write_output(output, format_paf(batches) if is_paf else format_tsv(batches, pair.Match, cigar))


@app.command(epilog=SCORING_EPILOG)
@expand_scoring_options
def align(
    queries: Queries,
    targets: Annotated[
        Path, typer.Argument(help="One record for each query, unless either file has only one.")
    ],
    mode: Annotated[
        Literal["local", "global", "semiglobal", "overlap"] | None,
        typer.Option(
            help="semiglobal aligns the whole query within the target; overlap makes end gaps free "
            "in both. Default: local, or global with --edit-distance."
        ),
    ] = None,
    edit_distance: Annotated[
        bool,
        typer.Option(
            "--edit-distance", help="Minimise the number of edits; score is its negative."
        ),
    ] = False,
    strand: Strand = None,
    output_format: Annotated[
        Literal["tsv", "paf", "sam", "text"] | None, typer.Option("--format", help=_FORMAT_HELP)
    ] = None,
    output: options.Output = None,
    threads: options.Threads = None,
    device: options.DeviceName = "cpu",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
    progress: options.LogProgress = False,
    **scoring: Unpack[TwoPieceScoringKeywords],
) -> None:
    """Align query i to target i, all queries to one target, or one query to all targets."""
    from strandwise.pair.formats.paf import format_paf
    from strandwise.pair.formats.pairwise_text import format_pairwise_text
    from strandwise.pair.formats.sam import format_sam
    from strandwise.pair.formats.tsv import format_tsv

    configure_progress(quiet, progress)
    batches = pair.align(
        queries,
        targets,
        mode=mode,
        edit_distance=edit_distance,
        strand=strand,
        threads=threads,
        device=device,
        cluster=cluster,
        **scoring,
    ).iter_batches()
    formatters = {"paf": format_paf, "sam": format_sam, "text": format_pairwise_text}
    formatter = formatters.get(_choose_format(output_format, output, "paf", "sam"))
    write_output(output, formatter(batches) if formatter else format_tsv(batches, pair.Alignment))


@app.command(epilog=SCORING_EPILOG)
@expand_scoring_options
def search(
    queries: Queries,
    database: Annotated[
        Path, typer.Argument(metavar="DB", help="FASTA or FASTQ, read once; - for stdin.")
    ],
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="Maximum targets for each query; 0 for all.")
    ] = 25,
    evalue: Annotated[
        float, typer.Option(metavar="X", help="Maximum E-value; inf for no limit.")
    ] = 10.0,
    max_hsps: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Maximum separate hits in one target; 0 for all. Default: 1 for proteins; for "
            "nucleotides, the best and all that are perfect or have E <= 0.001.",
        ),
    ] = None,
    mask: Annotated[
        bool, typer.Option(help="Exclude the query's low-complexity regions from E-values.")
    ] = True,
    strand: Strand = None,
    output_format: Annotated[
        Literal["tsv", "blast"],
        typer.Option("--format", help="blast is BLAST's table of 12 columns, -outfmt 6."),
    ] = "tsv",
    output: options.Output = None,
    threads: options.Threads = None,
    device: options.DeviceName = "cpu",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
    progress: options.LogProgress = False,
    **scoring: Unpack[ScoringKeywords],
) -> None:
    """Find each query's best targets in a database, with alignments and E-values."""
    from strandwise.pair.formats.blast import format_blast
    from strandwise.pair.formats.tsv import format_tsv

    configure_progress(quiet, progress)
    batches = pair.search(
        queries,
        database,
        top=top,
        evalue=evalue,
        max_hsps=max_hsps,
        mask=mask,
        strand=strand,
        threads=threads,
        device=device,
        cluster=cluster,
        **scoring,
    ).iter_batches()
    is_blast = output_format == "blast"
    write_output(output, format_blast(batches) if is_blast else format_tsv(batches, pair.Hit))
