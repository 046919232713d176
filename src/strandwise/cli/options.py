"""The options that commands of all engines share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Output file, replaced on success; .gz compresses."),
]
Threads = Annotated[
    int | None,
    typer.Option(min=1, help="Number of threads. Default: all cores that this process may use."),
]
DeviceName = Annotated[
    Literal["cpu", "cuda", "all"],
    typer.Option("--device", help="Run on CPU cores, on NVIDIA GPUs, or on both together."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
LogProgress = Annotated[
    bool, typer.Option("--progress", help="Log progress even when not on a terminal.")
]


def create_command_group(summary: str) -> typer.Typer:
    return typer.Typer(help=summary, rich_markup_mode=None)
