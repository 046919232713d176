"""Numba's typing rules for the operations, operators and constants of lanes."""

import operator
from typing import Any

from numba.core import types
from numba.core.typing import templates

from strandwise.simd.compiler.numba_types import (
    BufferType,
    LanesType,
    MaskType,
    RegistersType,
    VectorType,
)
from strandwise.simd.operations import OPERATIONS

ARITHMETIC = ("add", "sub", "mul", "truediv", "lshift", "rshift")
BITWISE = ("and_", "or_", "xor")
COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}


def get_operator_variants(name: str) -> tuple[Any, Any]:
    """Return an operator and its in-place form, which are the same for immutable vectors."""
    return getattr(operator, name), getattr(operator, "i" + name.rstrip("_"))


def _resolve_vector_type(*operands: Any) -> VectorType | None:
    vectors = {
        operand for operand in operands if not isinstance(operand, types.Number | types.Boolean)
    }
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, VectorType) else None


def _resolve_bitwise(*operands: Any) -> Any:
    masks = isinstance(operands[0], MaskType) and len(set(operands)) == 1
    return operands[0] if masks else _resolve_vector_type(*operands)


def _resolve_comparison(a: Any, b: Any) -> MaskType | None:
    vector = _resolve_vector_type(a, b)
    return vector.mask if vector else None


def _resolve_pointer_offset(buffer: Any, count: Any) -> BufferType | None:
    return buffer if isinstance(buffer, BufferType) and isinstance(count, types.Integer) else None


def _resolve_getitem(container: Any, index: Any) -> Any:
    if not isinstance(index, types.Integer):
        return None
    if isinstance(container, RegistersType):
        return container.vector
    return container.dtype if isinstance(container, BufferType) else None


def _resolve_setitem(container: Any, index: Any, value: Any) -> Any:
    return types.void if _resolve_getitem(container, index) else None


def _resolve_constant(lanes: LanesType, name: str) -> Any:
    if name in ("width", "nbytes", "tile"):
        return types.intp
    return lanes.element if name in ("lowest", "highest") else None


def register_typing_rules(registry: Any) -> None:
    """Add the rules to Numba's registry, which numba-cuda reads too."""

    def declare_function(function: Any, resolve_type: Any) -> None:
        class Template(templates.AbstractTemplate):
            key = function

            def generic(self, args: Any, keywords: Any) -> Any:
                result = resolve_type(*args)
                return result and templates.signature(result, *map(types.unliteral, args))

        registry.register_global(function, types.Function(Template))

    def create_method_template(name: str) -> Any:
        class Template(templates.AbstractTemplate):
            key = f"lanes.{name}"
            prefer_literal = True

            def generic(self, args: Any, keywords: Any) -> Any:
                result = OPERATIONS[name](self.this, *args)
                return result and templates.signature(result, *args, recvr=self.this)

        return Template

    methods = {name: create_method_template(name) for name in OPERATIONS}

    @registry.register_attr
    class Attributes(templates.AttributeTemplate):
        key = LanesType

        def generic_resolve(self, lanes: LanesType, name: str) -> Any:
            if name in methods:
                return types.BoundFunction(methods[name], lanes)
            return _resolve_constant(lanes, name)

    for name in ARITHMETIC + BITWISE:
        for function in get_operator_variants(name):
            declare_function(
                function, _resolve_bitwise if name in BITWISE else _resolve_vector_type
            )
    for name in COMPARISONS:
        declare_function(getattr(operator, name), _resolve_comparison)
    for function in (operator.neg, abs, min, max):
        declare_function(function, _resolve_vector_type)
    for function in get_operator_variants("add"):
        declare_function(function, _resolve_pointer_offset)
    declare_function(operator.invert, _resolve_bitwise)
    declare_function(operator.getitem, _resolve_getitem)
    declare_function(operator.setitem, _resolve_setitem)
