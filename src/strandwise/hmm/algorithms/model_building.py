"""A calibrated search model from one multiple alignment, with the alignment's annotation."""

from dataclasses import replace
from typing import NamedTuple

from strandwise.errors import InputError
from strandwise.hmm.algorithms.alignment_conversion import convert_alignment
from strandwise.hmm.algorithms.calibration import calibrate_model
from strandwise.hmm.algorithms.entropy_weighting import estimate_search_model
from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.algorithms.path_counts import count_paths
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.sequence_set import remove_gaps
from strandwise.hmm.options import TrainingOptions
from strandwise.parallel import check_cancelled
from strandwise.seq import Alphabet
from strandwise.seq.alignments import InputAlignment
from strandwise.seq.alphabet_inference import infer_alphabet

_COLUMN_ANNOTATION_TAGS = {"RF": "RF", "MM": "MM", "SS_cons": "CS"}  # Stockholm's, and HMMER3's


class BuildSettings(NamedTuple):
    """The parameters of `build` that apply to every alignment."""

    alphabet: Alphabet | None
    hand: bool
    relative_entropy: float | None


def _parse_cutoffs(alignment: InputAlignment) -> dict[str, tuple[float, float]]:
    cutoffs = {}
    for tag in ("GA", "TC", "NC"):
        if text := alignment.file_annotations.get(tag):
            try:
                scores = [float(token) for token in text.replace(";", " ").split()[:2]]
                cutoffs[tag] = scores[0], scores[-1]
            except (ValueError, IndexError):
                raise InputError(
                    f"{alignment.location}: '#=GF {tag}' needs one or two scores, not {text!r}"
                ) from None
    return cutoffs


def build_model(settings: BuildSettings, task: tuple[str, InputAlignment]) -> Model:
    """Build the model of a (name, alignment) pair."""
    check_cancelled()
    name, alignment = task
    alphabet = settings.alphabet or infer_alphabet(remove_gaps(alignment.rows))
    sequences, nodes, match_columns, column_count = convert_alignment(
        alignment, alphabet, settings.hand
    )
    counts = count_paths(sequences, nodes, len(match_columns), alphabet)
    estimator = ParameterEstimator.from_options(TrainingOptions(), alphabet)
    model = estimate_search_model(counts, estimator, sequences.size, settings.relative_entropy)
    annotations = dict(model.annotations)
    for stockholm_tag, tag in _COLUMN_ANNOTATION_TAGS.items():
        if line := "".join(alignment.column_annotations.get(stockholm_tag, "").split()):
            if len(line) != column_count:
                raise InputError(
                    f"{alignment.location}: '#=GC {stockholm_tag}' has {len(line)} columns, "
                    f"but the rows have {column_count}"
                )
            annotations[tag] = "".join(line[column] for column in match_columns.tolist())
    return replace(
        calibrate_model(model),
        name=name,
        accession="".join(alignment.file_annotations.get("AC", "").split()[:1]),
        description=alignment.file_annotations.get("DE", ""),
        sequences=sequences.size,
        cutoffs=_parse_cutoffs(alignment),
        annotations=annotations,
        column_map=match_columns + 1,
    )
