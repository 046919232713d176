"""`build`: one model for each multiple alignment of a file."""

import math
from collections.abc import Iterator
from typing import Any

from strandwise.errors import InputError
from strandwise.hmm.algorithms.model_building import BuildSettings, build_model
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.sequence_set import derive_model_name, parse_alphabet
from strandwise.parallel import Progress, Runner
from strandwise.results import Results
from strandwise.seq import Sequences
from strandwise.seq.alignments import InputAlignment, read_alignments


def _name_alignments(
    alignments: Iterator[InputAlignment], name: str | None
) -> Iterator[tuple[str, InputAlignment]]:
    for number, alignment in enumerate(alignments, 1):
        if name and number > 1:
            raise InputError(
                f"{alignment.rows.source}: --name needs a file of one alignment; "
                "name several with '#=GF ID' lines"
            )
        stated_name = name or alignment.file_annotations.get("ID")
        suffix = "" if stated_name or number == 1 else f"_{number}"
        yield derive_model_name(stated_name, alignment.rows.source) + suffix, alignment


def build(
    alignments: Sequences,
    *,
    name: str | None = None,
    alphabet: str | None = None,
    hand: bool = False,
    relative_entropy: float | None = None,
    threads: int | None = None,
    device: str = "cpu",
    cluster: Any = None,
) -> Results[Model]:
    """Build a calibrated model from each multiple alignment, as hmmbuild does.

    Stockholm's ID, AC, DE, GA, TC and NC lines, and its RF, MM and SS_cons lines, are kept.

    Args:
        alignments: The path of a Stockholm file of any number of alignments, or of one alignment
            in aligned FASTA, A2M, A3M or Clustal; or an iterable of aligned rows.
        name: The name of the only model. The default is the ID line, else the file's stem.
        alphabet: `dna`, `rna` or `protein`. The default is inferred for each alignment.
        hand: Take the match columns from the RF line, or from the letter case of A2M and A3M. By
            default they are the columns where residues have at least half of the weight.
        relative_entropy: The mean information of a node, in bits. The default is 0.57 for protein
            and 0.62 for nucleotides, and more for short models.
        threads: The number of threads. The default is all usable cores.
        device: `cpu`, `cuda` or `all`.
        cluster: The address of a Dask scheduler, or a client, to run the work on.

    Returns:
        The models in file order, each built when it is requested.

    Raises:
        InputError: The file cannot be read, rows are unaligned or invalid, `name` is given for
            several alignments, or `hand` lacks annotation.
    """
    runner = Runner(threads, device, cluster)
    if relative_entropy is not None and not 0 < relative_entropy < math.inf:
        raise InputError(f"relative_entropy must be positive, not {relative_entropy}")
    settings = BuildSettings(parse_alphabet(alphabet) if alphabet else None, hand, relative_entropy)

    def iter_models() -> Iterator[Model]:
        with Progress("building", unit="models") as progress:
            for model in runner.map(
                build_model, settings, _name_alignments(read_alignments(alignments), name)
            ):
                progress.advance(1)
                yield model

    return Results(Model, iter_models())
