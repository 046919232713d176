"""A synthetic pangenome: a backbone, small variants, structural variants, and haplotype walks.

The backbone's even nodes are common to all haplotypes, and its odd nodes are sites that may have
alternative alleles. Deletions, insertions, inversions and duplications do not overlap.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets, take_rows
from strandwise.errors import InputError
from strandwise.graph.algorithms.simulation.genome import (
    sample_bases,
    sample_log_uniform,
    simulate_genome,
)
from strandwise.graph.model.sequence_graph import Graph, Links, Paths, Walk, format_node_ids

BASES = np.frombuffer(b"ACGT", np.uint8)
_DELETION, _INSERTION, _INVERSION, _DUPLICATION = range(4)
_VARIANT_LENGTH_RANGE = (50, 10_000)
_MIN_BACKBONE_NODES_PER_VARIANT = 4
_SNV_FRACTION, _MEAN_INDEL_LENGTH = 0.9, 4
_MAX_COPY_NUMBER = 4


@dataclass(frozen=True)
class PangenomeParameters:
    """The validated options of `simulate` that determine the graph."""

    node_count: int
    mean_node_length: float
    links_per_node: float
    duplication_count: int
    structural_variant_count: int
    haplotype_count: int
    repeat_fraction: float
    satellite_fraction: float


class _StructuralVariant(NamedTuple):
    variant_type: int
    first_node: int  # odd backbone nodes, which get no alternative alleles
    last_node: int
    inserted_node: int
    frequency: float
    carrier: int  # a haplotype that certainly has the variant


def _sample_frequencies(
    rng: np.random.Generator, variant_count: int, haplotype_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return allele frequencies, mostly low as under neutral drift, and one carrier of each."""
    frequencies = sample_log_uniform(rng, 0.5 / haplotype_count, 0.9, variant_count)
    return frequencies.astype(np.float32), rng.integers(1, max(haplotype_count, 2), variant_count)


def _sample_structural_variants(
    rng: np.random.Generator, parameters: PangenomeParameters, types: np.ndarray, backbone_size: int
) -> list[_StructuralVariant]:
    """Put one variant in each of `len(types)` equal intervals of the backbone."""
    boundaries = np.linspace(0, (backbone_size - 1) // 2, len(types) + 1).astype(np.int64)
    lengths = sample_log_uniform(rng, *_VARIANT_LENGTH_RANGE, len(types))
    site_counts = (lengths / (2 * parameters.mean_node_length)).astype(np.int64)
    site_counts = np.minimum(site_counts, np.diff(boundaries) - 1) * (types != _INSERTION)
    first_sites = rng.integers(boundaries[:-1], boundaries[1:] - site_counts)
    inserted_nodes = backbone_size + np.cumsum(types == _INSERTION) - 1
    columns = (
        *(types, 2 * first_sites + 1, 2 * (first_sites + site_counts) + 1, inserted_nodes),
        *_sample_frequencies(rng, len(types), parameters.haplotype_count),
    )
    return list(map(_StructuralVariant, *(column.tolist() for column in columns)))


def _get_variant_links(variant: _StructuralVariant) -> list[tuple[int, int]]:
    first, last, inserted = 2 * variant.first_node, 2 * variant.last_node, 2 * variant.inserted_node
    return {
        _DELETION: [(first - 2, last + 2)],
        _INSERTION: [(first - 2, inserted), (inserted, first)],
        _INVERSION: [(first - 2, last ^ 1), (first ^ 1, last + 2)],
        _DUPLICATION: [(last, first)],
    }[variant.variant_type]


def _apply_structural_variants(
    rng: np.random.Generator, steps: np.ndarray, variants: list[_StructuralVariant], haplotype: int
) -> np.ndarray:
    parts, position = [], 0
    for variant in variants:
        if variant.carrier != haplotype and rng.random() >= variant.frequency:
            continue
        parts.append(steps[position : variant.first_node])
        position = variant.last_node + 1
        affected = steps[variant.first_node : position]
        if variant.variant_type == _INSERTION:
            parts.append(np.insert(affected, 0, 2 * variant.inserted_node))
        elif variant.variant_type == _INVERSION:
            parts.append(affected[::-1] ^ 1)
        elif variant.variant_type == _DUPLICATION:
            parts.append(np.tile(affected, rng.integers(2, _MAX_COPY_NUMBER + 1)))
    return np.concatenate([*parts, steps[position:]])


def _sample_node_lengths(
    rng: np.random.Generator, mean_length: float, is_allele: np.ndarray, inserted_nodes: np.ndarray
) -> np.ndarray:
    """Make the alleles short, and distribute the remaining bases over the other nodes."""
    node_count = len(is_allele)
    lengths, base_count = np.ones(node_count, np.int64), round(node_count * mean_length)
    indels = np.flatnonzero(is_allele & (rng.random(node_count) > _SNV_FRACTION))
    lengths[indels] = rng.geometric(1 / _MEAN_INDEL_LENGTH, len(indels))
    lengths[inserted_nodes] = sample_log_uniform(rng, *_VARIANT_LENGTH_RANGE, len(inserted_nodes))
    variant_bases, max_variant_bases = lengths.sum() - node_count, (base_count - node_count) // 2
    if variant_bases > max_variant_bases:
        lengths = 1 + (lengths - 1) * max_variant_bases // variant_bases
    weights = rng.exponential(size=node_count) * ~is_allele
    weights[inserted_nodes] = 0
    return lengths + rng.multinomial(base_count - lengths.sum(), weights / weights.sum())


def simulate_pangenome(rng: np.random.Generator, parameters: PangenomeParameters) -> Graph:
    """Return a graph whose nodes are named 1, 2, ... along the backbone, which is haplotype 0.

    Raises:
        InputError: The backbone is too short for the structural variants.
    """
    node_count, haplotype_count = parameters.node_count, parameters.haplotype_count
    types = np.arange(parameters.structural_variant_count) % _DUPLICATION
    types = rng.permutation(np.r_[types, np.full(parameters.duplication_count, _DUPLICATION)])
    insertion_count = int((types == _INSERTION).sum())
    allele_count = min(round((parameters.links_per_node - 1) * node_count), max(node_count - 3, 0))
    backbone_size = node_count - allele_count - insertion_count
    if len(types) and backbone_size < _MIN_BACKBONE_NODES_PER_VARIANT * len(types) + 3:
        raise InputError(
            f"{node_count} nodes cannot hold {len(types)} cycles and structural variants; "
            "reduce cycles, structural_variants or branching, or increase nodes"
        )
    variants = _sample_structural_variants(rng, parameters, types, backbone_size)
    is_site = np.arange(backbone_size) % 2 == 1
    is_site[[-1, *(node for x in variants for node in (x.first_node, x.last_node))]] = False
    allele_sites = np.sort(np.resize(rng.permutation(np.flatnonzero(is_site)), allele_count))

    # Until `final_handles` is applied, the nodes are in the order backbone, insertions, alleles.
    inserted_nodes = backbone_size + np.arange(insertion_count)
    allele_nodes = backbone_size + insertion_count + np.arange(allele_count)
    is_allele = np.zeros(node_count, bool)
    is_allele[allele_sites] = is_allele[allele_nodes] = True
    lengths = _sample_node_lengths(rng, parameters.mean_node_length, is_allele, inserted_nodes)
    offsets = compute_offsets(lengths)
    genome = simulate_genome(
        rng, offsets[backbone_size], parameters.repeat_fraction, parameters.satellite_fraction
    )
    codes = np.concatenate([genome, sample_bases(rng, offsets[-1] - len(genome))])
    # The alleles of a site begin with different bases.
    allele_ranks = np.arange(allele_count) - np.searchsorted(allele_sites, allele_sites)
    substitutions = (allele_ranks + allele_sites) % 3 + 1
    codes[offsets[allele_nodes]] = codes[offsets[allele_sites]] ^ substitutions

    insertion_sites = [x.first_node - 1 for x in variants if x.variant_type == _INSERTION]
    order = np.argsort(
        np.r_[np.arange(backbone_size), insertion_sites, allele_sites], kind="stable"
    )
    final_handles = np.empty(2 * node_count, np.int32)
    final_handles.reshape(-1, 2)[order] = np.arange(2 * node_count).reshape(-1, 2)

    backbone = 2 * np.arange(backbone_size, dtype=np.int32)
    variant_links = np.array([link for x in variants for link in _get_variant_links(x)], np.int64)
    variant_sources, variant_targets = variant_links.reshape(-1, 2).T
    sources = np.r_[backbone[:-1], 2 * allele_sites - 2, 2 * allele_nodes, variant_sources]
    targets = np.r_[backbone[1:], 2 * allele_nodes, 2 * allele_sites + 2, variant_targets]

    frequencies, carriers = _sample_frequencies(rng, allele_count, haplotype_count)
    all_steps, step_counts, walks = bytearray(), [], {}
    for haplotype in range(haplotype_count):
        steps = backbone.copy()
        if haplotype:
            for mask in (rng.random(allele_count, np.float32) < frequencies, carriers == haplotype):
                alleles = np.flatnonzero(mask)
                steps[allele_sites[alleles]] = 2 * allele_nodes[alleles]
            steps = _apply_structural_variants(rng, steps, variants, haplotype)
        all_steps += final_handles.take(steps).data
        step_counts.append(len(steps))
        length = int(lengths.take(steps >> 1).sum())
        walks[haplotype] = Walk(f"sample{haplotype}", "0", "sim", 0, length)
    names = tuple(walk.name for walk in walks.values())
    return Graph(
        format_node_ids(np.arange(1, node_count + 1)),
        take_rows(RaggedArray(BASES[codes], offsets), order),
        Links.from_edges(node_count, final_handles[sources], final_handles[targets]),
        Paths(
            names, np.frombuffer(all_steps, np.int32), compute_offsets(np.array(step_counts)), walks
        ),
    )
