"""The result types of `align`, `search` and `scan`.

Coordinates are 0-based and half-open, on the forward strand of both sequences.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Alignment:
    """The optimal alignment of a query and a target.

    Attributes:
        query: The query's name.
        query_start: Start of the aligned part of the query.
        query_end: End of the aligned part of the query.
        target: The target's name.
        target_start: Start of the aligned part of the target.
        target_end: End of the aligned part of the target.
        strand: "+", or "-" if the query's reverse complement was aligned.
        score: The alignment score, or the negated edit distance.
        cigar: The operations along the target: `=` is an identity, `X` any other residue pair, `I`
            a residue of the query alone, and `D` a residue of the target alone.
    """

    query: str
    query_start: int
    query_end: int
    target: str
    target_start: int
    target_end: int
    strand: str
    score: int
    cigar: str


@dataclass(frozen=True)
class Hit(Alignment):
    """An `Alignment` from a database search.

    Attributes:
        evalue: The expected number of chance hits this good for this query and database, or NaN if
            the scheme has no E-values.
        bits: `score` as a bit score.
    """

    evalue: float
    bits: float


@dataclass(frozen=True)
class Match:
    """A local alignment from a scan.

    Attributes:
        ref: The reference record's name.
        ref_start: Start of the match in the reference.
        ref_end: End of the match in the reference.
        test: The test record's name.
        test_start: Start of the match in the test record.
        test_end: End of the match in the test record.
        strand: "+", or "-" for a match of the reference's reverse complement.
        score: The alignment score.
        evalue: The expected number of chance matches this good in a million test residues, or NaN
            if the scheme has no E-values.
        ref_length: The reference record's length.
        identity: The fraction of alignment columns that are identities. None without `cigar`.
        longest_gap: The length of the longest gap. None without `cigar`.
        cigar: As in `Alignment`, with the test record as the query. None without `cigar`.
    """

    ref: str
    ref_start: int
    ref_end: int
    test: str
    test_start: int
    test_end: int
    strand: str
    score: int
    evalue: float
    ref_length: int
    identity: float | None = None
    longest_gap: int | None = None
    cigar: str | None = None
