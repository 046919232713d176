"""Reader and writer of the HMMER3 text format."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

import numpy as np

from strandwise.errors import InputError
from strandwise.hmm.kernels import hmmer3_parser as parser
from strandwise.hmm.kernels.data_layout import TRANSITION_COUNT
from strandwise.hmm.model.background import get_canonical_residues
from strandwise.hmm.model.profile_hmm import Model, ScoreStatistics
from strandwise.io import ENCODING_ERRORS
from strandwise.seq import DNA, PROTEIN, RNA, Alphabet
from strandwise.seq.formats.terminated_records import split_terminated_records

_MAGIC = "HMMER3/"
_ALPHABET_NAMES = {PROTEIN: "amino", DNA: "DNA", RNA: "RNA"}
_ALPHABETS = {name.lower(): alphabet for alphabet, name in _ALPHABET_NAMES.items()}
_STATISTICS_KINDS = ("MSV", "VITERBI", "FORWARD")
_TRANSITION_LABELS = ("m->m", "m->i", "m->d", "i->m", "i->i", "d->m", "d->d")
# The fields after the match emissions, by format version. Earlier versions have the fewest.
_ANNOTATION_TAGS = {"e": ("MAP", "CONS", "RF", "CS")} | dict.fromkeys("abcd", ("MAP", "RF", "CS"))
_CURRENT_ANNOTATION_TAGS = ("MAP", "CONS", "RF", "MM", "CS")
# The HMM line, the transition labels and an optional COMPO line.
_TABLE_HEADING = re.compile(r"\n[ \t]*HMM[ \t].*\s+\S.*(\s+COMPO\s.*)?")


class _ModelParser:
    """Parser for the text of one model, which follows `line_count` lines of `source`."""

    def __init__(self, text: str, line_count: int, source: str) -> None:
        self._text, self._line_count, self._source = text, line_count, source
        self._values: dict[str, str] = {}
        self._line_indices: dict[str, int] = {}

    def _create_error(self, cause: str, line_index: int) -> InputError:
        return InputError(
            f"{self._source}, line {self._line_count + line_index + 1}: {cause}; "
            "correct it, or copy or build the model again"
        )

    def _check_magic(self) -> None:
        text = self._text
        start = len(text[:4096]) - len(text[:4096].lstrip())
        if text.startswith(_MAGIC, start):
            return
        remedy = "give a model file"
        if text.startswith("HMMER", start):
            remedy = "convert this older format with `hmmconvert`"
        elif text.startswith(("# STOCKHOLM", "CLUSTAL", ">"), start):
            remedy = "this file contains sequences, so make a model with `hmm train`"
        line_number = self._line_count + text.count("\n", 0, start) + 1
        raise InputError(
            f"{self._source}, line {line_number}: a HMMER3 text model starts with "
            f"'{_MAGIC}'; {remedy}"
        )

    def _parse_header(self, header: str) -> None:
        for index, line in enumerate(header.split("\n")):
            *tag_words, value = (line + " .").split(
                None, 3 if line.lstrip().startswith("STATS") else 1
            )
            tag = " ".join(tag_words)
            self._values[tag], self._line_indices[tag] = value[:-1].strip(), index
        for tag in ("NAME", "LENG", "ALPH"):
            if not self._values.get(tag):
                raise self._create_error(f"the header that ends here has no {tag}", index + 1)

    def _parse_numbers(self, tag: str, count: int) -> list[float]:
        value = self._values[tag]
        try:
            numbers = [float(token) for token in value.replace(";", " ").split()[:count]]
        except ValueError:
            numbers = []
        if len(numbers) < count or not all(map(math.isfinite, numbers)):
            raise self._create_error(
                f"expected {count} number(s), not {value!r}", self._line_indices[tag]
            )
        return numbers

    def _parse_optional_number(self, tag: str) -> float | None:
        return self._parse_numbers(tag, 1)[0] if tag in self._values else None

    def _parse_statistics(self) -> ScoreStatistics | None:
        tags = [tag for kind in _STATISTICS_KINDS if (tag := f"STATS LOCAL {kind}") in self._values]
        if not tags:
            return None
        if len(tags) < len(_STATISTICS_KINDS):
            raise self._create_error(
                "a model has all three STATS lines or none", self._line_indices[tags[0]]
            )
        (msv_mu, _), (viterbi_mu, _), (tau, lambda_) = (self._parse_numbers(tag, 2) for tag in tags)
        if lambda_ <= 0:
            raise self._create_error(
                f"lambda must be positive, not {lambda_}", self._line_indices[tags[-1]]
            )
        return ScoreStatistics(msv_mu, viterbi_mu, tau, lambda_)

    def _parse_background(self, alphabet: Alphabet) -> np.ndarray | None:
        if "BKGD" not in self._values:
            return None
        frequencies = np.array(self._parse_numbers("BKGD", len(get_canonical_residues(alphabet))))
        if frequencies.min() <= 0 or abs(frequencies.sum() - 1) > parser.SUM_TOLERANCE:
            raise self._create_error(
                "BKGD must be positive and sum to 1", self._line_indices["BKGD"]
            )
        return frequencies

    def _parse_nodes(self, heading_end: int, alphabet: Alphabet) -> parser.NodeArrays:
        stated_count = self._parse_numbers("LENG", 1)[0]
        if stated_count < 1 or stated_count % 1:
            raise self._create_error("LENG must be a positive integer", self._line_indices["LENG"])
        body = (self._text[heading_end:] + "\n").encode("utf-8", ENCODING_ERRORS)
        # A node takes more than 16 bytes, so a corrupt LENG fails without a huge allocation.
        node_count, residue_count = (
            min(int(stated_count), len(body) // 16 + 1),
            len(get_canonical_residues(alphabet)),
        )
        arrays = parser.NodeArrays(  # in float32, since a search holds all of Pfam at once
            np.empty((node_count, residue_count), np.float32),
            np.empty((node_count + 1, TRANSITION_COUNT), np.float32),
            np.empty((parser.ANNOTATION_FIELDS, node_count), np.uint8),
            np.empty(node_count, np.int32),
        )
        status, offset, node = parser.parse_nodes(np.frombuffer(body, np.uint8), 0, arrays)
        if status == parser.SUCCESS:
            return arrays
        cause = {
            parser.BAD_EMISSIONS: f"expected {residue_count} numbers or '*'",
            parser.BAD_TRANSITIONS: f"expected {TRANSITION_COUNT} numbers or '*'",
            parser.BAD_SUM: "the probabilities do not sum to 1",
            parser.BAD_NODE_NUMBER: f"expected node {node} of {stated_count:.0f}",
            parser.EXTRA_LINE: f"expected '//' after the {node_count} nodes that LENG states",
        }[status]
        if offset == len(body) - 1:
            cause, offset = "the file is truncated in the middle of a model", len(body.rstrip())
        raise self._create_error(
            cause, self._text.count("\n", 0, heading_end) + body.count(b"\n", 0, offset)
        )

    def parse_model(self) -> Model:
        self._check_magic()
        text, values = self._text, self._values
        if not (heading := _TABLE_HEADING.search(text)):
            raise self._create_error(
                "the model ends before its HMM line", text.rstrip().count("\n")
            )
        self._parse_header(text[: heading.start()])
        if (alphabet := _ALPHABETS.get(values["ALPH"].lower())) is None:
            raise self._create_error("ALPH must be amino, DNA or RNA", self._line_indices["ALPH"])
        cutoff_count = 1 if alphabet.is_nucleic else 2
        cutoffs = {
            tag: self._parse_numbers(tag, cutoff_count)
            for tag in ("GA", "TC", "NC")
            if tag in values
        }
        sequence_count, max_length = map(self._parse_optional_number, ("NSEQ", "MAXL"))
        statistics, arrays = self._parse_statistics(), self._parse_nodes(heading.end(), alphabet)
        version = text[text.index(_MAGIC) + len(_MAGIC)]
        annotations = {
            tag: line.tobytes().decode("latin-1")
            for tag, line in zip(
                _ANNOTATION_TAGS.get(version, _CURRENT_ANNOTATION_TAGS),
                arrays.annotations,
                strict=False,
            )
            if tag != "MAP" and values.get(tag) == "yes" and line.min() > ord(" ")
        }
        return Model(
            values["NAME"].split()[0],
            alphabet,
            arrays.emissions,
            arrays.transitions,
            accession="".join(values.get("ACC", "").split()[:1]),
            description=values.get("DESC", ""),
            sequences=None if sequence_count is None else int(sequence_count),
            effective_sequences=self._parse_optional_number("EFFN"),
            statistics=statistics,
            cutoffs={tag: (scores[0], scores[-1]) for tag, scores in cutoffs.items()},
            background=self._parse_background(alphabet),
            max_length=int(max_length) if max_length and max_length >= 1 else None,
            has_composition=heading[1] is not None,
            annotations=annotations,
            column_map=arrays.column_map if values.get("MAP") == "yes" else None,
        )


def parse_models(stream: TextIO, source: str) -> Iterator[Model]:
    """Yield the models of a HMMER3 text file, which must have at least one."""
    text = None
    for line_count, text in split_terminated_records(stream):
        yield _ModelParser(text, line_count, source).parse_model()
    if text is None:
        raise InputError(f"{source}: contains no model; give a HMMER3 text file")


def _format_probabilities(probabilities: np.ndarray) -> list[str]:
    """Format each row as negative natural logarithms, with `*` for a probability of 0."""
    with np.errstate(divide="ignore"):
        rows = np.abs(np.log(np.atleast_2d(probabilities), dtype=float)).tolist()
    return [(" %8.5f" * len(row) % tuple(row)).replace("inf", "  *") for row in rows]


def _format_header(model: Model) -> list[str]:
    is_nucleic = model.alphabet.is_nucleic
    flags = {"CONS": True, "MAP": model.column_map is not None} | dict.fromkeys(
        model.annotations, True
    )
    values = {
        "NAME": "_".join(model.name.split()),
        "ACC": model.accession,
        "DESC": " ".join(model.description.split()),
        "LENG": len(model),
        "MAXL": is_nucleic and model.get_max_length(),
        "ALPH": _ALPHABET_NAMES[model.alphabet],
        **{tag: "yes" if flags.get(tag) else "no" for tag in ("RF", "MM", "CONS", "CS", "MAP")},
        "NSEQ": model.sequences,
        "EFFN": model.effective_sequences and f"{model.effective_sequences:.6f}",
    }
    if model.background is not None:  # our own tag; HMMER skips tags that it does not know
        values["BKGD"] = " ".join(map(repr, model.background.tolist()))
    for tag, scores in model.cutoffs.items():
        values[tag] = " ".join(f"{score:.2f}" for score in scores[: 1 if is_nucleic else 2])
    lines = [
        f"{_MAGIC}f [Strandwise]",
        *(f"{tag:<5} {value}" for tag, value in values.items() if value),
    ]
    if statistics := model.statistics:
        locations = statistics.msv_mu, statistics.viterbi_mu, statistics.forward_tau
        for kind, location in zip(_STATISTICS_KINDS, locations, strict=True):
            lines.append(f"STATS LOCAL {kind:<8} {location:8.4f} {statistics.lambda_:8.5f}")
    return lines


def format_model(model: Model) -> str:
    """Return a model as HMMER3/f text."""
    lines, indent, node_count = _format_header(model), " " * 8, len(model)
    lines.append(
        "HMM  " + "".join(f"{residue:>9}" for residue in get_canonical_residues(model.alphabet))
    )
    lines.append(" " * 7 + "".join(f"{label:>9}" for label in _TRANSITION_LABELS))
    if model.has_composition:
        lines.append(f"  COMPO {_format_probabilities(model.composition)[0]}")
    inserts = indent + _format_probabilities(model.get_background())[0]
    emissions, transitions = (
        _format_probabilities(model.emissions),
        _format_probabilities(model.transitions),
    )
    absent = "-" * node_count
    columns = absent if model.column_map is None else model.column_map.tolist()
    annotation_lines = (model.annotations.get(tag, absent) for tag in ("RF", "MM", "CS"))
    annotations = map(" ".join, zip(model.consensus, *annotation_lines, strict=True))
    lines += [inserts, indent + transitions[0]]
    for node, annotation in enumerate(annotations):
        lines.append(f"{node + 1:7} {emissions[node]} {columns[node]:>6} {annotation}")
        lines += [inserts, indent + transitions[node + 1]]
    return "\n".join([*lines, "//\n"])


def encode_models(models: Iterable[Model]) -> Iterator[bytes]:
    """Yield the bytes of a file of these models."""
    return (format_model(model).encode("utf-8", ENCODING_ERRORS) for model in models)
