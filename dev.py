"""Create a virtual environment in .venv and run a task in it. Needs only Python.

python3 dev.py demo      fold a few known pseudoknots
python3 dev.py test      run the tests; further arguments go to pytest
python3 dev.py coverage  run the tests, and report which Python lines they cover
python3 dev.py check     run ruff, mypy and the import contracts
python3 dev.py docs      regenerate docs/api.md
python3 dev.py bench     run all benchmarks, or the named ones
"""

import hashlib
import shutil
import subprocess
import sys
import venv
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parent
ENVIRONMENT = REPOSITORY_ROOT / ".venv"
BIN_DIRECTORY = ENVIRONMENT / "bin"
PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
TASKS = {
    "demo": [["strandwise", "rna", "fold", "examples/rna/pseudoknots.fa"]],
    "test": [PYTEST],
    "coverage": [[*PYTEST, "--cov", "--cov-report=term-missing:skip-covered"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    "docs": [["python", "tools/api_reference.py"]],
    "bench": [["python", "-m", "benchmarks"]],
}


def install_project(requirement: str) -> None:
    """Install `requirement`, unless that was done with the same pyproject.toml."""
    pyproject = (REPOSITORY_ROOT / "pyproject.toml").read_bytes()
    digest = hashlib.sha256(pyproject + requirement.encode()).hexdigest()
    stamp_file = ENVIRONMENT / f"installed-{digest[:16]}"
    if stamp_file.exists():
        return
    print(f"Installing into {ENVIRONMENT}", file=sys.stderr)
    if not (BIN_DIRECTORY / "pip").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
    pip = [BIN_DIRECTORY / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    command = [*pip, "install", "--editable", requirement]
    subprocess.run(command, cwd=REPOSITORY_ROOT, check=True, stdout=sys.stderr)
    stamp_file.touch()


def main(task: str = "", *arguments: str) -> int | str:
    if task not in TASKS:
        return __doc__
    # Some peers have no wheel. Without a C compiler, the tests that compare with them are skipped.
    extras = "[dev,compiled-peers]" if shutil.which("cc") else "[dev]"
    install_project("." if task == "demo" else f".{extras}")
    commands = (
        [BIN_DIRECTORY / program, *options, *arguments] for program, *options in TASKS[task]
    )
    exit_statuses = [subprocess.call(command, cwd=REPOSITORY_ROOT) for command in commands]
    return int(any(exit_statuses))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
