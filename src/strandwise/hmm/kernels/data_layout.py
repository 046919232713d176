"""The array layouts and argument types that the profile HMM kernels share."""

from typing import Any, NamedTuple

import numpy as np

from strandwise.simd import Lanes, device_function

CODE_COUNT = 32  # residue codes in a node's emission table
PAD_CODE = CODE_COUNT - 1  # a gap, or a position past the end of a sequence; its odds are zero
UNMATCHED = -1  # the node index of a residue in an insertion or a flank

# Columns of a model's transition probabilities, in the order of a HMMER3 file.
MM, MI, MD, IM, II, DM, DD = range(7)
TRANSITION_COUNT = 7

# A node's transition weights in a `PackedProfile`.
ENTRY, INSERT_OPEN, INSERT_EXTEND, DELETE_OPEN, DELETE_EXTEND, EXIT = range(6)
WEIGHTS_PER_NODE = 6

# A node's expected transition counts. The host multiplies them by the node's weights.
ENTRIES, INSERT_OPENS, INSERTED_RESIDUES, DELETE_OPENS, MATCH_STEPS, EXITS = range(6)
COUNTS_PER_NODE = 6

# The special states of one row (HMMER's xmx). Backward replaces BEGIN and END by posteriors, and
# stores the range of nodes whose posteriors are not negligible.
ROW_CODE, ROW_SCALE, BEGIN, END, FIRST_ACTIVE_NODE, LAST_ACTIVE_NODE = range(6)
SPECIALS_PER_ROW = 6

STATES_PER_NODE = 3  # vectors that a pass carries from one row to the next
NODE_BLOCK = 4  # nodes whose emission odds are fetched together


class PackedProfile(NamedTuple):
    """A search profile as flat float32 arrays.

    Attributes:
        node_count: The model's length.
        odds: Match emission odds, (nodes + NODE_BLOCK - 1, CODE_COUNT), flattened.
        odds_by_code: The transpose of `odds`, for targets without a fast table lookup.
        weights: Transition weights, (nodes, WEIGHTS_PER_NODE), flattened.
        repeat_weight: The weight of starting another domain after one has ended.
    """

    node_count: int
    odds: np.ndarray
    odds_by_code: np.ndarray
    weights: np.ndarray
    repeat_weight: float


class PackedTargets(NamedTuple):
    """Sequences in groups of one per lane. The last group is padded with empty sequences.

    Attributes:
        codes: Residue codes. Sequence n is `codes[starts[n] : starts[n] + lengths[n]]`.
        flank_loop: For each sequence, the weight of emitting one residue in a flank.
        flank_exit: For each sequence, the weight of leaving a flank.
        no_flank: For each sequence, the weight of an empty flank.
    """

    codes: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    flank_loop: np.ndarray
    flank_exit: np.ndarray
    no_flank: np.ndarray
    group_count: int
    max_length: int


@device_function
def get_group_length(lanes: Lanes, targets: PackedTargets, group_start: int) -> int:
    """Return the length of the longest sequence in the group that starts at `group_start`."""
    integers = lanes.with_dtype(np.int32)
    return integers.reduce_max(integers.load(targets.lengths, group_start))


@device_function
def clear_vectors(lanes: Lanes, buffer: Any, vector_count: int) -> None:
    for index in range(vector_count):
        lanes.store(buffer, index * lanes.width, lanes.splat(0))


@device_function
def split_scratch(lanes: Lanes, scratch: Any, offset: int, node_count: int, row_count: int) -> Any:
    """Divide `scratch[offset:]` into node states, transition counts, special states and matrix."""
    states = lanes.buffer(scratch) + offset
    counts = states + STATES_PER_NODE * node_count * lanes.width
    specials = counts + COUNTS_PER_NODE * node_count * lanes.width
    return states, counts, specials, specials + SPECIALS_PER_ROW * row_count * lanes.width


def count_scratch_vectors(node_count: int, row_count: int, row_stride: int, width: int) -> int:
    """Return the size that `split_scratch` needs, with padding to read past the last node."""
    node_vectors = (STATES_PER_NODE + COUNTS_PER_NODE + 1) * node_count
    return node_vectors + (SPECIALS_PER_ROW + row_stride) * row_count + width
