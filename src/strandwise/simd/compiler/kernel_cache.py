"""The disposable on-disk cache of compiled kernels and other values derived from source files.

Numba's own cache misses edits to a callee in another file. Here a key covers the defining file
and every Strandwise file that it imports, directly or transitively.
"""

import ast
import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import serialize

from strandwise.simd.cpu_features import get_cpu_features, get_cpu_name

MAX_UNUSED_SECONDS = 60 * 24 * 3600
MAX_CACHE_BYTES = 2 << 30

_SOURCE_ROOT = Path(__file__).parents[3]
# Kernels depend on the lowering rules that this file registers, whether or not they import it.
_SIMD_PACKAGE_FILE = Path(__file__).parents[1] / "__init__.py"
_KEY_LENGTH = 32
_ENTRY_PATTERN = "*.*." + "[0-9a-f]" * _KEY_LENGTH
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# The level of a relative import, or 0, and the dotted name of the imported module or attribute.
Import = tuple[int, str]


def get_cache_directory() -> Path:
    return Path(os.environ.get("STRANDWISE_CACHE") or platformdirs.user_cache_dir("strandwise"))


class CacheEntry:
    """One cached value. `label` makes the file's name readable, and `key` identifies the value."""

    def __init__(self, label: str, key: bytes | None) -> None:
        self._path = None
        if key is not None:
            digest = hashlib.sha256(key).hexdigest()[:_KEY_LENGTH]
            self._path = get_cache_directory() / f"{label}.{digest}"

    @classmethod
    def for_source(cls, source_file: str, name: str, variant: str) -> "CacheEntry":
        """Return the entry of `name`, defined in `source_file`, for the arguments in `variant`.

        A function that was typed at a prompt has no source file, and is never cached.
        """
        path = Path(source_file)
        key = compute_fingerprint(path) + variant.encode() if path.is_file() else None
        return cls(f"{path.stem}.{name}", key)

    def load(self) -> Any:
        """Return the value, or None if the entry is absent or corrupt."""
        stored = b""
        with contextlib.suppress(OSError):
            if self._path:
                stored = self._path.read_bytes()
                os.utime(self._path)  # eviction goes by the time of last use
        checksum, pickled = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return pickle.loads(pickled) if hashlib.sha256(pickled).digest() == checksum else None

    def save(self, value: Any) -> None:
        """Store the value atomically. Do nothing if the directory is not writable."""
        if self._path is None:
            return
        pickled = serialize.dumps(value)
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._path.parent) as temporary_directory:
                temporary_path = Path(temporary_directory, "entry")
                temporary_path.write_bytes(hashlib.sha256(pickled).digest() + pickled)
                temporary_path.replace(self._path)
            _evict_entries_once(self._path.parent)


def evict_entries(directory: Path) -> None:
    """Delete entries unused for MAX_UNUSED_SECONDS, and the oldest beyond MAX_CACHE_BYTES."""
    entries = [(path, path.stat()) for path in directory.glob(_ENTRY_PATTERN)]
    total_bytes, cutoff = 0, time.time() - MAX_UNUSED_SECONDS
    for path, status in sorted(entries, key=lambda entry: -entry[1].st_mtime):
        total_bytes += status.st_size
        if status.st_mtime < cutoff or total_bytes > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)


_evict_entries_once = functools.cache(evict_entries)


def _find_imports(node: ast.AST) -> Iterator[Import]:
    """Yield the imports below `node`, except those that only a type checker runs."""
    if isinstance(node, ast.Import):
        yield from ((0, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        for child in node.orelse:
            yield from _find_imports(child)
    elif not isinstance(node, ast.expr):
        for descendant in ast.iter_child_nodes(node):
            yield from _find_imports(descendant)


@functools.cache
def _find_module_file(base_directory: Path, dotted_name: str) -> Path | None:
    """Return the file of the module `dotted_name`, or of the module that has it as a member."""
    target = base_directory.joinpath(*dotted_name.split("."))
    stems = (target, target.parent)
    candidates = (path for stem in stems for path in (Path(f"{stem}.py"), stem / "__init__.py"))
    return next(filter(Path.is_file, candidates), None)


def _summarize_source(source: bytes) -> tuple[bytes, list[Import]]:
    """Return a digest that ignores docstrings, comments and layout, and the imports."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    return hashlib.sha256(ast.dump(tree).encode()).digest(), list(_find_imports(tree))


@functools.cache
def _scan_source(path: Path) -> tuple[bytes, set[Path]]:
    """Return the digest of a file's code and the Strandwise files that it imports."""
    source = path.read_bytes()
    entry = CacheEntry(f"{path.stem}.summary", source + sys.version.encode())
    if (summary := entry.load()) is None:  # parsing every file would slow each start
        entry.save(summary := _summarize_source(source))
    digest, imports = summary
    imported_files = (
        _find_module_file(path.parents[level - 1] if level else _SOURCE_ROOT, name)
        for level, name in imports
        if level or name.partition(".")[0] == "strandwise"
    )
    return digest, set(filter(None, imported_files))


@functools.cache
def compute_fingerprint(path: Path) -> bytes:
    """Identify a file's transitive sources, the compiler's versions and the target processor."""
    visited, pending = set(), [path, _SIMD_PACKAGE_FILE]
    while pending:
        if (current := pending.pop()) not in visited:
            visited.add(current)
            pending.extend(_scan_source(current)[1])
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    target = (
        get_cpu_name(),
        sorted(get_cpu_features()),
        numba.config.BOUNDSCHECK,
        int(numba.config.OPT),
    )
    digests = sorted(_scan_source(source_file)[0] for source_file in visited)
    return b"".join(digests) + repr((versions, target)).encode()
