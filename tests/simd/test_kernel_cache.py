import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import strandwise
from strandwise.simd.compiler import kernel_cache as kernel_cache
from strandwise.simd.compiler.kernel_cache import compute_fingerprint, evict_entries

CALLEE = (
    "from strandwise.simd import device_function\n@device_function\ndef answer():\n    return {}\n"
)
CALLER = """
from strandwise.callee import answer
from strandwise.simd import kernel
@kernel
def ask():
    return answer()
"""
PROGRAM = (
    "import logging; logging.basicConfig(level=20); import strandwise.caller as c; print(c.ask())"
)


@pytest.fixture
def package(tmp_path):
    """A copy of the package in which a kernel calls into another file."""
    copy = shutil.copytree(Path(strandwise.__file__).parent, tmp_path / "strandwise")
    (copy / "caller.py").write_text(CALLER)
    (copy / "callee.py").write_text(CALLEE.format(1))
    return copy


def start_process(package, cache):
    environment = os.environ | {"STRANDWISE_CACHE": str(cache), "PYTHONPATH": str(package.parent)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-B", "-c", PROGRAM], env=environment, **pipes)


def get_output_and_compile_flag(process):
    output, messages = process.communicate()
    return output.strip(), "compiling" in messages


def test_cache_handles_races_corruption_and_edits(package, tmp_path):
    cache = tmp_path / "cache"
    processes = [start_process(package, cache), start_process(package, cache)]
    assert [get_output_and_compile_flag(process)[0] for process in processes] == ["1", "1"]
    assert get_output_and_compile_flag(start_process(package, cache)) == ("1", False)
    (entry,) = cache.glob("caller.ask.*")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert get_output_and_compile_flag(start_process(package, cache)) == ("1", True)
    (package / "callee.py").write_text(CALLEE.format(2))
    assert get_output_and_compile_flag(start_process(package, cache)) == ("2", True)


def test_unwritable_cache_does_not_stop_a_run(package):
    assert get_output_and_compile_flag(start_process(package, package / "caller.py" / "cache")) == (
        "1",
        True,
    )


@pytest.mark.parametrize(
    "statement",
    [
        "import strandwise.callee",
        "import os, strandwise.callee as alias",
        "from strandwise import callee",
        "from strandwise.callee import *",
        "from strandwise.callee import (  # (a comment)\n    answer as renamed,\n)",
        "from . import callee",
        "from .callee import answer",
        "def build_kernel():\n    from strandwise.callee import answer",
        "try:\n    from strandwise \\\n import callee\nexcept ImportError:\n    pass",
    ],
)
def test_every_form_of_import_is_a_dependency(tmp_path, monkeypatch, statement):
    fingerprints = []
    for answer in (1, 2):
        (package := tmp_path / str(answer) / "strandwise").mkdir(parents=True)
        (package / "caller.py").write_text(statement)
        (package / "callee.py").write_text(CALLEE.format(answer))
        monkeypatch.setattr(kernel_cache, "_SOURCE_ROOT", package.parent)
        fingerprints.append(compute_fingerprint(package / "caller.py"))
    assert fingerprints[0] != fingerprints[1]


def test_eviction_removes_only_stale_or_excess_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "MAX_CACHE_BYTES", 25)
    ages_in_days = {"new": 0, "recent": 1, "excess": 2, "stale": 100}
    for name, age in ages_in_days.items():
        (path := tmp_path / f"{name}.kernel.{'a' * 32}").write_bytes(bytes(10 * (age < 100)))
        os.utime(path, (0, path.stat().st_mtime - age * 86_400))
    (tmp_path / "notes.txt").touch()
    os.utime(tmp_path / "notes.txt", (0, 0))
    evict_entries(tmp_path)
    assert {path.name.split(".")[0] for path in tmp_path.iterdir()} == {"new", "recent", "notes"}
