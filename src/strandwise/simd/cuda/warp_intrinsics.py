"""The few instructions that the CUDA back end is built on, as PTX."""

from typing import Any

from llvmlite import ir
from numpy.typing import DTypeLike

from strandwise.simd.compiler.numba_types import WARP_BYTES, WARP_THREADS
from strandwise.simd.lanes import Lanes
from strandwise.simd.lowering.emitter import EMITTERS, I1, I32, Emitter

# The targets: any GPU, and GPUs with DPX instructions for pairs of int16.
PORTABLE_TARGET, DPX_TARGET = "warp", "warp with DPX"
MIN_DPX_CAPABILITY = (9, 0)
GPU_TILE = 32
ENTRY_NAME = "strandwise_kernel"  # the name that every kernel has in its own module

_INT16_PAIR = ir.VectorType(ir.IntType(16), 2)
_FULL_MASK = "0xffffffff"


def get_warp_lanes(dtype: DTypeLike, capability: tuple[int, int]) -> Lanes:
    target = DPX_TARGET if capability >= MIN_DPX_CAPABILITY else PORTABLE_TARGET
    return Lanes(dtype, WARP_BYTES, False, GPU_TILE, target)


class WarpEmitter(Emitter):
    family = "warp"

    def _emit_ptx(
        self, text: str, *words: Any, is_convergent: bool = True, result: Any = I32
    ) -> Any:
        """Emit inline PTX. The compiler must not move a convergent instruction."""
        constraints = (
            ["=r"] * (result == I32) + ["r"] * len(words) + ["~{memory}"] * (result != I32)
        )
        function_type = ir.FunctionType(result, [I32] * len(words))
        code = ir.InlineAsm(function_type, text, ",".join(constraints), side_effect=is_convergent)
        return self.builder.call(
            code, words, attrs=("convergent" if is_convergent else "readnone",)
        )

    def get_thread_index(self) -> Any:
        """Return this thread's index in its warp, as an int32."""
        return self._emit_ptx("mov.u32 $0, %laneid;", is_convergent=False)

    def shuffle_word(self, word: Any, source: Any) -> Any:
        """Return the word of thread `source`, modulo 32."""
        return self._emit_ptx(f"shfl.sync.idx.b32 $0, $1, $2, 31, {_FULL_MASK};", word, source)

    def ballot(self, vote: Any) -> Any:
        """Return a word with one bit for each thread's vote."""
        text = "{ .reg .pred p; setp.ne.u32 p, $1, 0; vote.sync.ballot.b32 $0, p, 0xffffffff; }"
        return self._emit_ptx(text, self.builder.zext(vote, I32))

    def permute_bytes(self, low: Any, high: Any, selector: int) -> Any:
        """Build a word from bytes 0-3 of `low` and 4-7 of `high`, one for each selector nibble.

        Adding 8 to a nibble selects the sign extension of that byte.
        """
        return self._emit_ptx(f"prmt.b32 $0, $1, $2, {selector};", low, high, is_convergent=False)

    def sync(self) -> None:
        self._emit_ptx(f"bar.warp.sync {_FULL_MASK};", result=ir.VoidType())

    def shuffle_between_threads(self, vector: Any, source: Any) -> Any:
        """Return the lanes of `vector` that thread `source` holds."""
        word = self.shuffle_word(self.builder.bitcast(vector, I32), source)
        return self.builder.bitcast(word, vector.type)

    def get_first_lane(self, width: int) -> Any:
        return self.builder.mul(self.get_thread_index(), I32(width // WARP_THREADS))

    def emit_any(self, mask: Any) -> Any:
        votes = [self.builder.extract_element(mask, I32(lane)) for lane in range(mask.type.count)]
        thread_vote = I1(0)
        for vote in votes:
            thread_vote = self.builder.or_(thread_vote, vote)
        return self.builder.icmp_unsigned("!=", self.ballot(thread_vote), I32(0))

    def write_scalar(self, write: Any) -> None:
        """Every thread writes the same value, once all have read the old one."""
        self.sync()
        write()
        self.sync()

    def call_intrinsic(self, name: str, *arguments: Any) -> Any:
        """Expand an LLVM intrinsic, since NVVM supports none of those in use."""
        builder, (a, b, *rest) = self.builder, arguments
        if name == "fmuladd":
            return builder.fadd(builder.fmul(a, b), rest[0])
        signed = name[0] == "s"
        compare = builder.icmp_signed if signed else builder.icmp_unsigned
        if name[1:] in ("max", "min"):
            return builder.select(compare(">" if name[1:] == "max" else "<", a, b), a, b)
        bits, count = a.type.element.width, a.type.count
        wide_type = ir.VectorType(ir.IntType(2 * bits), count)
        extend = builder.sext if signed else builder.zext
        wide_result = getattr(builder, name[1:4])(extend(a, wide_type), extend(b, wide_type))
        lowest = -(1 << bits - 1) * signed
        wide_result = self.call_intrinsic("smax", wide_result, wide_type([lowest] * count))
        wide_result = self.call_intrinsic(
            "smin", wide_result, wide_type([lowest + (1 << bits) - 1] * count)
        )
        return builder.trunc(wide_result, a.type)


class DpxEmitter(WarpEmitter):
    """The assembler fuses an add and a maximum of these into one DPX instruction."""

    def _emit_packed(self, instruction: str, a: Any, b: Any) -> Any:
        words = (self.builder.bitcast(operand, I32) for operand in (a, b))
        return self.builder.bitcast(
            self._emit_ptx(f"{instruction} $0, $1, $2;", *words, is_convergent=False), a.type
        )

    def to_vector(self, operand: Any, target_type: Any = None) -> Any:
        """Broadcast an int16 with one multiplication, which NVVM cannot split into halves."""
        vector = super().to_vector(operand, target_type)
        if vector is operand.value or vector.type != _INT16_PAIR:
            return vector
        low_half = self.builder.zext(self.builder.extract_element(vector, I32(0)), I32)
        word = self._emit_ptx("mul.lo.u32 $0, $1, 0x10001;", low_half, is_convergent=False)
        return self.builder.bitcast(word, _INT16_PAIR)

    def emit_binary(self, name: str, a: Any, b: Any) -> Any:
        if a.type != _INT16_PAIR or name not in ("add", "sub"):
            return super().emit_binary(name, a, b)
        if name == "sub":  # there is no packed subtraction, so add the two's complement
            complement = self.builder.not_(self.builder.bitcast(b, I32))
            b = self._emit_packed("add.s16x2", complement, I32(0x10001))
        return self._emit_packed("add.s16x2", a, b)

    def call_intrinsic(self, name: str, *arguments: Any) -> Any:
        if arguments[0].type != _INT16_PAIR or name[1:] not in ("max", "min"):
            return super().call_intrinsic(name, *arguments)
        return self._emit_packed(f"{name[1:]}.{name[0]}16x2", *arguments)


EMITTERS[PORTABLE_TARGET], EMITTERS[DPX_TARGET] = WarpEmitter, DpxEmitter
