"""`strandwise warmup`. Each engine compiles in its own process, as Numba's compiler is serial."""

import subprocess
import sys

from strandwise import ENGINES
from strandwise.errors import StrandwiseError
from strandwise.parallel import Runner
from strandwise.simd.compiler.decorators import log_compilation_notice


def _compile_engine(_: None, engine: str) -> None:
    program = f"from strandwise.{engine}.warmup import warmup; warmup()"
    if subprocess.run([sys.executable, "-P", "-c", program]).returncode:
        raise StrandwiseError(f"the {engine} engine failed to compile; see the messages above")


def compile_engines(thread_count: int | None) -> None:
    log_compilation_notice()
    list(Runner(thread_count).map(_compile_engine, None, ENGINES))
