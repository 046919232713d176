"""The validated options of graph alignment and consensus."""

from dataclasses import dataclass

from strandwise.alignment.modes import parse_mode
from strandwise.alignment.scoring import Scoring
from strandwise.errors import InputError


@dataclass(frozen=True, kw_only=True)
class AlignOptions:
    """The arguments of `align` of the same names."""

    method: str
    mode: str
    min_score: int | None
    unaligned: bool
    strand: str | None

    def __post_init__(self) -> None:
        if self.method not in ("auto", "exact", "seeded"):
            raise InputError(f"method must be auto, exact or seeded, not {self.method!r}")
        parse_mode(self.mode)
        if (self.method, self.mode) == ("seeded", "global"):
            raise InputError("the seeded method has no global mode; use the exact method")


@dataclass(frozen=True)
class ConsensusOptions:
    """The arguments of `consensus`, resolved for the alphabet of one set of reads."""

    scoring: Scoring
    strand_count: int
    free_ends: bool  # semiglobal mode
    exact: bool
    max_alleles: int = 1
    merge_alleles: bool = False
