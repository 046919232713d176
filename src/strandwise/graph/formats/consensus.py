"""Writers for consensus results: FASTA, aligned FASTA, GFA and a table of read assignments."""

import contextlib
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from strandwise.columns.tsv import format_tsv_rows
from strandwise.graph.formats.gfa_writer import format_gfa
from strandwise.graph.results import Consensus
from strandwise.io.atomic_write import open_binary_output, open_text_output


def _format_alleles(result: Consensus) -> Iterator[str]:
    """Yield a FASTA record for each reported allele. The first is named after the set."""
    for number, allele in enumerate(result.alleles, 1):
        name = result.name if number == 1 else f"{result.name}_allele{number}"
        header = f"{name} reads={allele.reads}"
        if result.allele_count > 1:
            header += f" allele={number} alleles={result.allele_count} total={result.total_reads}"
        yield f">{header}\n{allele.sequence}\n"


def format_consensus_records(
    results: Iterable[Consensus],
    msa_path: Path | None,
    gfa_path: Path | None,
    assignments_path: Path | None,
    qualify_names: bool,
) -> Generator[str, None, None]:
    """Yield each set's alleles as FASTA, and write its other outputs to the given files.

    With `qualify_names`, alignment rows and paths are named `set/read`. The files are replaced
    only if the generator is exhausted.
    """
    with contextlib.ExitStack() as stack:
        msa_file = stack.enter_context(open_text_output(msa_path)) if msa_path else None
        gfa_file, assignments_file = (
            stack.enter_context(open_binary_output(path)) if path else None
            for path in (gfa_path, assignments_path)
        )
        node_count, assignments = 0, list[tuple[str, str, int | None]]()
        for result in results:
            prefix = f"{result.name}/" if qualify_names else ""
            if msa_file:
                msa_file.writelines(f">{prefix}{x.header}\n{x.sequence}\n" for x in result.msa())
            if gfa_file:
                graph = result.graph(node_count + 1, prefix)
                gfa_file.writelines(format_gfa(graph, header=not node_count))
                node_count += len(graph)
            if assignments_file:
                assignments += [(result.name, *row) for row in result.list_assignments()]
            yield "".join(_format_alleles(result))
        if assignments_file:
            assignments_file.writelines(format_tsv_rows(("set", "read", "allele"), assignments))
