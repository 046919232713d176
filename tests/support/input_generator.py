"""Seeded synthetic inputs of any size, for the cross-engine tests and the benchmarks."""

from pathlib import Path

import numpy as np

from strandwise.graph import save_graph, simulate

NUCLEOTIDES = "ACGT"
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


def _to_byte_array(text):
    return np.frombuffer(text.encode(), np.uint8)


class InputGenerator:
    """Generates random sequences, and writes input files to `directory`.

    Each `prepare_*` method writes the files of one command and returns that command's arguments.
    It overwrites the files of its previous call.
    """

    def __init__(self, directory: Path | None = None):
        self.directory = directory
        self._rng = np.random.default_rng(11)

    def generate_sequence(self, length, alphabet=NUCLEOTIDES):
        """Return a sequence of residues drawn uniformly from `alphabet`."""
        return self._rng.choice(_to_byte_array(alphabet), length).tobytes().decode()

    def mutate_sequence(self, sequence, rate, alphabet=NUCLEOTIDES):
        """Redraw each residue with probability `rate`, and delete it with `rate / 10`."""
        draws = self._rng.random(len(sequence))
        replacements = _to_byte_array(self.generate_sequence(len(sequence), alphabet))
        substituted = np.where(draws < rate, replacements, _to_byte_array(sequence))
        return substituted[draws > rate / 10].tobytes().decode()

    def write_fasta(self, file_name, sequences):
        """Write records named s0, s1, ... and return the file's path."""
        path = self.directory / file_name
        with path.open("w") as file:
            file.writelines(f">s{index}\n{sequence}\n" for index, sequence in enumerate(sequences))
        return path

    def prepare_graph_align(self, read_count, read_length=150, base_count=2000, method="exact"):
        """Reads sampled from a simulated graph with one cycle."""
        simulation = simulate(bases=base_count, reads=read_count, read_length=read_length, cycles=1)
        graph_path = self.directory / f"{base_count}.gfa"
        save_graph(simulation.graph, graph_path)
        reads = (read.sequence for read in simulation.reads)
        reads_path = self.write_fasta(f"{read_count}x{read_length}.fa", reads)
        return ["graph", "align", graph_path, reads_path, "--method", method]

    def prepare_graph_consensus(self, file_count, read_length=300):
        """Files of 20 noisy copies of one sequence each."""
        templates = [self.generate_sequence(read_length) for _ in range(file_count)]
        paths = [
            self.write_fasta(
                f"set{index}.fa", (self.mutate_sequence(template, 0.1) for _ in range(20))
            )
            for index, template in enumerate(templates)
        ]
        return ["graph", "consensus", *paths]

    def prepare_pair_search(self, target_count, query_count=2, query_length=300):
        """Random queries, against random targets of 40 to 539 residues and a homolog each."""
        queries = [self.generate_sequence(query_length, AMINO_ACIDS) for _ in range(query_count)]
        target_lengths = (40 + index * 37 % 500 for index in range(target_count))
        targets = [self.generate_sequence(length, AMINO_ACIDS) for length in target_lengths]
        targets += [self.mutate_sequence(query, 0.3, AMINO_ACIDS) for query in queries]
        database_path = self.write_fasta("db.fa", targets)
        return ["pair", "search", self.write_fasta("queries.fa", queries), database_path]

    def prepare_pair_scan(self, test_length, reference_length=300):
        """A random test sequence with one match to the reference at its midpoint."""
        reference = self.generate_sequence(reference_length)
        test_sequence = (
            self.generate_sequence(test_length // 2)
            + self.mutate_sequence(reference[:300], 0.1)
            + self.generate_sequence(test_length // 2)
        )
        reference_path = self.write_fasta("ref.fa", [reference])
        test_path = self.write_fasta("test.fa", [test_sequence])
        return ["pair", "scan", reference_path, test_path, "--threshold", 60]

    def prepare_pair_align(self, pair_count, target_length=200):
        """Pairs whose query is a mutated copy of the target without 20 bases at each end."""
        targets = [self.generate_sequence(target_length) for _ in range(pair_count)]
        queries = (self.mutate_sequence(target[20:-20], 0.1) for target in targets)
        queries_path = self.write_fasta("reads.fa", queries)
        return ["pair", "align", queries_path, self.write_fasta("targets.fa", targets)]

    def prepare_hmm_train(self, sequence_count, domain_length=40):
        """A family of mutated copies of one protein domain."""
        domain = self.generate_sequence(domain_length, AMINO_ACIDS)
        family = (self.mutate_sequence(domain, 0.3, AMINO_ACIDS) for _ in range(sequence_count))
        family_path = self.write_fasta("family.fa", family)
        model_path, alignment_path = self.directory / "family.hmm", self.directory / "family.a2m"
        return ["hmm", "train", family_path, "-o", model_path, "--alignment", alignment_path]

    def prepare_hmm_align(self):
        """The model and family of `prepare_hmm_train`, whose command must have run."""
        return ["hmm", "align", self.directory / "family.hmm", self.directory / "family.fa"]

    def prepare_hmm_search(self, target_count):
        """Five family members and random proteins. `prepare_hmm_train`'s command must have run."""
        members = (self.directory / "family.fa").read_text().split()[1:10:2]
        decoys = [self.generate_sequence(300, AMINO_ACIDS) for _ in range(target_count)]
        database_path = self.write_fasta("proteins.fa", members + decoys)
        return ["hmm", "search", self.directory / "family.hmm", database_path]

    def prepare_rna_fold(self, sequence_count, max_length=40):
        """Random sequences of `max_length - 8` to `max_length` nucleotides."""
        lengths = (max_length - index % 9 for index in range(sequence_count))
        return ["rna", "fold", self.write_fasta("rnas.fa", map(self.generate_sequence, lengths))]

    def prepare_rna_scan(self, genome_length, max_knot_span=35):
        """A GC-rich genome that ends in a known pseudoknot, so that there is at least one hit."""
        pseudoknot = "GGCGCAGUGGGCUAGCGCCACUCAAAAGGCCCAU"
        flank = self.generate_sequence(genome_length - len(pseudoknot), "GGCCAU")
        genome_path = self.write_fasta("genome.fa", [flank + pseudoknot])
        return ["rna", "scan", genome_path, "--max-knot-span", max_knot_span, "--shuffles", 3]


def read_command_output(arguments, stdout):
    """Return a finished command's result: the alignment file for `hmm train`, else `stdout`."""
    return Path(arguments[-1]).read_text() if arguments[:2] == ["hmm", "train"] else stdout
