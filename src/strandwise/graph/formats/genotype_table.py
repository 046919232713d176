"""Genotypes as TSV."""

from collections.abc import Iterable, Iterator

from strandwise.columns.tsv import format_tsv_rows
from strandwise.graph.results import Genotype


def format_genotypes(genotypes: Iterable[Genotype], ploidy: int) -> Iterator[bytes]:
    """Yield a table with one column for each haplotype, and one for the paths that equal it."""
    ranks = range(1, ploidy + 1)
    names = [f"haplotype{rank}" for rank in ranks] + ["score", "quality", "reads"]
    names += [f"equal_paths{rank}" for rank in ranks]
    rows = (
        [*item.haplotypes, item.score, item.quality, item.reads]
        + [",".join(paths) or None for paths in item.equal_paths]
        for item in genotypes
    )
    return format_tsv_rows(names, rows, {"score": ".2f"})
