"""`align`: a multiple alignment of sequences to a model."""

from typing import Any

from strandwise.hmm.algorithms.baum_welch import FittedModel
from strandwise.hmm.algorithms.insertion_alignment import align_insertions
from strandwise.hmm.algorithms.multiple_alignment import align_to_model, realign_subfamilies
from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.algorithms.subfamilies import FamilyModel
from strandwise.hmm.api.model_files import Models, read_model
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.hmm.model.sequence_set import SequenceSet, require_protein
from strandwise.hmm.results import Alignment
from strandwise.parallel import Runner
from strandwise.seq import Sequences
from strandwise.seq.alignments import read_alignments
from strandwise.seq.records import concatenate_batches


def align(
    model: Models,
    sequences: Sequences,
    *,
    name: str | None = None,
    viterbi: bool = False,
    subfamilies: bool = False,
    insertions: bool = True,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
) -> Alignment:
    """Align sequences to a model.

    By default each sequence takes the path of maximum expected accuracy, and its matches do not
    depend on the other sequences.

    Args:
        model: A model, or the path of a HMMER3 text file.
        sequences: A sequence, a record, a file path, or an iterable of sequences or records. Gaps
            are ignored.
        name: The name or accession of one model in a file of several.
        viterbi: Take the most probable path instead.
        subfamilies: Cluster the sequences, and align each cluster with a model adapted to it.
        insertions: Align long insertions at the same node, and shared flanks, to each other.
        threads: The number of threads. The default is all usable cores.
        device: `cpu`, `cuda` or `all`.
        cluster: The address of a Dask scheduler, or a client, to run the work on.

    Returns:
        The alignment, with its rows in input order.

    Raises:
        InputError: A file cannot be read, or the sequences are not in the model's alphabet.
        TooLargeError: The matrix of a sequence does not fit in memory.
    """
    runner, model = Runner(threads, device, cluster), read_model(model, name)
    records = concatenate_batches(alignment.rows for alignment in read_alignments(sequences))
    if not model.alphabet.is_nucleic:
        require_protein(records, model.name)
    sequence_set = SequenceSet.from_records(records, model.alphabet)
    paths = align_to_model(sequence_set.encoded, model, runner, viterbi)
    if subfamilies:
        fitted = FittedModel(model, ModelCounts.from_model(model), [])
        family = FamilyModel(fitted, ParameterEstimator.from_model(model), viterbi)
        paths = realign_subfamilies(sequence_set.encoded, paths, family, runner)
    if insertions:
        align_insertions(sequence_set.encoded, paths.nodes, model, runner)
    return Alignment(sequence_set.records, paths, model.consensus)
