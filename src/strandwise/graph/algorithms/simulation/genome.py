"""Random DNA, as codes from 0 to 3, with interspersed repeats and satellite arrays."""

import numpy as np

_REPEAT_FAMILY_LENGTHS = (300, 300, 300, 6000)  # modeled on Alu and L1
_REPEAT_DIVERGENCE_RANGE = (0.02, 0.15)
_SATELLITE_MONOMER_LENGTHS = (5, 42, 68, 171)
_SATELLITE_LENGTH_RANGE = (1_000, 100_000)


def sample_log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> np.ndarray:
    """Return `count` values whose logarithms are uniform between those of `low` and `high`."""
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def sample_bases(rng: np.random.Generator, length: int) -> np.ndarray:
    """Return `length` uniformly distributed base codes."""
    return rng.integers(0, 4, length, np.uint8)


def _add_substitutions(rng: np.random.Generator, codes: np.ndarray, rate: float) -> np.ndarray:
    positions = rng.integers(0, len(codes), rng.binomial(len(codes), rate))
    mutated = codes.copy()
    mutated[positions] ^= rng.integers(1, 4, len(positions), np.uint8)
    return mutated


def _sample_repeat(rng: np.random.Generator, families: list[np.ndarray]) -> np.ndarray:
    """Return a diverged copy of a family on either strand. Long ones are 5'-truncated, as L1 is."""
    family = families[rng.integers(len(families))]
    length = int(sample_log_uniform(rng, min(_REPEAT_FAMILY_LENGTHS), len(family), 1)[0])
    repeat = _add_substitutions(rng, family[-length:], rng.uniform(*_REPEAT_DIVERGENCE_RANGE))
    return 3 - repeat[::-1] if rng.random() < 0.5 else repeat


def _sample_satellite(rng: np.random.Generator) -> np.ndarray:
    """Return a tandem array of a higher-order repeat, which consists of diverged monomers."""
    monomer = sample_bases(rng, rng.choice(_SATELLITE_MONOMER_LENGTHS))
    higher_order_repeat = _add_substitutions(rng, np.tile(monomer, rng.integers(1, 13)), 0.15)
    length = int(sample_log_uniform(rng, *_SATELLITE_LENGTH_RANGE, 1)[0])
    return _add_substitutions(rng, np.resize(higher_order_repeat, length), 0.01)


def simulate_genome(
    rng: np.random.Generator, length: int, repeat_fraction: float, satellite_fraction: float
) -> np.ndarray:
    """Return `length` base codes, with those fractions in interspersed repeats and satellites."""
    families = [sample_bases(rng, family_length) for family_length in _REPEAT_FAMILY_LENGTHS]
    elements = []
    for fraction, sample_element in (
        (repeat_fraction, lambda: _sample_repeat(rng, families)),
        (satellite_fraction, lambda: _sample_satellite(rng)),
    ):
        remaining_length = int(fraction * length)
        while remaining_length:
            elements.append(sample_element()[:remaining_length])
            remaining_length -= len(elements[-1])
    unique = sample_bases(rng, length - sum(map(len, elements)))
    spacers = np.split(unique, np.sort(rng.integers(0, len(unique) + 1, len(elements))))
    parts = [spacers[0]]
    for index, spacer in zip(rng.permutation(len(elements)), spacers[1:], strict=True):
        parts += [elements[index], spacer]
    return np.concatenate(parts)
