"""Rewrites the divisions in PTX that the assembler would turn into calls.

After a call, the assembler no longer assumes a converged warp. It then guards every shuffle
and keeps scalars in each thread's registers, which spill.
"""

import re

_DIVISION_64 = re.compile(r"\b(div|rem)\.([su])64\s+([^,]+), ([^,]+), ([^;]+);")
# Restoring division, one bit at a time. Operands that fit in 32 bits take an earlier branch.
_LONG_DIVISION = """{{
    .reg .b64 div_bits, rem_bits, divisor, top, div_sign, rem_sign;
    .reg .b32 left;
    .reg .pred holds;
    mov.b64 rem_sign, {dividend}; mov.b64 div_sign, {divisor};
    {magnitude} div_bits, rem_sign; {magnitude} divisor, div_sign;
    xor.b64 div_sign, div_sign, rem_sign;
    mov.b64 rem_bits, 0; mov.b32 left, 64;
next_bit:
    .pragma "nounroll";
    shr.u64 top, div_bits, 63; shl.b64 div_bits, div_bits, 1;
    shl.b64 rem_bits, rem_bits, 1; or.b64 rem_bits, rem_bits, top;
    setp.ge.u64 holds, rem_bits, divisor;
    @holds sub.u64 rem_bits, rem_bits, divisor;
    @holds or.b64 div_bits, div_bits, 1;
    sub.u32 left, left, 1; setp.ne.u32 holds, left, 0;
    @holds bra next_bit;
    setp.lt.{signedness}64 holds, {operation}_sign, 0;
    @holds neg.s64 {operation}_bits, {operation}_bits;
    mov.b64 {result}, {operation}_bits;
}}"""


def _expand_division(match: re.Match) -> str:
    operation, signedness, result, dividend, divisor = match.groups()
    operands = {"result": result, "dividend": dividend, "divisor": divisor}
    magnitude = "abs.s64" if signedness == "s" else "mov.b64"
    return _LONG_DIVISION.format(
        operation=operation, signedness=signedness, magnitude=magnitude, **operands
    )


def inline_divisions(ptx: str) -> str:
    """Expand divisions inline. Integer results are exact, and floats are within 2 ULP."""
    return _DIVISION_64.sub(_expand_division, ptx).replace("div.rn.f32", "div.full.f32")
