"""The scoring options that the `pair` and `graph` commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Literal, TypeVar, get_args

import typer

Command = TypeVar("Command", bound=Callable[..., None])

_OPTION_TYPES = {
    "match": Annotated[
        int | None, typer.Option(help="Score of two identical residues. Default: 2.")
    ],
    "mismatch": Annotated[
        int | None, typer.Option(help="Penalty for two different residues, with either sign.")
    ],
    "ambiguous": Annotated[
        int | None,
        typer.Option(help="Score of N and all other ambiguity codes. Default for N: -1."),
    ],
    "matrix": Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Substitution matrix: a name such as BLOSUM62, PAM250 or NUC.4.4, "
            "or a file in NCBI format.",
        ),
    ],
    "gap_open": Annotated[
        int | None,
        typer.Option(
            metavar="O",
            help="Penalty for a gap's first residue: k residues cost O + (k-1)E. BLAST and "
            "minimap2 charge open + k*extend, so add their two numbers: BLAST's 11/1 is 12/1 "
            "here, and minimap2's -O4 -E2 is 6/2.",
        ),
    ],
    "gap_extend": Annotated[
        int | None, typer.Option(metavar="E", help="Penalty for each further residue of a gap.")
    ],
    "gap_open2": Annotated[
        int | None,
        typer.Option(
            metavar="O2",
            help="Two-piece gap cost: k residues cost the smaller of O + (k-1)E and O2 + (k-1)E2. "
            "minimap2's -O4,24 -E2,1 is 6/2 with 25/1.",
        ),
    ],
    "gap_extend2": Annotated[
        int | None, typer.Option(metavar="E2", help="Extension penalty of the second gap cost.")
    ],
    "alphabet": Annotated[
        str | None,
        typer.Option(
            "--alphabet",
            metavar="dna|rna|protein|LETTERS",
            help="Default: inferred from the matrix or the input. LETTERS is a literal alphabet.",
        ),
    ],
}

Strand = Annotated[
    Literal["both", "forward"] | None,
    typer.Option(help="Strands to align. Default: both for nucleotides."),
]


def expand_scoring_options(command: Command) -> Command:
    """Show Typer one option for each key of the command's `**scoring: Unpack[ScoringKeywords]`.

    The options are listed before `--strand`. Apply this decorator below `app.command`.
    """
    signature = inspect.signature(command)
    *parameters, scoring = signature.parameters.values()
    (keywords,) = get_args(scoring.annotation)
    position = list(signature.parameters).index("strand")
    strand = parameters[position]
    parameters[position:position] = [
        strand.replace(name=name, annotation=_OPTION_TYPES[name], default=None)
        for name in keywords.__annotations__
    ]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
