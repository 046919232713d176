"""Alphabets, which encode residues as small integers."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from strandwise.columns.ragged_array import RaggedArray
from strandwise.errors import InputError
from strandwise.seq.records import SequenceBatch

INVALID_CODE = 255
MAX_ALPHABET_SIZE = 32

_COMPLEMENTS = bytes.maketrans(b"ACGTURYKMBDHVacgturykmbdhv", b"TGCAAYRMKVHDBtgcaayrmkvhdb")


@dataclass(frozen=True)
class Alphabet:
    """A mapping from characters to codes.

    Attributes:
        symbols: Each of these characters is encoded as its index.
        ambiguous: These characters all share the code `len(symbols)`.
        synonyms: Two-character strings: a character, and the one that it is read as.
    """

    name: str
    symbols: str
    ambiguous: str = ""
    synonyms: tuple[str, ...] = ()
    case_sensitive: bool = False

    @classmethod
    def from_name(cls, name: str, case_sensitive: bool = False) -> "Alphabet":
        """Return dna, rna or protein. Any other `name` lists the symbols of a custom alphabet."""
        for alphabet in (DNA, RNA, PROTEIN):
            if name.lower() == alphabet.name.lower():
                return replace(alphabet, case_sensitive=case_sensitive)
        is_distinct = len(set(name if case_sensitive else name.upper())) == len(name)
        is_printable = all("!" <= symbol <= "~" for symbol in name)
        if not (is_distinct and is_printable and 0 < len(name) <= MAX_ALPHABET_SIZE):
            raise InputError(
                f"alphabet ({name!r}) must be dna, rna, protein or up to {MAX_ALPHABET_SIZE} "
                "different ASCII letters"
            )
        return cls(name, name, case_sensitive=case_sensitive)

    @property
    def is_nucleic(self) -> bool:
        return self.name in (DNA.name, RNA.name)

    @property
    def size(self) -> int:
        """The number of codes."""
        return len(self.symbols) + bool(self.ambiguous)

    @functools.cached_property
    def encoding_table(self) -> bytes:
        """The code of each byte, or INVALID_CODE, for `bytes.translate`."""
        codes = {symbol: code for code, symbol in enumerate(self.symbols)}
        codes |= dict.fromkeys(self.ambiguous, len(self.symbols))
        codes |= {pair[0]: codes[pair[1]] for pair in self.synonyms}
        if not self.case_sensitive:
            codes |= {symbol.swapcase(): code for symbol, code in codes.items()}
        return bytes(codes.get(chr(byte), INVALID_CODE) for byte in range(256))

    def encode(self, batch: SequenceBatch) -> RaggedArray:
        """Encode a batch, without a protein's final `*`. An invalid residue is an InputError."""
        sequences = strip_final_stops(batch) if self.name == PROTEIN.name else batch.sequences
        codes = bytearray(sequences.data.data).translate(self.encoding_table)
        if (offset := codes.find(INVALID_CODE)) >= 0:
            raise self._build_residue_error(batch, sequences, offset)
        return RaggedArray(np.frombuffer(codes, np.uint8), sequences.offsets)

    def decode(self, codes: np.ndarray) -> str:
        decoding_table = (self.symbols + self.ambiguous[:1]).encode().ljust(256, b"?")
        return codes.astype(np.uint8).tobytes().translate(decoding_table).decode()

    def _build_residue_error(
        self, batch: SequenceBatch, sequences: RaggedArray, offset: int
    ) -> InputError:
        index = int(np.searchsorted(sequences.offsets, offset, "right")) - 1
        position = offset - sequences.offsets[index] + batch.residue_offset * (index == 0) + 1
        character = sequences.data[offset : offset + 4].tobytes().decode(errors="replace")[0]
        following = sequences.data[offset : sequences.offsets[index + 1]][:100].tobytes().upper()
        hint = "correct or remove it"
        if character in "-.":
            hint = "remove the alignment's gaps"
        elif self.is_nucleic and len(set(following) & set(b"EFILPQ")) > 1:
            hint = "the record looks like a protein, but nucleotides are expected"
        return InputError(
            f"{batch.get_location(index)}: {character!r} at position {position} "
            f"is not in the {self.name} alphabet; {hint}"
        )


def strip_final_stops(batch: SequenceBatch) -> RaggedArray:
    """Return the sequences of a batch, each without a final `*`."""
    data, offsets = batch.sequences.data, batch.sequences.offsets
    follows_stop = np.zeros(len(offsets), bool)
    end_indices = np.flatnonzero(batch.lengths) + 1
    follows_stop[end_indices] = data[offsets[end_indices] - 1] == ord("*")
    follows_stop[-1] &= not batch.is_continued
    if not follows_stop.any():
        return batch.sequences
    stripped = np.delete(data, offsets[follows_stop] - 1)
    return RaggedArray(stripped, offsets - np.cumsum(follows_stop))


def translate_bytes(data: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Compute `table[data]` for uint8 arrays, without widening `data` to 64-bit indices."""
    return np.frombuffer(data.tobytes().translate(table.tobytes().ljust(256)), np.uint8)


def reverse_complement(sequence: str) -> str:
    """Return the reverse complement in the same case, with U if `sequence` contains U."""
    result = sequence.encode().translate(_COMPLEMENTS)[::-1].decode()
    return result.replace("T", "U").replace("t", "u") if "U" in sequence.upper() else result


DNA = Alphabet("DNA", "ACGT", "NRYSWKMBDHV", ("UT", "XN"))
RNA = Alphabet("RNA", "ACGU", "NRYSWKMBDHV", ("TU", "XN"))
PROTEIN = Alphabet("protein", "ACDEFGHIKLMNPQRSTVWYBJZUOX*")
