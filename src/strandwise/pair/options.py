"""The validated options of `scan` and `search`, other than scoring and resources."""

from dataclasses import dataclass

from strandwise.errors import InputError

MAX_THRESHOLD = 1 << 60


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """See `strandwise.pair.scan`."""

    threshold: int | None
    evalue: float | None
    cigar: bool
    strand: str | None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.evalue is not None:
            raise InputError("set either threshold or evalue, but not both")
        if self.threshold is not None and not 1 <= self.threshold < MAX_THRESHOLD:
            raise InputError(f"threshold must be a score of 1 or more, not {self.threshold}")
        if self.evalue is not None and not self.evalue > 0:
            raise InputError(f"evalue must be above 0, not {self.evalue}")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """See `strandwise.pair.search`."""

    top: int
    evalue: float
    max_hsps: int | None
    mask: bool
    strand: str | None

    def __post_init__(self) -> None:
        if self.top < 0:
            raise InputError(f"top must be 0 or more, not {self.top}")
        if self.max_hsps is not None and self.max_hsps < 0:
            raise InputError(f"max_hsps must be 0 or more, not {self.max_hsps}")
        if not self.evalue > 0:
            raise InputError(f"evalue must be above 0, not {self.evalue}")
