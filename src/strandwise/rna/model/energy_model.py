"""The interface between an energy model and the folding algorithms."""

import abc
import functools
import inspect
import tomllib
from pathlib import Path
from typing import Any, Self

import numpy as np

from strandwise.rna.kernels.bytecode_format import PADDING
from strandwise.rna.model.grammar.nonterminals import Grammar

# Limits of the kernels' index types. Memory is usually exhausted first.
MAX_SEQUENCE_LENGTH = 20_000
MAX_PSEUDOKNOT_SPAN = 450


class EnergyModel(abc.ABC):
    """A grammar and its parameters. `text` is the content of the TOML parameter file.

    Scores are integers in units of -0.001 kcal/mol, so a fold maximises them.
    """

    min_pair_span: int  # the minimum j - i of a base pair
    candidates_per_cell: float  # persistent list entries per gap cell, for a random sequence

    def __init__(self, text: str) -> None:
        self.text = text

    @classmethod
    def load_packaged(cls) -> Self:
        """Return the model with the `parameters.toml` in the directory of its class."""
        return cls(Path(inspect.getfile(cls)).with_name("parameters.toml").read_text("utf-8"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_shared_instance, (type(self), self.text)

    @functools.cached_property
    def tables(self) -> dict[str, Any]:
        """The parsed parameter file."""
        return tomllib.loads(self.text)

    @abc.abstractmethod
    def score_exterior_pseudoknot(self, spans: np.ndarray) -> np.ndarray:
        """Return what matrix "w" adds to a cell of matrix "knot" that covers `spans` bases."""

    @abc.abstractmethod
    def build_grammar(self, has_constraints: bool) -> Grammar:
        """Return the rules, with constraint and probing terms if `has_constraints`."""

    @abc.abstractmethod
    def compute_size_series(self, sizes: np.ndarray) -> dict[str, np.ndarray]:
        """Return the grammar's series that are indexed by loop size, evaluated at `sizes`."""

    @abc.abstractmethod
    def compute_position_series(self, bases: np.ndarray) -> dict[str, np.ndarray]:
        """Return the grammar's series that are indexed by position, in the shape of `bases`."""

    def compute_series(self, bases: np.ndarray) -> dict[str, np.ndarray]:
        """Return all series for the padded rows `bases`. Position 0 and size 0 are at PADDING."""
        return _get_size_series(self, bases.shape[-1]) | self.compute_position_series(bases)


@functools.lru_cache(32)
def _get_size_series(model: EnergyModel, stride: int) -> dict[str, np.ndarray]:
    return model.compute_size_series(np.arange(stride) - PADDING)


@functools.lru_cache(4)
def _get_shared_instance(model_class: type[EnergyModel], text: str) -> EnergyModel:
    """Unpickle equal models to one instance, so that a Dask worker parses the parameters once."""
    return model_class(text)
