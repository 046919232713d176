"""Opens the two inputs of a comparison, and builds the scheme for their alphabet."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

from strandwise.alignment.scoring import ScoringOptions
from strandwise.errors import InputError
from strandwise.pair.model.kernel_scoring import KernelScoring, get_kernel_scoring
from strandwise.seq import SequenceBatch, Sequences, read_batches
from strandwise.seq.alphabet import DNA
from strandwise.seq.alphabet_inference import infer_alphabet


def open_inputs(
    options: ScoringOptions, *inputs: tuple[Sequences, dict[str, Any]], merged_gaps: bool = False
) -> tuple[KernelScoring, Iterator[SequenceBatch], Iterator[SequenceBatch]]:
    """Return the scheme and both streams. Each input comes with its `read_batches` keywords."""
    if all(isinstance(source, os.PathLike) and str(source) == "-" for source, _ in inputs):
        raise InputError("only one of the two inputs can be standard input")
    streams, samples = [], []
    for source, keywords in inputs:
        batches = read_batches(source, keep_digits=options.keep_digits, **keywords)
        first_batches = list(itertools.islice(batches, 1))
        samples += first_batches
        streams.append(itertools.chain(first_batches, batches))
    alphabet = DNA if options.stated_alphabet else infer_alphabet(*samples)
    return get_kernel_scoring(options, alphabet, merged_gaps), streams[0], streams[1]
