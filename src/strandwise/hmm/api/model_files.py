"""`read_models`, `read_model` and `write_models`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from strandwise.errors import InputError
from strandwise.hmm.formats.hmmer3 import format_model, parse_models
from strandwise.hmm.model.profile_hmm import Model
from strandwise.io.atomic_write import open_text_output
from strandwise.io.files import get_display_name, open_text

# A model, the path of a file of models, or an iterable of models.
Models: TypeAlias = Model | str | os.PathLike[str] | Iterable[Model]


def read_models(models: Models) -> Iterator[Model]:
    """Read the models of a HMMER3 text file, such as Pfam-A.hmm.

    Args:
        models: The path of the file, which may be compressed. Loaded models are passed through.

    Returns:
        The models in file order, each parsed when it is requested.

    Raises:
        InputError: The file is unreadable, empty, corrupt or not HMMER3 text.
    """
    if isinstance(models, Model):
        yield models
    elif isinstance(models, str | os.PathLike):
        with open_text(Path(models)) as stream:
            yield from parse_models(stream, get_display_name(Path(models)))
    else:
        yield from models


def read_model(models: Models, name: str | None = None) -> Model:
    """Read one model.

    Args:
        models: The path of a HMMER3 text file, or loaded models.
        name: The model's name, or its accession with or without the version. It is required if
            there are several models.

    Returns:
        The model.

    Raises:
        InputError: The file cannot be read, no model has this name, or `name` is missing.
    """
    prefix = f"{get_display_name(Path(models))}: " if isinstance(models, str | Path) else ""
    remaining = read_models(models)
    for model in remaining:
        if name in (model.name, model.accession, model.accession.partition(".")[0]):
            return model
        if name is None:
            if next(remaining, None) is None:
                return model
            raise InputError(f"{prefix}there are several models; choose one with --name")
    raise InputError(f"{prefix}no model is named {name!r}; check the NAME and ACC lines")


def write_models(models: Model | Iterable[Model], path: str | os.PathLike[str]) -> None:
    """Save models as HMMER3 text.

    Args:
        models: A model, or an iterable of models.
        path: The output file, which is replaced atomically. A .gz extension compresses it.

    Raises:
        InputError: The file cannot be written.
    """
    with open_text_output(Path(path)) as stream:
        stream.writelines(map(format_model, read_models(models)))
