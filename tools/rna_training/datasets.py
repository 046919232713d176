"""Reference structures for training and validation."""

import csv
import json
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from strandwise import rna
from strandwise.rna.model import pair_table
from strandwise.rna.model.nucleotides import encode_bases

MAX_LENGTH = 200  # of a validation sequence
CROSS_VALIDATION_FOLDS = 3
KMER_LENGTH, MIN_SHARED_KMERS = 6, 0.5
MIN_KMER_COUNT = 24  # a shorter sequence counts as this many k-mers, or chance would link it to all
# The number of sequences drawn from each ArchiveII family that Rfam's training part also has.
ARCHIVE_COUNTS = {"tRNA": 20, "5s": 20, "srp": 40, "RNaseP": 15, "tmRNA": 15, "grp1": 10, "16s": 10}


@dataclass(frozen=True, eq=False)
class Reference:
    """A known structure. References of one `family` share one unit of weight."""

    source: str
    family: str
    sequence: str
    partners: np.ndarray
    fold: int = -1  # of the cross-validation; -1 is never held out

    @property
    def codes(self) -> np.ndarray:
        return np.array(encode_bases(self.sequence))

    @property
    def has_pseudoknot(self) -> bool:
        return bool(pair_table.get_crossing_mask(self.partners).any())


def read_references(path: Path, source: str) -> list[Reference]:
    """Read a structure file. An Rfam record's family is its accession, and any other's its name."""
    references = []
    for structure in rna.read(path):
        family = re.match(r"RF\d+|.*", structure.name)[0]
        references.append(
            Reference(source, family, structure.sequence, np.array(structure.partners))
        )
    return references


def read_validation_set(data_directory: Path, is_complete: bool = False) -> list[Reference]:
    """Return the first 4 sequences of each pseudoknotted family and 2 of each other, or all."""
    families = defaultdict(list)
    for reference in read_references(data_directory / "rfam_validation.dbn.gz", "rfam"):
        if len(reference.sequence) <= MAX_LENGTH:
            families[reference.family].append(reference)
    return [
        reference
        for members in families.values()
        for reference in members[
            : None if is_complete else 4 if any(each.has_pseudoknot for each in members) else 2
        ]
    ]


def read_archive(path: Path) -> list[Reference]:
    """Draw `ARCHIVE_COUNTS` references from ArchiveII, as the sincFold project tabulates it."""
    families, rng = defaultdict(list), random.Random(0)
    with path.open() as rows:
        for row in csv.DictReader(rows):
            if len(row["sequence"]) <= 450 and set(row["sequence"]) <= set("ACGU"):
                pairs = [(i - 1, j - 1) for i, j in json.loads(row["base_pairs"])]
                family, partners = (
                    row["id"].split("_")[0],
                    pair_table.build_pair_table(pairs, len(row["sequence"])),
                )
                families[family].append(Reference("archive", family, row["sequence"], partners))
    return [
        reference
        for family, count in ARCHIVE_COUNTS.items()
        for reference in rng.sample(families[family], min(count, len(families[family])))
    ]


def _cluster_by_kmers(references: list[Reference]) -> np.ndarray:
    """Label the single-linkage clusters of sequences that share half of the shorter's k-mers."""
    kmer_sets = [
        {
            each.sequence[start : start + KMER_LENGTH]
            for start in range(len(each.sequence) - KMER_LENGTH + 1)
        }
        for each in references
    ]
    columns = {kmer: index for index, kmer in enumerate(set().union(*kmer_sets))}
    cells = [(row, columns[kmer]) for row, kmers in enumerate(kmer_sets) for kmer in kmers]
    incidence = sparse.csr_matrix((np.ones(len(cells)), tuple(zip(*cells, strict=True))))
    sizes = np.array([len(kmers) for kmers in kmer_sets])
    is_related = (incidence @ incidence.T).toarray() >= MIN_SHARED_KMERS * np.maximum(
        np.minimum.outer(sizes, sizes), MIN_KMER_COUNT
    )
    return connected_components(is_related)[1]


def read_cross_validation_set(data_directory: Path) -> list[Reference]:
    """Return the PDB and PseudoBase references. Relatives form one family in one fold."""
    files = {"pdb_train.dbn.gz": "pdb", "pseudobase.dbn": "pseudobase"}
    references = [
        each
        for name, source in files.items()
        for each in read_references(data_directory / name, source)
    ]
    labels, fold_sizes = (
        _cluster_by_kmers(references),
        defaultdict(lambda: [0] * CROSS_VALIDATION_FOLDS),
    )
    for label, _ in Counter(labels.tolist()).most_common():
        members = np.flatnonzero(labels == label)
        fold = int(np.argmin(fold_sizes[references[members[0]].source]))
        for index in members:
            fold_sizes[references[index].source][fold] += 1
            references[index] = replace(references[index], family=f"cluster {label}", fold=fold)
    return references
