"""Dependency analysis: when each rule runs, and which stages may run in parallel."""

import enum
from dataclasses import dataclass, field, replace

from strandwise.rna.algorithms.compiler.program import PseudoknotMode
from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.model.grammar.affine_expressions import (
    i,
    is_feasible,
    is_implied,
    j,
    k,
    l,
    require_equal,
)
from strandwise.rna.model.grammar.nonterminals import (
    CandidateFilter,
    Grammar,
    Nonterminal,
    Retention,
)
from strandwise.rna.model.grammar.terms import CellTerm, ScoreSum


class StageTime(enum.IntEnum):
    """When a stage runs. Members are in execution order."""

    COLUMN = enum.auto()  # before a column's first step; reads columns up to j - 2
    COLUMN_FILTER = enum.auto()
    CHUNK = enum.auto()  # a range of cells (i, j) that depend only on earlier columns
    CELL = enum.auto()  # cell (l, j)
    CELL_FILTER = enum.auto()
    PLANE = enum.auto()
    PLANE_FILTER = enum.auto()
    PUSH = enum.auto()  # from the cells that this step finalised to those with i < l


@dataclass(eq=False)
class Stage:
    """One operation on `matrix`: clear it, apply `rules` to it, or collect its candidates.

    Only a row-wise stage has several rules. Stages of one phase and `level` are independent.
    """

    time: StageTime
    matrix: Nonterminal
    rules: list[ScoreSum] = field(default_factory=list)
    candidate_filter: CandidateFilter | None = None
    level: int = 0

    @property
    def phase(self) -> int:
        """The bytecode header field that lists this stage."""
        if self.time <= StageTime.COLUMN_FILTER:
            return bytecode.COLUMN_STAGES
        return bytecode.CHUNK_STAGES if self.time is StageTime.CHUNK else bytecode.STEP_STAGES

    @property
    def is_divisible(self) -> bool:
        """Whether threads may process disjoint rows of the stage concurrently."""
        is_recursive = any(has_self_dependency(self.matrix, rule) for rule in self.rules)
        return self.time is StageTime.PLANE and not is_recursive


def find_filtered_cell(rule: ScoreSum) -> CellTerm | None:
    """Return the cell of `rule` that has a candidate filter, if any."""
    return next((cell for cell in rule.cells if cell.candidate_filter), None)


def _may_be_in_progress(matrix: Nonterminal, rule: ScoreSum, cell: CellTerm) -> bool:
    """Return whether `cell` may lie in the column (and plane, if any) that is being filled."""
    same_position = [*require_equal(cell.indices[-1], j)]
    if l in cell.matrix.axes:
        same_position += require_equal(cell.indices[-2], l)
    return is_feasible([*matrix.get_rule_conditions(rule), *same_position])


def has_self_dependency(matrix: Nonterminal, rule: ScoreSum) -> bool:
    """Return whether `rule` may read the part of `matrix` that is being filled."""
    return any(
        cell.matrix is matrix and _may_be_in_progress(matrix, rule, cell) for cell in rule.cells
    )


def _depends_on_pseudoknots(cell: CellTerm) -> bool:
    return bool(cell.matrix.closes_pseudoknots or cell.matrix.requires_pseudoknots)


def select_reachable_matrices(grammar: Grammar, mode: PseudoknotMode) -> list[Nonterminal]:
    """Remove the rules that `mode` excludes, and return the matrices reachable from "w"."""
    for matrix in grammar.matrices:
        if mode is PseudoknotMode.NONE:
            rules = matrix.rules
            matrix.rules = [
                rule for rule in rules if not any(map(_depends_on_pseudoknots, rule.cells))
            ]
        elif mode is PseudoknotMode.PRECOMPUTED and matrix.closes_pseudoknots:
            matrix.is_input, matrix.rules = True, []
    reachable, stack = set(), [grammar["w"]]
    while stack:
        if (matrix := stack.pop()) not in reachable:
            reachable.add(matrix)
            for cell in (cell for rule in matrix.rules for cell in rule.cells):
                bounds = cell.candidate_filter.bounds if cell.candidate_filter else ()
                stack += [
                    cell.matrix,
                    *(bound_cell.matrix for bound in bounds for bound_cell in bound.cells),
                ]
    return [matrix for matrix in grammar.matrices if matrix in reachable]


def _is_directly_readable(matrix: Nonterminal, bound: ScoreSum) -> bool:
    """Return whether the filter kernel can evaluate `bound`: one cell vector plus a scalar."""
    varying = [term for term in bound.terms if term.variables & {i, k}]
    is_always_defined = all(
        is_implied(matrix.domain, condition) for condition in matrix.get_rule_conditions(bound)
    )
    if k not in matrix.axes:
        assert is_always_defined
        return True
    first = varying[0]
    return (
        is_always_defined
        and len(varying) == 1
        and isinstance(first, CellTerm)
        and first.indices[0] == i
    )


def materialize_bounds(
    candidate_filter: CandidateFilter, matrices: list[Nonterminal]
) -> list[ScoreSum]:
    """Return the filter's bounds, moving those that are not directly readable to a new matrix."""
    direct = [
        bound
        for bound in candidate_filter.bounds
        if _is_directly_readable(candidate_filter.matrix, bound)
    ]
    if indirect := [bound for bound in candidate_filter.bounds if bound not in direct]:
        storage = replace(candidate_filter.matrix.storage, retention=Retention.TEMPORARY)
        name = f"bound {len(matrices)} on {candidate_filter.matrix.name}"
        matrices.append(
            Nonterminal(name, storage, candidate_filter.matrix.conditions, rules=indirect)
        )
        direct.append(matrices[-1]())
    return direct


def _get_stage_time(
    matrix: Nonterminal, rule: ScoreSum, early_matrices: set[Nonterminal]
) -> StageTime:
    """Return the earliest time for `rule`. `early_matrices` are final before a chunk starts."""
    if len(matrix.axes) == 4:
        return StageTime.PLANE
    if l in rule.variables:
        return StageTime.PUSH
    if k in matrix.axes:
        return StageTime.COLUMN
    current = {cell.matrix for cell in rule.cells if _may_be_in_progress(matrix, rule, cell)}
    return StageTime.CHUNK if current <= early_matrices else StageTime.CELL


def schedule_stages(
    matrices: list[Nonterminal], bounds: dict[CandidateFilter, list[ScoreSum]]
) -> list[Stage]:
    """Return all stages in execution order, with their levels assigned."""
    early_matrices = {matrix for matrix in matrices if matrix.is_input}
    stages = []
    for matrix in (matrix for matrix in matrices if not matrix.is_input):
        clear_time = {"iklj": StageTime.PLANE, "ilj": StageTime.PUSH}.get(
            matrix.storage.axes, StageTime.COLUMN
        )
        recursive_rules = [
            rule
            for rule in matrix.rules
            if clear_time is StageTime.PLANE and has_self_dependency(matrix, rule)
        ]
        rule_stages = [
            Stage(_get_stage_time(matrix, rule, early_matrices), matrix, [rule])
            for rule in matrix.rules
            if rule not in recursive_rules
        ]
        if all(stage.time is StageTime.CHUNK for stage in rule_stages):
            early_matrices.add(matrix)
        stages += [Stage(clear_time, matrix), *rule_stages]
        stages += [Stage(StageTime.PLANE, matrix, recursive_rules)] if recursive_rules else []
    filter_times = {
        "ij": StageTime.CELL_FILTER,
        "ikj": StageTime.COLUMN_FILTER,
        "iklj": StageTime.PLANE_FILTER,
    }
    for candidate_filter in bounds:
        stages.append(
            Stage(
                filter_times[candidate_filter.matrix.storage.axes],
                candidate_filter.matrix,
                candidate_filter=candidate_filter,
            )
        )
    stages.sort(key=lambda stage: stage.time)
    assert not any(map(_races_with_other_group, stages))
    _assign_levels(stages, bounds)
    return sorted(stages, key=lambda stage: (stage.phase, stage.level))


def _races_with_other_group(stage: Stage) -> bool:
    """Return whether `stage` may read cells of column j - 1 that the other thread group has not
    written.
    """
    for rule in stage.rules:
        for cell in rule.cells:
            if cell.matrix.is_input or cell.matrix.storage.axes == "ikj":
                continue
            completed_index = i if stage.time in (StageTime.CHUNK, StageTime.CELL) else l
            is_incomplete = (
                [] if stage.time is StageTime.COLUMN else [cell.indices[-2] < completed_index]
            )
            conditions = [
                *stage.matrix.get_rule_conditions(rule),
                *require_equal(cell.indices[-1], j - 1),
            ]
            if is_feasible(conditions + is_incomplete):
                return True
    return False


def _assign_levels(stages: list[Stage], bounds: dict[CandidateFilter, list[ScoreSum]]) -> None:
    """Give each stage a higher level than the earlier stages with which it has a data dependency.

    Two stages that write the same matrix share a level if threads divide them in the same way.
    """
    earlier_stages: list[tuple[Stage, object, set[object], bool]] = []
    for stage in stages:
        sums = (
            [stage.matrix(), *bounds[stage.candidate_filter]]
            if stage.candidate_filter
            else stage.rules
        )
        cells = [(score_sum, cell) for score_sum in sums for cell in score_sum.cells]
        reads: set[object] = {cell.candidate_filter for _, cell in cells if cell.candidate_filter}
        reads |= {
            cell.matrix
            for score_sum, cell in cells
            if _may_be_in_progress(stage.matrix, score_sum, cell)
        }
        writes, is_divisible = stage.candidate_filter or stage.matrix, stage.is_divisible
        for earlier, earlier_writes, earlier_reads, earlier_divisible in earlier_stages:
            if earlier.phase != stage.phase:
                continue
            if earlier_writes is writes:
                stage.level = max(stage.level, earlier.level + (earlier_divisible != is_divisible))
            elif earlier_writes in reads or writes in earlier_reads:
                stage.level = max(stage.level, earlier.level + 1)
        earlier_stages.append((stage, writes, reads, is_divisible))
