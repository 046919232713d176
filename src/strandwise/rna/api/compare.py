"""`compare`: the accuracy of predicted structures against references."""

import logging
from collections.abc import Iterator
from typing import overload

from strandwise.parallel import group_by_cost
from strandwise.results import Results
from strandwise.rna.algorithms.accuracy import (
    ReferenceMatcher,
    compare_structures,
    score_missing_prediction,
)
from strandwise.rna.api.read_write import (
    ManyStructures,
    SingleStructure,
    Structures,
    is_single_structure,
    read,
)
from strandwise.rna.results import Comparison

_BASES_PER_BATCH = 1 << 16


@overload
def compare(predicted: SingleStructure, reference: Structures) -> Comparison: ...
@overload
def compare(predicted: ManyStructures, reference: Structures) -> Results[Comparison]: ...
def compare(predicted: Structures, reference: Structures) -> Comparison | Results[Comparison]:
    """Measure the sensitivity, PPV and F1 of predicted base pairs.

    Records are matched by name and sequence, or else by sequence alone. References with a repeated
    name are matched in order.

    Args:
        predicted: A `Structure`, a (sequence, dot-bracket) pair, the `Path` of a structure file, or
            an iterable of structures or pairs.
        reference: The known structures, in the same forms.

    Returns:
        A `Comparison` for a single prediction. Otherwise a lazy stream with one for each
        prediction, followed by one that scores 0 for each reference that has no prediction.

    Raises:
        InputError: A structure is malformed, or no reference has a prediction's sequence.
    """
    comparisons = Results(Comparison, _iterate_comparisons(predicted, reference))
    return next(comparisons) if is_single_structure(predicted) else comparisons


def _iterate_comparisons(predicted: Structures, references: Structures) -> Iterator[Comparison]:
    matcher = ReferenceMatcher(read(references))
    matches = ((prediction, matcher.find_reference(prediction)) for prediction in read(predicted))
    for batch in group_by_cost(matches, _BASES_PER_BATCH, lambda match: len(match[0].sequence) + 1):
        yield from compare_structures(batch)
    for prediction, reference in matcher.iterate_unused():
        if prediction:  # the reference is an alternative structure of a predicted record
            yield from compare_structures([(prediction, reference)])
        else:
            message = "reference %s has no prediction, and scores 0"
            logging.getLogger("strandwise").warning(message, reference.name)
            yield score_missing_prediction(reference)
