"""Small inputs for every command that supports `--device cuda`, and the check of its output."""

# Each function takes an InputGenerator and returns the command's arguments.
GPU_COMMANDS = {
    "graph align": lambda inputs: inputs.prepare_graph_align(70, base_count=600),
    "graph align, long reads": lambda inputs: inputs.prepare_graph_align(2, read_length=1500),
    "pair search": lambda inputs: inputs.prepare_pair_search(150),
    "pair scan": lambda inputs: inputs.prepare_pair_scan(40_000),
    "pair align": lambda inputs: inputs.prepare_pair_align(20),
    "hmm train": lambda inputs: inputs.prepare_hmm_train(40),
    "rna fold": lambda inputs: inputs.prepare_rna_fold(5),
    "rna scan": lambda inputs: inputs.prepare_rna_scan(120),
}
# A GPU sums floats in another order, which can shift a few residues of the trained alignment.
MIN_EQUAL_LINE_FRACTION_IN_TRAINING = 0.9


def compare_outputs(arguments, gpu_output, cpu_output):
    """Return a description of the difference between a command's outputs, or None if they agree."""
    gpu_lines, cpu_lines = gpu_output.splitlines(), cpu_output.splitlines()
    if len(gpu_lines) != len(cpu_lines):
        return f"{len(gpu_lines)} lines on the GPU, {len(cpu_lines)} on the CPU"
    equal_count = sum(map(str.__eq__, gpu_lines, cpu_lines))
    min_fraction = MIN_EQUAL_LINE_FRACTION_IN_TRAINING if arguments[:2] == ["hmm", "train"] else 1
    if equal_count < min_fraction * len(cpu_lines):
        return f"{len(cpu_lines) - equal_count} of {len(cpu_lines)} lines"
    return None
