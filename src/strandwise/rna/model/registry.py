"""The energy models that ship with the package, by name."""

import functools

from strandwise.errors import InputError
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.pknots.grammar import PknotsModel

MODEL_CLASSES: dict[str, type[EnergyModel]] = {"default": DefaultModel, "pknots": PknotsModel}


@functools.cache
def load_model(name: str) -> EnergyModel:
    if name not in MODEL_CLASSES:
        raise InputError(f"model must be {' or '.join(MODEL_CLASSES)}, not {name!r}")
    return MODEL_CLASSES[name].load_packaged()
