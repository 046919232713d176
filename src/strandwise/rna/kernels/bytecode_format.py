"""The bytecode format: records of int64 words that refer to each other by offset.

docs/rna-engine.md describes how the records fit together.
"""

CODE_COUNT = 5  # base codes: A, C, G, U and unknown

# Scores are maximised. Finite scores may be added to NEGATIVE_INFINITY, and three of them may be
# summed without overflow, so any score up to MIN_FINITE_SCORE means minus infinity.
NEGATIVE_INFINITY = -(1 << 29)
MIN_FINITE_SCORE = NEGATIVE_INFINITY // 2
# The offset of a row or plane that is not stored. Any address that includes it is negative, and
# truncated to 32 bits it is the minimum int32.
ABSENT_OFFSET = -(1 << 50) - (1 << 31)
MAX_INDEX = (1 << 15) - 1

# Per-sequence tables are rows of `stride` elements, with sequence position 0 at this index.
PADDING = 16
# The memory regions that a word may be relative to. Matrix m is FIRST_MATRIX_REGION + m.
NO_REGION, TABLE_REGION, PROFILE_REGION, SERIES_REGION, FIRST_MATRIX_REGION = range(5)

# Slots of a thread's `variables`: the grammar's index variables, a constant 0, the index of the
# running stage (for sampling profilers), and the start of a scratch area.
I, K, L, J, R, S, T, U, SPAN, ZERO, CURRENT_STAGE, SCRATCH = range(12)
MAX_STREAMS = 12

# List: a count, then the items.
# Expression: a constant, then three (slot, weight) pairs.
EXPRESSION_SIZE = 7
# Range: the counts of lower and upper bounds, then those expressions.
# Address term: adds `code[table + variable + code[selector + selector_variable]]` to an address.
TABLE, VARIABLE, SELECTOR, SELECTOR_VARIABLE, AXIS_SIZE = range(5)
# Address descriptor: an offset into the cells, a table of row offsets, and a list of terms.
OFFSET, ROW_TABLE, ROW_SELECTOR, ROW_SELECTOR_VARIABLE, AXES = range(5)

# Header: the offsets of each phase's list of stages, of the list of traceback matrices, and of
# the list of the candidates records that are reset at each column.
COLUMN_STAGES, CHUNK_STAGES, STEP_STAGES, TRACEBACK_MATRICES, COLUMN_LISTS = range(5)
# Set per sequence: its length, the lists per key, the words per head table, and the offset of the
# vector list of a single row.
LENGTH, BUCKET_COUNT, HEAD_TABLE_SIZE, ROW_VECTORS, HEADER_SIZE = range(5, 10)

# Stage kinds.
CLEAR, DENSE, SCATTER, ROWWISE, COLLECT_CANDIDATES, COLLECT_ROWS = range(6)
# Access patterns of a dense stage. A stream is a term that varies along the lanes. FLAT is one
# stream with the target's layout; SINGLE_ROW is one or two streams and a target without rows.
FLAT, ONE_STREAM, TWO_STREAMS, GENERAL, SINGLE_ROW = range(5)
# Lane scopes: a stage writes any lane of the column, or those of the current chunk.
ALL_LANES, CHUNK_LANES = range(2)

# Stage record. Fields that its kind does not use are 0.
(
    KIND,
    STAGE_INDEX,
    LEVEL,  # stages of one level are independent
    FAMILY,  # stages of one family write the same matrix
    IS_DIVISIBLE,  # threads may divide the rows
    STEP_RANGE,  # of l
    R_RANGE,
    S_RANGE,
    ROW_RANGE,  # of k
    LANE_RANGE,  # of i
    LANE_SCOPE,
    MIN_SEGMENT_SPAN,  # bounds on k - i
    MAX_SEGMENT_SPAN,
    VECTORS,  # descriptor whose row table indexes the list of (row, first lane) of each vector
    ROW_SHIFT,  # added to a listed row to give k
    TARGET,
    CONSTANT,
    SCALARS,  # list of descriptors that depend on neither row nor lane
    STREAMS,  # list of descriptors that depend on the lane
    ROW_SCALARS,  # list of descriptors that depend on the row only
    ACCESS_PATTERN,
    CANDIDATES,
    PREFETCH_SOURCE,  # SCATTER: the source is in earlier columns, so not in the CPU cache
    ROW_PART,  # ROWWISE: each of the three parts is a nested stage record
    CELL_PART,
    LEFT_PART,
    IS_LEFT_CLOSED,  # ROWWISE: LEFT_PART applies only to the cells that CELL_PART changed
    BOUNDS,  # COLLECT_*: list of stage records, each with a constant, scalars and one stream
    ENTRY_DESCRIPTORS,
    STAGE_SIZE,
) = range(30)

# Candidates record: the index of its head table, whether its lists outlive their column, and the
# slot of the variable that selects a list.
HEAD_TABLE, IS_PERSISTENT, KEY_SLOT = range(3)
# Entry descriptor: converts a cell that passed a filter to an entry of one rule's candidate list.
(
    DESCRIPTOR_CANDIDATES,
    DESCRIPTOR_KIND,
    DESCRIPTOR_KEY,
    DESCRIPTOR_VALID_RANGE,
    DESCRIPTOR_LAST_LANE,
    DESCRIPTOR_TARGET,
    DESCRIPTOR_SOURCE,
    DESCRIPTOR_SCALARS,
    DESCRIPTOR_CONSTANT,
) = range(9)
# List entry (int32). For a DENSE stage, the two offsets hold r and s instead. EXTENT is
# `first << 16 | last` of the steps at which a SCATTER entry applies, or a ROW_PART's last lane.
TARGET_OFFSET, SOURCE_OFFSET, SCORE, EXTENT, ENTRY_SIZE = range(5)
# Chunk header (the size of an entry). A candidate list is a linked list of chunks, newest first.
PREVIOUS_CHUNK, ENTRY_COUNT, CAPACITY = range(3)

# Traceback matrix: its address descriptor, the slots of its axes and of its pairs, and its rules.
MATRIX_ADDRESS, MATRIX_AXES, MATRIX_PAIRS, MATRIX_RULES = range(4)
# Traceback rule: a constant, and lists of (slot, range), of descriptors, and of
# (matrix, list of index expressions).
RULE_CONSTANT, RULE_LOOPS, RULE_TERMS, RULE_CELLS = range(4)

# Counters that the threads of a fill share, on separate cache lines. The last three exist once
# per thread group, GROUP_STRIDE apart.
STATUS, POOL_USED, PROGRESS, ARRIVAL_COUNT, COLUMN_POOL_USED = range(0, 5 * 32, 32)
GROUP_STRIDE, SHARED_STATE_SIZE = 16, 5 * 32
POOL_START, POOL_END = 1, 2  # offsets from POOL_USED or COLUMN_POOL_USED
STATUS_OK, STATUS_POOL_FULL, STATUS_TRACEBACK_FAILED = range(3)

POLICY_HYBRID, POLICY_CODE, POLICY_DATA = range(3)
