"""`consensus`: the common structure of aligned homologs."""

import itertools
from collections.abc import Iterator

import numpy as np

from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.rna.algorithms.consensus.row_weights import count_states, weight_alignment
from strandwise.rna.algorithms.consensus.task import ConsensusTask
from strandwise.rna.algorithms.ensemble.task import require_unambiguous_model
from strandwise.rna.algorithms.mfe import ProgressCallback
from strandwise.rna.algorithms.scheduling import FoldJob, run_jobs
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.api.arguments import build_fold_options
from strandwise.rna.formats.alignments import read_rna_alignments
from strandwise.rna.model.nucleotides import BASES, CAN_PAIR, UNKNOWN_BASE
from strandwise.rna.model.pair_table import build_pair_table, format_dot_bracket
from strandwise.rna.results import Consensus, PairSupport
from strandwise.seq import Sequences
from strandwise.seq.alignments import InputAlignment


def consensus(
    alignments: Sequences,
    *,
    knots: bool = True,
    threads: int | None = None,
    cluster: object = None,
) -> Results[Consensus]:
    """Predict the consensus structure of each alignment, pseudoknots of any span included.

    Each pair of columns gets a probability from the rows' energies and their covariation. The
    structure has the maximum expected accuracy under those probabilities. An alignment with one
    distinct row gets the structure of `fold`. An `SS_cons` line in the input is ignored.

    Args:
        alignments: The `Path` of a Stockholm file with one or more alignments, or of an aligned
            FASTA or Clustal file; or the rows of one alignment, as strings, records or
            (name, row) pairs, or a Biopython `MultipleSeqAlignment`.
        knots: If False, allow only nested base pairs.
        threads: The number of threads. The default is all cores that the process may use.
        cluster: The address of a Dask scheduler, or a Dask client.

    Returns:
        A lazy stream with one `Consensus` for each alignment, in input order. An alignment that
        does not fit in memory is listed in its `skipped`.

    Raises:
        InputError: The rows differ in length, contain an invalid residue, or contain no base.
    """
    jobs, runner = _iterate_jobs(alignments, knots), Runner(threads, cluster=cluster)
    groups = run_jobs(_run_consensus, jobs, runner, "hybrid", "Consensus", is_single=False)
    return Results(Consensus, itertools.chain.from_iterable(groups))


def _iterate_jobs(alignments: Sequences, knots: bool) -> Iterator[FoldJob[ConsensusTask]]:
    options = build_fold_options(model="default", knots=knots)
    model = require_unambiguous_model(options.model)
    for name, alignment, codes in read_rna_alignments(alignments):
        weighted = weight_alignment(codes)
        single_row_span = options.get_max_span(len(weighted.column_indices))
        task = ConsensusTask(model, weighted, knots, single_row_span)
        yield FoldJob(alignment.location, task, (name, alignment))


def _run_consensus(
    job: FoldJob[ConsensusTask], schedule: ThreadSchedule, report: ProgressCallback | None
) -> Consensus:
    name: str
    alignment: InputAlignment
    (name, alignment), weighted = job.context, job.task.alignment
    pairs, states = job.task.run(schedule), np.minimum(weighted.codes, UNKNOWN_BASE).T
    frequencies = count_states(states, weighted.weights)[:, : len(BASES)]
    conservation = frequencies.max(1)
    letters = np.where(conservation > 0, np.array([*BASES])[frequencies.argmax(1)], "N")
    is_informative = np.isin(np.arange(len(states)), weighted.column_indices)
    can_pair = CAN_PAIR[states[pairs.i], states[pairs.j]]
    row_support = can_pair.sum(1), (can_pair * weighted.weights).sum(1)
    columns = pairs.i, pairs.j, pairs.probabilities, pairs.covariations, *row_support
    partners = build_pair_table(zip(pairs.i, pairs.j, strict=True), len(states))
    return Consensus(
        name,
        "".join(np.where(is_informative, letters, np.char.lower(letters))),
        format_dot_bracket(partners),
        max_knot_span=job.task.max_span,
        row_count=len(weighted.codes),
        support=list(map(PairSupport, *(column.tolist() for column in columns))),
        conservation=conservation.tolist(),
        alignment=alignment,
    )
