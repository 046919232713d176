"""The graph side of an alignment, from any aligner."""

import re
from typing import NamedTuple

_CIGAR_OPERATION = re.compile(r"(\d+)([MD=XN])")


class PathAlignment(NamedTuple):
    """The fields of a GAF line that depth depends on. `location` names it in messages."""

    location: str
    path: str
    path_length: int
    path_start: int
    path_end: int
    mapping_quality: int
    cigar: str  # may be empty

    def list_covered_intervals(self) -> list[int]:
        """Return the start and end on the path of each interval between deletions, flattened."""
        bounds = [self.path_start]
        if "D" in self.cigar or "N" in self.cigar:
            position = self.path_start
            for count, operation in _CIGAR_OPERATION.findall(self.cigar):
                if operation in "DN":
                    bounds += position, position + int(count)
                position += int(count)
        return [*bounds, self.path_end]
