"""The LLVM data models of lane values, and the emitter that all lowering functions use."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.extending import NativeValue, models, register_model, unbox

from strandwise.simd.compiler.numba_types import (
    CPU,
    BufferType,
    LanesType,
    MaskType,
    RegistersType,
    VectorType,
)

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))


def _get_buffer_llvm_type(dmm: Any, buffer: BufferType) -> Any:
    """Return a pointer type; in checked mode, a struct that also holds the two bounds."""
    pointer = dmm[buffer.dtype].get_data_type().as_pointer()
    return ir.LiteralStructType([pointer] * 3) if buffer.checked else pointer


def _define_primitive_model(get_llvm_type: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    return lambda models: lambda dmm, fe: models.PrimitiveModel(dmm, fe, get_llvm_type(dmm, fe))


# Each type's data model, made from a compiler's own module of models.
DATA_MODELS = {
    LanesType: lambda models: models.OpaqueModel,
    VectorType: _define_primitive_model(
        lambda dmm, fe: ir.VectorType(dmm[fe.element].get_value_type(), fe.lanes_per_thread)
    ),
    MaskType: _define_primitive_model(lambda dmm, fe: ir.VectorType(I1, fe.lanes_per_thread)),
    RegistersType: _define_primitive_model(
        lambda dmm, fe: dmm[fe.vector].get_value_type().as_pointer()
    ),
    BufferType: _define_primitive_model(_get_buffer_llvm_type),
}
for _numba_type, _model in DATA_MODELS.items():
    register_model(_numba_type)(_model(models))
unbox(LanesType)(lambda _type, _object, c: NativeValue(c.context.get_dummy_value()))


class Operand(NamedTuple):
    type: Any
    value: Any


class Emitter:
    """Emits LLVM IR for one operation on a CPU. GPU targets override the last four methods."""

    family = CPU

    def __init__(self, context: Any, builder: Any, result: Any, lanes: Any = None) -> None:
        self.context, self.builder, self.result, self.lanes = context, builder, result, lanes

    def get_llvm_type(self, numba_type: Any) -> Any:
        return self.context.get_value_type(numba_type)

    def to_scalar(self, operand: Operand, target_type: Any = types.intp) -> Any:
        return self.context.cast(self.builder, operand.value, operand.type, target_type)

    def to_vector(self, operand: Operand, target_type: VectorType | None = None) -> Any:
        """Return the operand as a vector, by default of the lanes' type. A scalar is broadcast."""
        target_type = target_type or self.lanes.vector
        if isinstance(operand.type, VectorType):
            if operand.type != target_type:
                raise TypeError(f"expected {target_type}, not {operand.type}")
            return operand.value
        undefined = self.get_llvm_type(target_type)(ir.Undefined)
        first = self.builder.insert_element(
            undefined, self.to_scalar(operand, target_type.element), I32(0)
        )
        return self.shuffle(first, first, [0] * target_type.lanes_per_thread)

    def unpack_tuple(self, operand: Operand) -> list[Operand]:
        return list(map(Operand, operand.type, cgutils.unpack_tuple(self.builder, operand.value)))

    def shuffle(self, low: Any, high: Any, indices: Iterable[int]) -> Any:
        indices = list(indices)
        return self.builder.shuffle_vector(low, high, ir.VectorType(I32, len(indices))(indices))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        llvm_type = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, llvm_type, name)
        return self.builder.call(function, arguments)

    def convert(self, vector: Any, source: Any, target: Any) -> Any:
        """Change a vector's elements from one Numba type to another."""
        llvm_type = ir.VectorType(self.get_llvm_type(target), vector.type.count)
        builder = self.builder
        if llvm_type == vector.type:
            return vector
        widens = target.bitwidth > source.bitwidth
        if is_float(source) and is_float(target):
            return (builder.fpext if widens else builder.fptrunc)(vector, llvm_type)
        if is_float(source):
            return (builder.fptosi if target.signed else builder.fptoui)(vector, llvm_type)
        if is_float(target):
            return (builder.sitofp if source.signed else builder.uitofp)(vector, llvm_type)
        extend = builder.sext if source.signed else builder.zext
        return (extend if widens else builder.trunc)(vector, llvm_type)

    def emit_check(self, condition: Any, message: str) -> None:
        with self.builder.if_then(condition, likely=False):
            self.context.call_conv.return_user_exc(self.builder, IndexError, (message,))

    def call_intrinsic(self, name: str, *arguments: Any) -> Any:
        """Call an LLVM intrinsic whose result has the type of its first argument."""
        return self.call(
            f"llvm.{name}.{get_intrinsic_suffix(arguments[0].type)}", arguments[0].type, *arguments
        )

    def emit_binary(self, name: str, a: Any, b: Any) -> Any:
        return getattr(self.builder, name)(a, b)

    def get_first_lane(self, width: int) -> Any:
        """Return the index of the first lane that this thread holds, as an int32."""
        return I32(0)

    def write_scalar(self, write: Callable[[], Any]) -> None:
        write()


EMITTERS: dict[str, type[Emitter]] = {CPU: Emitter}
_METHODS: dict[tuple[str, str | None], Any] = {}


def is_float(element: Any) -> bool:
    return isinstance(element, types.Float)


def get_intrinsic_suffix(llvm_type: Any) -> str:
    """Return a type's suffix in the name of an overloaded LLVM intrinsic, such as v8i32."""
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return str(llvm_type.intrinsic_name)


def lower_operator(key: Any, *patterns: Any) -> Callable[[Any], Any]:
    """Register `function(emitter, *operands)` as the lowering of an operator on these types."""

    def register(function: Any) -> Any:
        @lower_builtin(key, *patterns)
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [Operand(*item) for item in zip(signature.args, values, strict=True)]
            lanes = operands.pop(0).type if patterns[0] is LanesType else None
            target = next(item.target for item in signature.args if hasattr(item, "target"))
            emitter = EMITTERS[target](context, builder, signature.return_type, lanes)
            value = function(emitter, *operands)
            return context.get_dummy_value() if value is None else value

        return function

    return register


def implement_operation(name: str, family: str | None = None) -> Callable[[Any], Any]:
    """Register the lowering of the method `lanes.<name>`, for one family of targets or for all."""

    def dispatch(emitter: Emitter, *operands: Operand) -> Any:
        return (_METHODS.get((name, emitter.family)) or _METHODS[name, None])(emitter, *operands)

    def register(function: Any) -> Any:
        if not any(registered_name == name for registered_name, _ in _METHODS):
            lower_operator(f"lanes.{name}", LanesType, types.VarArg(types.Any))(dispatch)
        _METHODS[name, family] = function
        return function

    return register


implement_for_cpu = functools.partial(implement_operation, family=CPU)
