"""A directory with one reactivity file for each record, as ShapeMapper and RNAFramework write."""

import re
from collections import defaultdict
from pathlib import Path

from strandwise.errors import InputError

_FILE_NAME = re.compile(
    r"(?P<stem>.+?)(?P<suffix>_profile\.txt|\.(?:map|shape|dms|xml|txt|csv|tsv|dat|react))?"
    r"(?:\.(?:gz|bgz|bz2|xz|zst))?",
    re.IGNORECASE,
)
# ShapeMapper writes the same data in three files. The first has the most information.
_SHAPEMAPPER_SUFFIXES = ("_profile.txt", ".map", ".shape")


class ReactivityDirectory:
    """Finds `<name>.<extension>`, or ShapeMapper's `<run>_<name>_profile.txt`, for a record."""

    def __init__(self, directory: Path, probe: str) -> None:
        self._directory, self._probe = directory, probe
        self._files: dict[str, list[tuple[str, Path]]] = defaultdict(list)
        self._shapemapper_profiles: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(directory.iterdir()):
            if (match := _FILE_NAME.fullmatch(path.name)) and not path.is_dir():
                stem, suffix = match["stem"], (match["suffix"] or "").lower()
                self._files[stem].append((suffix, path))
                if suffix == "_profile.txt":
                    for separator in re.finditer("_", stem):  # the run's name may hold some
                        self._shapemapper_profiles[stem[separator.end() :]].append(path)

    def _list_candidates(self, stem: str) -> list[Path]:
        files = self._files.get(stem, [])
        suffixes = {suffix for suffix, _ in files}
        if {".shape", ".dms"} <= suffixes:
            return [path for suffix, path in files if suffix == f".{self._probe}"]
        if suffixes and suffixes <= set(_SHAPEMAPPER_SUFFIXES):
            preferred = min(suffixes, key=_SHAPEMAPPER_SUFFIXES.index)
            return [path for suffix, path in files if suffix == preferred]
        return [path for _, path in files] or self._shapemapper_profiles.get(stem, [])

    def find_file(self, name: str) -> Path:
        """Return the file of the record `name`, in which `_` may stand for punctuation."""
        stems = name, name.replace("/", "_"), re.sub(r"[^\w.-]", "_", name)
        paths = next(filter(None, map(self._list_candidates, stems)), [])
        if not paths:
            raise InputError(
                f"{self._directory} has no reactivity file for it, such as {stems[1]}.{self._probe}"
            )
        if len(paths) > 1:
            names = " and ".join(path.name for path in paths)
            raise InputError(f"{self._directory} has several files for it: {names}; keep one")
        return paths[0]
