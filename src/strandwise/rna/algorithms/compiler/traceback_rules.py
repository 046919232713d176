"""Bytecode for the traceback: the same rules, with temporary matrices inlined."""

from collections.abc import Iterator

from strandwise.rna.algorithms.compiler.bytecode_writer import BytecodeWriter
from strandwise.rna.algorithms.compiler.dense_stages import write_term_addresses
from strandwise.rna.kernels.traceback import MAX_CHILD_COUNT
from strandwise.rna.model.grammar.affine_expressions import (
    VARIABLES,
    AffineExpression,
    compute_loop_ranges,
    is_feasible,
    require_equal,
    span,
)
from strandwise.rna.model.grammar.nonterminals import Nonterminal, Retention
from strandwise.rna.model.grammar.terms import ScoreSum


def _list_split_variables(matrix: Nonterminal, rule: ScoreSum) -> list[AffineExpression]:
    return [
        variable
        for variable in VARIABLES
        if variable in rule.variables and variable not in matrix.axes
    ]


def _list_unused_variables(matrix: Nonterminal, rule: ScoreSum) -> list[AffineExpression]:
    return [
        variable for variable in VARIABLES if variable not in {*rule.variables, *matrix.axes, span}
    ]


def _inline_temporary_cells(matrix: Nonterminal, rule: ScoreSum) -> Iterator[ScoreSum]:
    """Yield the rules that result from inlining each non-permanent cell of `rule`."""
    temporary = next(
        (cell for cell in rule.cells if cell.matrix.storage.retention is not Retention.PERMANENT),
        None,
    )
    if temporary is None:
        yield rule
        return
    other_terms = tuple(term for term in rule.terms if term is not temporary)
    remainder = ScoreSum(other_terms, rule.constant, rule.conditions).where(
        *temporary.matrix.get_domain_at(temporary.indices)
    )
    for inner_rule in temporary.matrix.rules:
        names = dict(
            zip(
                _list_split_variables(temporary.matrix, inner_rule),
                _list_unused_variables(matrix, rule),
                strict=False,
            )
        )
        names |= zip(temporary.matrix.axes, temporary.indices, strict=True)
        yield from _inline_temporary_cells(matrix, remainder + inner_rule.substitute(names))


def _write_traceback_rule(writer: BytecodeWriter, matrix: Nonterminal, rule: ScoreSum) -> int:
    conditions, loops = matrix.get_rule_conditions(rule), _list_split_variables(matrix, rule)
    if not loops:  # a single-iteration loop tests the conditions
        loops = _list_unused_variables(matrix, rule)[:1]
        conditions += require_equal(loops[0], 0)
    ranges = zip(loops, compute_loop_ranges(conditions, loops, matrix.domain), strict=True)
    children = [
        (
            writer.matrices.index(cell.matrix),
            writer.write_list(map(writer.write_expression, cell.indices)),
        )
        for cell in rule.cells
        if cell.matrix.closes_pseudoknots or not cell.matrix.is_input
    ]
    assert len(children) <= MAX_CHILD_COUNT
    return writer.write_record(
        rule.constant,
        writer.write_list(
            word
            for variable, bounds in ranges
            for word in (variable.slot, writer.write_range(bounds))
        ),
        writer.write_list(write_term_addresses(writer, rule.terms)),
        writer.write_list(word for child in children for word in child),
    )


def write_traceback_matrix(writer: BytecodeWriter, matrix: Nonterminal) -> int:
    """Write the traceback record of `matrix` and return its offset, or 0 if it is not permanent."""
    if matrix.storage.retention is not Retention.PERMANENT:
        return 0
    rules = [inlined for rule in matrix.rules for inlined in _inline_temporary_cells(matrix, rule)]
    rules = [rule for rule in rules if is_feasible(matrix.get_rule_conditions(rule))]
    if len(matrix.axes) > 2:  # try the rules with the fewest split points first
        rules.sort(key=lambda rule: len(_list_split_variables(matrix, rule)))
    slots = dict(zip(matrix.storage.axes, (axis.slot for axis in matrix.axes), strict=True))
    return writer.write_record(
        writer.write_address(writer.locate_term(matrix().cells[0])),
        writer.write_list(slots.values()),
        writer.write_list(slots[name] for pair in matrix.pairs for name in pair),
        writer.write_list(_write_traceback_rule(writer, matrix, rule) for rule in rules),
    )
