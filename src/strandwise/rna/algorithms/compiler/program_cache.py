"""Compiles each grammar once, caching the program in memory and on disk."""

import functools
import inspect
import threading
from pathlib import Path

from strandwise.rna.algorithms.compiler.compile_grammar import compile_grammar
from strandwise.rna.algorithms.compiler.program import Program, PseudoknotMode
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.simd.compiler.kernel_cache import CacheEntry, compute_fingerprint

_compilation_lock = threading.Lock()


def get_program(model: EnergyModel, mode: PseudoknotMode, has_constraints: bool) -> Program:
    """Return the compiled grammar of `model`."""
    with _compilation_lock:
        return _load_or_compile(type(model), model.text, mode, has_constraints)


@functools.lru_cache(16)
def _load_or_compile(
    model_class: type[EnergyModel], text: str, mode: PseudoknotMode, has_constraints: bool
) -> Program:
    # The entry covers the model's source files, and the variant those of the compiler.
    class_name = f"{model_class.__module__}.{model_class.__qualname__}"
    variant = repr((class_name, mode, has_constraints, text, compute_fingerprint(Path(__file__))))
    entry = CacheEntry.for_source(inspect.getfile(model_class), "program", variant)
    program: Program | None = entry.load()
    if program is None:
        program = compile_grammar(model_class(text).build_grammar(has_constraints), mode)
        entry.save(program)
    return program
