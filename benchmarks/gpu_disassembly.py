"""Static analysis of each GPU kernel's sm_90 machine code (SASS). It needs no GPU.

For each kernel that a command launches, it reports the registers, the stack frame, and the main
loop's instruction mix. The main loop is the innermost loop with the most arithmetic. LDL and STL
instructions in it are local-memory traffic, which usually means register spills.
"""

import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from benchmarks.harness import BenchmarkResult, run_strandwise_in_process
from strandwise.parallel import gpu_discovery
from strandwise.simd.cuda.compiler import assemble_cubin, compile_to_ptx
from strandwise.simd.cuda.warp_intrinsics import get_warp_lanes
from tests.support.fake_gpu import FakeGpu
from tests.support.gpu_commands import GPU_COMMANDS
from tests.support.input_generator import InputGenerator

CAPABILITY = (9, 0)
ARITHMETIC_PATTERN = re.compile(r"MNMX|FFMA|FMUL|FADD")
# A packed update computes two int16 cells. It has four fused add-max instructions: one each for
# the diagonal, the gap opening and the two gap extensions. Their count gives a loop's number of
# updates, however far it is unrolled.
FUSED_ADD_MAX_OPCODE = "VIADDMNMX.S16x2"
FUSED_ADD_MAX_PER_UPDATE = 4
MIN_TILE_UPDATES = 8  # fewer indicate a striped kernel, whose recurrence has another form
COMMANDS_WITH_PACKED_UPDATES = ("pair search", "graph align")


def find_tool(name: str) -> Path:
    """Return the path of an executable from the PyPI package nvidia-cuda-`name`."""
    return next(Path(f.locate()) for f in metadata.files(f"nvidia-cuda-{name}") if f.name == name)


def disassemble_cubin(cubin_path: Path) -> str:
    environment = os.environ | {"NVDISASM_PATH": str(find_tool("nvdisasm").parent)}
    command = [find_tool("cuobjdump"), "--dump-sass", "--dump-resource-usage", cubin_path]
    return subprocess.check_output(command, text=True, env=environment)


def find_innermost_loops(listing: str) -> Iterator[Counter]:
    """Yield the opcode counts of each backward branch's range that contains no other one."""
    instruction_pattern = r"/\*([0-9a-f]{4,})\*/\s+(?:@\S+ )?([\w.]+)(.*?);"
    opcodes, loops = {}, []
    for address_text, opcode, operands in re.findall(instruction_pattern, listing):
        address = int(address_text, 16)
        opcodes[address] = opcode
        if opcode.startswith("BRA") and (target := int(operands.split()[-1], 16)) < address:
            loops.append((target, address))
    for start, end in loops:
        if not any(start <= inner_start and inner_end < end for inner_start, inner_end in loops):
            yield Counter(opcode for address, opcode in opcodes.items() if start <= address <= end)


def count_matching(opcode_counts: Counter, pattern: str | re.Pattern) -> int:
    return sum(count for opcode, count in opcode_counts.items() if re.search(pattern, opcode))


def describe_kernel(listing: str, has_packed_updates: bool) -> str:
    register_count, stack_bytes = re.search(r"REG:(\d+) STACK:(\d+)", listing).groups()
    description = f"{register_count} registers, {stack_bytes} bytes of stack"
    loops = list(find_innermost_loops(listing))
    if not loops:
        return description
    main_loop = max(loops, key=lambda loop: count_matching(loop, ARITHMETIC_PATTERN))
    description += f"; main loop of {main_loop.total()} instructions"
    update_count = main_loop[FUSED_ADD_MAX_OPCODE] // FUSED_ADD_MAX_PER_UPDATE
    if has_packed_updates and update_count >= MIN_TILE_UPDATES:
        description += f", {main_loop.total() / update_count:.1f} per packed update"
    categories = {
        "arithmetic": ARITHMETIC_PATTERN,
        "shuffle": "SHFL",
        "move": "MOV",
        "global memory": r"^(LD|ST)G?\b",
        "local memory": "LDL|STL",
    }
    mix = (f"{count_matching(main_loop, pattern)} {name}" for name, pattern in categories.items())
    return f"{description}: {', '.join(mix)}"


def record_launches(arguments: list) -> dict:
    """Run a command on a fake GPU, and return the argument types of the kernels it launches."""
    gpu, get_tested_gpus = FakeGpu(), gpu_discovery.get_tested_gpus
    gpu_discovery.get_tested_gpus = lambda: [gpu]
    try:
        run_strandwise_in_process(*arguments, "--device", "cuda")
    finally:
        gpu_discovery.get_tested_gpus = get_tested_gpus
    return gpu.argument_types


def run_benchmarks() -> Iterator[BenchmarkResult]:
    reported_kernels = set()
    with tempfile.TemporaryDirectory() as directory:
        cubin_path = Path(directory, "kernel.cubin")
        for command_name, prepare_command in GPU_COMMANDS.items():
            launches = record_launches(prepare_command(InputGenerator(Path(directory))))
            for (kernel, dtype), argument_types in launches.items():
                if (kernel, dtype) in reported_kernels:
                    continue
                reported_kernels.add((kernel, dtype))
                lanes = get_warp_lanes(dtype, CAPABILITY)
                ptx = compile_to_ptx(kernel, lanes, argument_types, CAPABILITY)
                cubin_path.write_bytes(assemble_cubin(ptx, CAPABILITY))
                has_packed_updates = command_name.startswith(COMMANDS_WITH_PACKED_UPDATES)
                note = describe_kernel(disassemble_cubin(cubin_path), has_packed_updates)
                workload = f"{command_name}: `{kernel.__name__}`, {dtype}"
                yield BenchmarkResult(workload, None, note=note)
