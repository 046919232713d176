"""A Numba pipeline that disables runtime unrolling and auto-vectorisation.

LLVM gives every loop of unknown length an unrolled or vectorised copy and a test to choose between
them. That slows loops of a few iterations, and accounts for half of the compilation time.
"""

from typing import Any

from llvmlite import ir
from numba.core import compiler, compiler_machinery, lowering, typed_passes


class _NoUnrollLowering(lowering.Lower):
    def post_lower(self) -> None:
        super().post_lower()
        module = self.module
        hints = (
            module.add_metadata(["llvm.loop.unroll.runtime.disable"]),
            module.add_metadata(["llvm.loop.vectorize.enable", ir.IntType(1)(0)]),
        )
        # LLVM requires a self-referential node, and ignores it on branches that close no loop.
        node = module.add_metadata([self.function.name])
        node.operands = (node, *hints)
        for block in self.function.blocks:
            if isinstance(block.terminator, ir.Branch | ir.ConditionalBranch):
                block.terminator.set_metadata("llvm.loop", node)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _NoUnrollLoweringPass(typed_passes.NativeLowering):
    _name = "no_unroll_lowering"
    lowering_class = _NoUnrollLowering


class NoUnrollCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.passes = [
            (_NoUnrollLoweringPass if step is typed_passes.NativeLowering else step, title)
            for step, title in passes.passes
        ]
        passes.finalize()
        return [passes]
