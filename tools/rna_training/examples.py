"""Weighted training examples, and the gradient of their loss.

A reference is a noisy observation of the true structure: Rfam omits pairs that are not conserved,
and projects a consensus onto sequences that deviate from it. The loss is therefore

    ln Z - ln sum over structures y of weight(y) * exp(agreement(y, reference))

where `agreement` rewards each reference pair in y and penalises each other pair. With an infinite
reward and penalty this is the usual conditional likelihood. The reference need not be in the
ensemble's class. If it has no pseudoknot, y has none either. That is all that is known of a
shuffled sequence.
"""

import random
from collections import Counter
from dataclasses import dataclass

import numpy as np

from strandwise.rna.algorithms.ensemble.loop_weights import THERMAL_ENERGY
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.pair_table import get_crossing_mask
from tools.rna_training.counts import ParameterCounter
from tools.rna_training.datasets import Reference

REFERENCE_PAIR_REWARD, OTHER_PAIR_PENALTY = 2.5, 0.6  # natural logarithms of weights
MAX_EXAMPLE_LENGTH = 320
MAX_PSEUDOKNOT_LENGTH = 160  # longer examples are used without pseudoknots, which is faster
# The weight of a family, by its source and whether it has a pseudoknot. The default is 1.
FAMILY_WEIGHTS = {
    ("rfam", True): 2.0,
    ("pseudobase", True): 0.4,
    ("archive", False): 2.0,
    ("archive", True): 2.0,
}
SHUFFLED_COUNT, SHUFFLED_WEIGHT = 300, 0.1


@dataclass(frozen=True)
class Example:
    """`partners` is the reference's pair table, or None for a shuffled sequence."""

    codes: np.ndarray
    partners: np.ndarray | None
    weight: float

    def compute_gradient(
        self, model: DefaultModel, counter: ParameterCounter, has_pseudoknots: bool
    ) -> np.ndarray:
        """Return the gradient of the loss with respect to the parameters in kcal/mol."""
        length = len(self.codes)
        fold_input = FoldInput(self.codes, 0, length)
        max_span = length if has_pseudoknots and length <= MAX_PSEUDOKNOT_LENGTH else 0
        if self.partners is None:
            observed = counter.compute_counts(model, fold_input, 0)
        else:
            is_reference_pair = self.partners[:, None] == np.arange(length)
            agreement = np.where(is_reference_pair, REFERENCE_PAIR_REWARD, -OTHER_PAIR_PENALTY)
            observed = counter.compute_counts(
                model,
                fold_input,
                max_span if get_crossing_mask(self.partners).any() else 0,
                agreement,
            )
        return (observed - counter.compute_counts(model, fold_input, max_span)) / THERMAL_ENERGY


def build_examples(references: list[Reference]) -> list[Example]:
    """Return an example for each reference that is short enough, and shuffles of some of them."""
    references = [each for each in references if len(each.sequence) <= MAX_EXAMPLE_LENGTH]
    family_sizes = Counter((each.source, each.family) for each in references)
    examples = [
        Example(
            each.codes,
            each.partners,
            FAMILY_WEIGHTS.get((each.source, each.has_pseudoknot), 1.0)
            / family_sizes[each.source, each.family],
        )
        for each in references
    ]
    templates = [each.codes for each in examples if 60 <= len(each.codes) <= MAX_PSEUDOKNOT_LENGTH]
    rng = np.random.default_rng(0)
    templates = random.Random(0).sample(templates, min(SHUFFLED_COUNT, len(templates)))
    return examples + [
        Example(rng.permutation(codes), None, SHUFFLED_WEIGHT) for codes in templates
    ]
