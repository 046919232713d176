"""Reference implementation of the default energy model, as docs/rna-model.md defines it.

It reads the parameter file directly and shares no code with the package. Energies are in kcal/mol.
"""

import itertools
import math
import tomllib


class ReferenceEnergy:
    """Evaluates structures of `sequence`. `probing` is each base's energy per stack it is in."""

    def __init__(self, parameter_text, sequence, probing=None):
        self.tables, self.sequence = tomllib.loads(parameter_text), sequence
        self.probing = [0] * len(sequence) if probing is None else probing

    def compute_energy(self, pairs):
        self.partner = {i: j for pair in pairs for i, j in (pair, pair[::-1])}
        self.crossing = {pair: {other for other in pairs if crosses(pair, other)} for pair in pairs}
        knot, helix = self.tables["knot"], self.tables["helix"]
        return self.score_contents(0, len(self.sequence), knot["exterior"], helix["exterior"], 0)

    def look_up(self, name, pairs, *positions):
        """Return a `by_pair` entry. An unknown base, or one beyond the sequence, gives 0."""
        key = "_".join(self.sequence[i] + self.sequence[j] for i, j in pairs)
        return self.index_by_bases(self.tables["by_pair"][name][key], *positions)

    def index_by_bases(self, entry, *positions):
        for position in positions:
            if not 0 <= position < len(self.sequence) or self.sequence[position] not in "ACGU":
                return 0
            entry = entry["ACGU".index(self.sequence[position])]
        return entry

    def score_size(self, name, size):
        table = self.tables["by_size"][name]
        if size < len(table) or name == "asymmetry":
            return table[min(size, len(table) - 1)]
        return table[-1] + round(1.079 * math.log(size / (len(table) - 1)), 2)

    def get_linked_pairs(self, pair):
        """Return the connected component of `pair` in the graph of crossing pairs."""
        component = {pair}
        while neighbours := set().union(*map(self.crossing.get, component)) - component:
            component |= neighbours
        return sorted(component)

    def list_paired(self, start, stop):
        return [position for position in range(start, stop) if position in self.partner]

    def score_contents(self, start, stop, knot_energy, helix_energy, unpaired_energy):
        """Score the unpaired bases and closed regions that fill `range(start, stop)`."""
        energy, position = 0, start
        while position < stop:
            if position not in self.partner:
                energy += unpaired_energy
                position += 1
                continue
            pairs = self.get_linked_pairs((position, self.partner[position]))
            if len(pairs) == 1:
                energy += (
                    helix_energy + self.score_helix_end(*pairs[0]) + self.score_pair(*pairs[0])
                )
            else:
                energy += knot_energy + self.score_pseudoknot(pairs)
            position = max(j for _, j in pairs) + 1
        return energy

    def score_helix_end(self, a, b):
        return (
            self.look_up("helix_end", [(a, b)])
            + self.look_up("dangle5", [(a, b)], a - 1)
            + self.look_up("dangle3", [(a, b)], b + 1)
        )

    def score_pair(self, i, j):
        """Score everything enclosed by the non-crossing pair i.j."""
        is_lone = self.partner.get(i + 1) != j - 1 and self.partner.get(i - 1) != j + 1
        energy, paired = is_lone * self.tables["helix"]["lone_pair"], self.list_paired(i + 1, j)
        if not paired:
            return energy + self.score_hairpin(i, j)
        k, l = paired[0], paired[-1]
        if self.partner[k] == l:
            return energy + self.score_two_loop(i, j, k, l) + self.score_pair(k, l)
        multiloop = self.tables["multiloop"]
        costs = self.tables["knot"]["in_multiloop"], multiloop["helix"], multiloop["unpaired"]
        energy += multiloop["closing"] + self.score_helix_end(j, i)
        return energy + self.score_contents(i + 1, j, *costs)

    def score_hairpin(self, i, j):
        energy = self.score_size("hairpin", j - i - 1)
        energy += self.tables["hairpins"].get(self.sequence[i : j + 1], 0)
        if j - i - 1 == 3:
            return energy + self.look_up("bulge_end", [(i, j)])
        return energy + self.look_up("hairpin_mismatch", [(i, j)], i + 1, j - 1)

    def score_two_loop(self, i, j, k, l):
        x, y, pairs = k - i - 1, j - l - 1, [(i, j), (l, k)]
        if x + y == 0:
            return self.look_up("stack", pairs) + sum(self.probing[base] for base in (i, j, k, l))
        if x + y == 1:
            return self.look_up("stack", pairs) + self.score_size("bulge", 1)
        if x == 0 or y == 0:
            ends = sum(self.look_up("bulge_end", [pair]) for pair in pairs)
            return ends + self.score_size("bulge", x + y)
        if x == y == 1:
            return self.look_up("interior_1x1", pairs, i + 1, j - 1)
        energy = self.score_size("interior", x + y) + self.score_size("asymmetry", abs(x - y))
        for (a, b), shape in zip(pairs, (f"{x}x{y}", f"{y}x{x}"), strict=True):
            if max(x, y) == 2:
                energy += self.look_up(f"mismatch_{shape}", [(a, b)], a + 1, b - 1)
            elif min(x, y) == 1:
                energy += self.look_up("narrow_end", [(a, b)])
            else:
                energy += self.look_up("interior_mismatch", [(a, b)], a + 1, b - 1)
        return energy

    def score_band_outer_end(self, i, j):
        energy = self.look_up("helix_end", [(i, j)]) + self.look_up("band_outer5", [(i, j)], i - 1)
        return energy + self.look_up("band_outer3", [(i, j)], j + 1)

    def score_band_inner_end(self, k, l):
        energy = self.look_up("helix_end", [(l, k)]) + self.look_up("band_inner5", [(k, l)], l - 1)
        return energy + self.look_up("band_inner3", [(k, l)], k + 1)

    def score_band(self, band):
        band_energy = self.tables["knot"]["band"]
        energy = (
            band_energy + self.score_band_outer_end(*band[0]) + self.score_band_inner_end(*band[-1])
        )
        for (i, j), (k, l) in itertools.pairwise(band):
            ends = self.score_band_inner_end(i, j) + self.score_band_outer_end(k, l)
            if (k, l) == (i + 1, j - 1):
                stack = self.score_two_loop(i, j, k, l) + self.look_up(
                    "band_stack", [(i, j), (l, k)]
                )
                energy += min(stack, ends + band_energy)
            else:
                energy += ends + self.tables["band_loop"][k - i - 1][j - l - 1]
        return energy

    def split_bands(self, pairs):
        bands = [[pairs[0]]]
        for (i, j), (k, l) in itertools.pairwise(pairs):
            loop = [*range(i + 1, k), *range(l + 1, j)]
            if l < j and len(loop) <= 6 and not any(base in self.partner for base in loop):
                bands[-1].append((k, l))
            else:
                bands.append([(k, l)])
        return bands

    def score_pseudoknot(self, pairs):
        knot, bands = self.tables["knot"], self.split_bands(pairs)
        strands = [(band[0][0], band[-1][0]) for band in bands]
        strands = sorted(strands + [(band[-1][1], band[0][1]) for band in bands])
        gaps = [(left[1] + 1, right[0]) for left, right in itertools.pairwise(strands)]
        costs = knot["in_knot"], knot["helix"], knot["unpaired"]
        gap_energies = [self.score_contents(*gap, *costs) for gap in gaps]
        if len(bands) == 2 and gaps[1][1] - gaps[1][0] <= 1:  # a compact H-type pseudoknot
            k, l = bands[1][-1]
            if gaps[1][0] == gaps[1][1]:
                gap_energies[1] += self.look_up("coaxial", [(k, l)], k + 1)
            else:
                gap_energies[1] += self.tables["compact"]["spacer"]
            for index, name in ((0, "loop1"), (2, "loop3")):
                if not self.list_paired(*gaps[index]):
                    bases, table = range(*gaps[index]), self.tables["by_base"][f"{name}_bases"]
                    linker = sum(self.index_by_bases(table, base) for base in bases)
                    linker += self.score_size(name, len(bases))
                    gap_energies[index] = min(gap_energies[index], linker)
        span_energy = self.score_size("knot_span", strands[-1][1] - strands[0][0] + 1)
        return span_energy + sum(map(self.score_band, bands)) + sum(gap_energies)


def crosses(first_pair, second_pair):
    (i, j), (k, l) = sorted((first_pair, second_pair))
    return i < k < j < l
