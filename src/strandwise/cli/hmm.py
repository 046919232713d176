"""The `strandwise hmm` commands."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from strandwise import hmm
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
from strandwise.hmm.options import (
    DEFAULT_ITERATIONS,
    DEFAULT_RESTARTS,
    INCLUSION_EVALUE,
    ITERATION_INCLUSION_EVALUE,
    TrainingOptions,
)

app = create_command_group("Profile HMMs: train or build them, align and search.")

_DEFAULTS = TrainingOptions()
_STANDARD_OUTPUT = Path("-")


def _option(help_text: str, *names: str) -> Any:
    return typer.Option(*names, help=help_text)


SequenceFile = Annotated[
    Path, typer.Argument(metavar="SEQS", help="FASTA, FASTQ, A3M, Stockholm or Clustal.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A HMMER3 text model.")]
ModelName = Annotated[
    str | None, _option("The name or accession of one model in a file of several.")
]
AlphabetName = Annotated[str | None, _option("dna, rna or protein. Default: inferred.")]
RelativeEntropy = Annotated[
    float | None, _option("Mean bits per node. Default: 0.57, and more for short models.")
]
Database = Annotated[Path, typer.Argument(metavar="DB", help="The sequences to search.")]
Evalue = Annotated[float, _option("Maximum E-value of a reported hit.", "-E", "--evalue")]
InclusionEvalue = Annotated[float, _option("Maximum E-value of a significant hit.", "--incE")]
DatabaseSize = Annotated[
    float | None, _option("Compute E-values for this many proteins, or megabases.", "-Z")
]
ShowAlignments = Annotated[bool, _option("Show each domain's score and alignment.", "--alignments")]
HitAlignment = Annotated[
    Path | None, _option("Write a multiple alignment of the significant hits.", "-A")
]
TargetTable = Annotated[Path | None, _option("Write HMMER's table of hits.")]
DomainTable = Annotated[Path | None, _option("Write HMMER's table of domains.")]
AlignmentFormat = Annotated[
    Literal["stockholm", "a2m", "a3m", "fasta"] | None,
    _option("Alignment format. Default: by extension (.sto, .a2m, .a3m, .afa)."),
]


def _parse_numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(token) for token in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"{option} takes comma-separated numbers, not {text!r}") from None


@contextlib.contextmanager
def _open_outputs(*paths: Path | None) -> Iterator[Callable[[Path, Iterable[bytes]], None]]:
    """Yield a function that writes to one of `paths`. All are replaced only if the block succeeds.

    They are opened first, so that an unwritable path fails before the computation.
    """
    from strandwise.io.atomic_write import open_binary_output

    require_distinct_outputs(*paths)
    with contextlib.ExitStack() as stack:
        streams = {path: stack.enter_context(open_binary_output(path)) for path in paths if path}

        def write_chunks(path: Path, chunks: Iterable[bytes]) -> None:
            streams[path].writelines(chunks)
            streams[path].flush()

        yield write_chunks


@app.command()
def train(
    sequences: SequenceFile,
    output: Output = None,
    alignment: Annotated[Path | None, _option("Also write the multiple alignment.")] = None,
    format: AlignmentFormat = None,
    scores: Annotated[Path | None, _option("Write each sequence's score and fit as TSV.")] = None,
    plot: Annotated[Path | None, _option("Plot the training curves.")] = None,
    init: Annotated[Path | None, _option("Start from this alignment or model.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Random seed.")] = 0,
    restarts: Annotated[int, _option("Number of runs; the best is kept.")] = DEFAULT_RESTARTS,
    name: Annotated[str | None, _option("Model name. Default: the file name.")] = None,
    alphabet: AlphabetName = None,
    cycles: Annotated[int, _option("Number of Baum-Welch iterations.")] = _DEFAULTS.cycles,
    batch: Annotated[int | None, _option("Minibatch size; 0 for all sequences.")] = _DEFAULTS.batch,
    step: Annotated[
        float, _option("Fraction of the counts that a cycle replaces.")
    ] = _DEFAULTS.step,
    length: Annotated[int | None, _option("Initial number of nodes.")] = None,
    background: Annotated[str | None, _option("Comma-separated residue frequencies.")] = None,
    emission_prior: Annotated[
        Path | None, _option("Dirichlet mixture file: a weight, then alphas, on each line.")
    ] = None,
    emission_confidence: Annotated[
        float, _option("Weight of the emission prior.")
    ] = _DEFAULTS.emission_confidence,
    transition_prior: Annotated[str | None, _option("Pseudocounts MM,MI,MD,IM,II,DM,DD.")] = None,
    transition_confidence: Annotated[
        float, _option("Weight of the transition prior.")
    ] = _DEFAULTS.transition_confidence,
    match_bias: Annotated[float, _option("Above 1 favours match states.")] = _DEFAULTS.match_bias,
    effective_sequences: Annotated[
        float | None, _option("Maximum total weight of the counts; 0 for no limit.")
    ] = _DEFAULTS.effective_sequences,
    surgery_every: Annotated[
        int, _option("Cycles between model surgeries; 0 for none.")
    ] = _DEFAULTS.surgery_every,
    drop_below: Annotated[
        float, _option("Remove nodes matched by less than this fraction.")
    ] = _DEFAULTS.drop_below,
    grow_above: Annotated[
        float, _option("Make nodes of insertions in more than this fraction.")
    ] = _DEFAULTS.grow_above,
    temperature: Annotated[
        float, _option("Annealing: initial temperature.")
    ] = _DEFAULTS.temperature,
    noise: Annotated[float, _option("Annealing: initial noise, in sequences.")] = _DEFAULTS.noise,
    cooling: Annotated[float, _option("Annealing: decay factor per cycle.")] = _DEFAULTS.cooling,
    weighting: Annotated[
        float, _option("Upweighting of low-scoring sequences; 0 for none.")
    ] = _DEFAULTS.weighting,
    entropy_weighting: Annotated[bool, _option("Re-estimate the saved model for search.")] = True,
    relative_entropy: RelativeEntropy = None,
    subfamilies: Annotated[bool, _option("Align each cluster with an adapted model.")] = True,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Learn a model from unaligned sequences, and write it as HMMER3 text."""
    from strandwise.hmm.formats.hmmer3 import encode_models
    from strandwise.hmm.formats.msa_writer import (
        FORMATS_WITH_ALIGNED_INSERTIONS,
        resolve_alignment_format,
    )
    from strandwise.hmm.formats.training_scores import format_training_scores
    from strandwise.io.plotting import get_image_format

    configure_progress(quiet, progress)
    options = TrainingOptions(
        cycles=cycles,
        batch=batch or None,
        step=step,
        length=length,
        background=_parse_numbers(background, "--background"),
        emission_prior=hmm.Mixture.read(emission_prior) if emission_prior else None,
        emission_confidence=emission_confidence,
        transition_prior=_parse_numbers(transition_prior, "--transition-prior"),
        transition_confidence=transition_confidence,
        match_bias=match_bias,
        effective_sequences=effective_sequences or None,
        surgery_every=surgery_every,
        drop_below=drop_below,
        grow_above=grow_above,
        temperature=temperature,
        noise=noise,
        cooling=cooling,
        weighting=weighting,
        entropy_weighting=entropy_weighting,
        relative_entropy=relative_entropy,
        subfamilies=subfamilies,
    )
    output, alignment_format = (
        output or _STANDARD_OUTPUT,
        resolve_alignment_format(alignment, format),
    )
    require_distinct_outputs(output, alignment, scores, plot)
    if plot:
        get_image_format(plot)
    with _open_outputs(output, alignment, scores) as write_chunks:
        training = hmm.train(
            sequences,
            options,
            init=init,
            seed=seed,
            restarts=restarts,
            name=name,
            alphabet=alphabet,
            align=alignment is not None,
            insertions=alignment_format in FORMATS_WITH_ALIGNED_INSERTIONS,
            threads=threads,
            device=device,
            cluster=cluster,
        )
        write_chunks(output, encode_models([training.model]))
        if alignment and training.alignment:
            write_chunks(alignment, training.alignment.iter_chunks(alignment_format))
        if scores:
            poor_indices = {poor_fit.index for poor_fit in training.poor_fits}
            write_chunks(
                scores, format_training_scores(training.names, training.scores, poor_indices)
            )
        if plot:
            training.plot(plot)


@app.command()
def build(
    alignments: Annotated[
        Path,
        typer.Argument(metavar="ALIGNMENTS", help="Stockholm, aligned FASTA, A2M, A3M or Clustal."),
    ],
    output: Output = None,
    name: Annotated[
        str | None, _option("Model name. Default: the ID line or the file name.")
    ] = None,
    alphabet: AlphabetName = None,
    hand: Annotated[
        bool, _option("Take the match columns from the RF line or A2M's case.", "--hand")
    ] = False,
    relative_entropy: RelativeEntropy = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Build one model from each multiple alignment of a file."""
    from strandwise.hmm.formats.hmmer3 import encode_models

    configure_progress(quiet, progress)
    models = hmm.build(
        alignments,
        name=name,
        alphabet=alphabet,
        hand=hand,
        relative_entropy=relative_entropy,
        threads=threads,
        device=device,
        cluster=cluster,
    )
    write_output(output, encode_models(models))


@app.command()
def align(
    model: ModelFile,
    sequences: SequenceFile,
    output: Output = None,
    format: AlignmentFormat = None,
    name: ModelName = None,
    viterbi: Annotated[
        bool, _option("Take the most probable path, not the most accurate.", "--viterbi")
    ] = False,
    subfamilies: Annotated[
        bool, _option("Align each cluster with an adapted model.", "--subfamilies")
    ] = False,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Align sequences to a model. Standard output gets Stockholm, with posteriors."""
    from strandwise.hmm.formats.msa_writer import (
        FORMATS_WITH_ALIGNED_INSERTIONS,
        resolve_alignment_format,
    )

    configure_progress(quiet, progress)
    alignment_format = resolve_alignment_format(output, format)
    alignment = hmm.align(
        model,
        sequences,
        name=name,
        viterbi=viterbi,
        subfamilies=subfamilies,
        insertions=alignment_format in FORMATS_WITH_ALIGNED_INSERTIONS,
        threads=threads,
        device=device,
        cluster=cluster,
    )
    write_output(output, alignment.iter_chunks(alignment_format))


def _resolve_hit_alignment_format(path: Path | None, model_count: int) -> str:
    """Return the format of `-A`: by extension, and Stockholm for any other name, as in HMMER."""
    from strandwise.hmm.formats.msa_writer import resolve_alignment_format

    try:
        alignment_format = resolve_alignment_format(path)
    except InputError:
        return "stockholm"
    if model_count > 1 and alignment_format != "stockholm":
        raise InputError(f"{path}: only Stockholm (.sto) holds the alignments of several models")
    return alignment_format


@app.command()
def search(
    models: Annotated[Path, typer.Argument(metavar="MODELS", help="HMMER3 or Pfam text models.")],
    database: Database,
    output: Output = None,
    evalue: Evalue = 10.0,
    domain_evalue: Annotated[
        float, _option("Maximum conditional E-value of a domain.", "--domE")
    ] = 10.0,
    inclusion_evalue: InclusionEvalue = INCLUSION_EVALUE,
    database_size: DatabaseSize = None,
    cut_ga: Annotated[bool, _option("Use each model's GA cutoffs.", "--cut_ga")] = False,
    cut_tc: Annotated[bool, _option("Use each model's TC cutoffs.", "--cut_tc")] = False,
    cut_nc: Annotated[bool, _option("Use each model's NC cutoffs.", "--cut_nc")] = False,
    unfiltered: Annotated[bool, _option("Turn all filters off.", "--max")] = False,
    nobias: Annotated[bool, _option("Turn the bias filter off.", "--nobias")] = False,
    alignments: ShowAlignments = False,
    hit_alignment: HitAlignment = None,
    tblout: TargetTable = None,
    domtblout: DomainTable = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Search a protein or nucleotide database with each model of a file."""
    from strandwise.hmm.formats import hit_tables
    from strandwise.hmm.results import iter_hit_alignments

    configure_progress(quiet, progress)
    if cut_ga + cut_tc + cut_nc > 1:
        raise InputError("--cut_ga, --cut_tc and --cut_nc are mutually exclusive")
    output = output or _STANDARD_OUTPUT
    with _open_outputs(output, tblout, domtblout, hit_alignment) as write_chunks:
        loaded_models = list(hmm.read_models(models))
        is_nucleic = loaded_models[0].alphabet.is_nucleic
        if is_nucleic and domtblout:
            raise InputError("--domtblout is for proteins; --tblout lists every nucleotide hit")
        alignment_format = _resolve_hit_alignment_format(hit_alignment, len(loaded_models))
        hits = hmm.search(
            loaded_models,
            database,
            evalue=evalue,
            domain_evalue=domain_evalue,
            inclusion_evalue=inclusion_evalue,
            database_size=database_size,
            cutoff="GA" if cut_ga else "TC" if cut_tc else "NC" if cut_nc else None,
            filters=not unfiltered,
            bias_filter=not nobias,
            alignments=alignments or hit_alignment is not None,
            threads=threads,
            device=device,
            cluster=cluster,
        )
        tables = list(hits.iter_batches())
        write_chunks(output, hit_tables.format_readable_table(tables, alignments))
        if tblout:
            write_chunks(tblout, hit_tables.format_target_table(tables, is_nucleic))
        if domtblout:
            write_chunks(domtblout, hit_tables.format_domain_table(tables))
        if hit_alignment:
            for alignment in iter_hit_alignments(tables):
                write_chunks(hit_alignment, alignment.iter_chunks(alignment_format))


@app.command()
def iterate(
    query: Annotated[Path, typer.Argument(metavar="QUERY", help="One or more query sequences.")],
    database: Database,
    output: Annotated[
        Path | None, _option("Write the model of the last search.", "--output", "-o")
    ] = None,
    iterations: Annotated[
        int, _option("Maximum number of searches.", "--iterations", "-N")
    ] = DEFAULT_ITERATIONS,
    inclusion_evalue: InclusionEvalue = ITERATION_INCLUSION_EVALUE,
    evalue: Evalue = 10.0,
    database_size: DatabaseSize = None,
    alphabet: AlphabetName = None,
    alignments: ShowAlignments = False,
    hit_alignment: HitAlignment = None,
    tblout: TargetTable = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    cluster: Cluster = None,
    quiet: Quiet = False,
    progress: LogProgress = False,
) -> None:
    """Find a sequence's family by repeated search. Standard output lists the last search's hits."""
    from strandwise.hmm.formats import hit_tables
    from strandwise.hmm.formats.hmmer3 import encode_models

    configure_progress(quiet, progress)
    report = None if output == _STANDARD_OUTPUT else _STANDARD_OUTPUT
    with _open_outputs(report or output, report and output, tblout, hit_alignment) as write_chunks:
        results = hmm.iterate(
            query,
            database,
            iterations=iterations,
            inclusion_evalue=inclusion_evalue,
            evalue=evalue,
            database_size=database_size,
            alphabet=alphabet,
            threads=threads,
            device=device,
            cluster=cluster,
        )
        searches = list(itertools.islice(results, 2))  # enough to reject a one-alignment format
        alignment_format = _resolve_hit_alignment_format(hit_alignment, len(searches))
        searches += results
        tables = [result.table for result in searches if result.table]
        for result in searches:
            if report:
                write_chunks(
                    report,
                    [
                        hit_tables.format_iteration_summary(
                            result.query, result.included_counts, result.converged
                        )
                    ],
                )
                write_chunks(
                    report,
                    hit_tables.format_readable_table(filter(None, [result.table]), alignments),
                )
            if hit_alignment:
                write_chunks(hit_alignment, result.alignment.iter_chunks(alignment_format))
        if output:
            write_chunks(output, encode_models(result.model for result in searches))
        if tblout:
            is_nucleic = any(result.model.alphabet.is_nucleic for result in searches)
            write_chunks(tblout, hit_tables.format_target_table(tables, is_nucleic))


@app.command()
def draw(
    model: ModelFile,
    output: Annotated[Path, _option("An .svg, .png or .pdf file.", "--output", "-o")],
    name: ModelName = None,
) -> None:
    """Draw a model's sequence logo."""
    hmm.draw(model, output, name=name)
