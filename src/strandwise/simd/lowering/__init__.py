"""The lowering that all back ends share: operations on one thread's own lanes."""

from numba.core.typing.templates import builtin_registry

from strandwise.simd.lowering import arithmetic, memory, typing_rules

__all__ = ["arithmetic", "memory"]

typing_rules.register_typing_rules(builtin_registry)
