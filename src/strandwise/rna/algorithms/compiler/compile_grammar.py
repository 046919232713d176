"""The compiler's entry point: schedules a grammar's rules and writes their bytecode."""

import numpy as np

from strandwise.rna.algorithms.compiler import dense_stages, stage_scheduling, traceback_rules
from strandwise.rna.algorithms.compiler.bytecode_writer import BytecodeWriter, RelocatableWord
from strandwise.rna.algorithms.compiler.program import Program, PseudoknotMode
from strandwise.rna.algorithms.compiler.sparse_stages import SparseStageWriter
from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.model.grammar.nonterminals import Grammar

MAX_LANE_COUNT = 32


def compile_grammar(grammar: Grammar, mode: PseudoknotMode) -> Program:
    """Compile `grammar` for `mode`. The grammar is modified and must not be reused."""
    matrices = stage_scheduling.select_reachable_matrices(grammar, mode)
    filtered_cells = [
        stage_scheduling.find_filtered_cell(rule) for matrix in matrices for rule in matrix.rules
    ]
    candidate_filters = dict.fromkeys(cell.candidate_filter for cell in filtered_cells if cell)
    bounds = {
        candidate_filter: stage_scheduling.materialize_bounds(candidate_filter, matrices)
        for candidate_filter in candidate_filters
    }
    stages = stage_scheduling.schedule_stages(matrices, bounds)

    writer = BytecodeWriter(matrices)
    sparse_writer = SparseStageWriter(writer)
    fields = {}
    for stage in sorted(stages, key=lambda stage: stage.candidate_filter is not None):
        if stage.candidate_filter:
            fields[stage] = sparse_writer.build_filter_fields(stage, bounds[stage.candidate_filter])
        elif not stage.rules:
            fields[stage] = dense_stages.build_clear_fields(writer, stage)
        elif stage_scheduling.find_filtered_cell(stage.rules[0]):
            fields[stage] = sparse_writer.build_rule_fields(stage)
        else:
            fields[stage] = dense_stages.build_dense_fields(writer, stage)

    phases: dict[int, list[int]] = {
        bytecode.COLUMN_STAGES: [],
        bytecode.CHUNK_STAGES: [],
        bytecode.STEP_STAGES: [],
    }
    families: dict[tuple[int, int], list[object]] = {}
    for stage_index, stage in enumerate(stages):
        level_families = families.setdefault((stage.phase, stage.level), [])
        if (family := stage.candidate_filter or stage.matrix) not in level_families:
            level_families.append(family)
        scheduling_fields = {
            bytecode.STAGE_INDEX: stage_index,
            bytecode.LEVEL: stage.level,
            bytecode.FAMILY: level_families.index(family),
            bytecode.IS_DIVISIBLE: int(stage.is_divisible),
        }
        phases[stage.phase].append(
            dense_stages.write_stage(writer, fields[stage] | scheduling_fields)
        )

    header = {phase: writer.write_list(records) for phase, records in phases.items()}
    header[bytecode.TRACEBACK_MATRICES] = writer.write_list(
        traceback_rules.write_traceback_matrix(writer, matrix) for matrix in matrices
    )
    header[bytecode.COLUMN_LISTS] = writer.write_list(sparse_writer.column_lists)
    for field, value in header.items():
        writer.words[field] = RelocatableWord(value)
    constants = np.concatenate(writer.constants)
    return Program(
        words=np.array(writer.words).T.copy(),
        tables=writer.tables,
        table_row_count=writer.table_row_count,
        constants=np.pad(constants, (0, -len(constants) % MAX_LANE_COUNT)),
        profiles=np.concatenate(writer.profiles),
        series=writer.series,
        matrices={matrix.name: matrix.storage for matrix in matrices},
        input_matrices=[
            matrix.name for matrix in matrices if matrix.is_input and not matrix.closes_pseudoknots
        ],
        closure_matrices=[matrix.name for matrix in matrices if matrix.closes_pseudoknots],
        stage_targets=[stage.matrix.name for stage in stages],
        head_table_count=sparse_writer.head_table_count,
        min_pair_span=grammar.min_pair_span,
        paired_axes=[matrix.paired_axes for matrix in matrices],
    )
