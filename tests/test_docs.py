"""Run the manual's examples in a directory that contains a copy of examples/."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# An ellipsis next to a dot or bracket may be part of a dot-bracket string, so it is literal.
WILDCARD_PATTERN = r"(?<![.()\[\]])\.\.\.(?![.()\[\]])"


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def parametrize_pages(language):
    """Parametrize a test over the pages that have a code block in `language`."""
    pages = [page for page in PAGES if extract_code_blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def match_output(expected, actual):
    """Compare two outputs, ignoring the amount of whitespace. `...` matches any text."""
    literal_patterns = [
        r"\s+".join(map(re.escape, literal.split()))
        for literal in re.split(WILDCARD_PATTERN, expected)
    ]
    return re.fullmatch(r"\s*" + ".*".join(literal_patterns) + r"\s*", actual, re.DOTALL)


@parametrize_pages("console")
def test_console_examples_print_documented_output(page):
    transcript = "".join(extract_code_blocks(page, "console"))
    for example in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, expected = example.replace("\\\n", "").partition("\n")
        process = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
        stdout = process.stdout
        stderr = re.sub(r".*compiling.*\n", "", process.stderr)
        assert process.returncode == 0, (command, stderr)
        interleavings = (stdout, stderr + stdout, stdout + stderr)
        assert any(match_output(expected, text) for text in interleavings), (
            command,
            stdout,
            stderr,
        )


@parametrize_pages("pycon")
def test_python_examples_print_documented_output(page):
    transcript = "\n".join(extract_code_blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(transcript, {}, page.name, None, 0)
    assert doctest.DocTestRunner(optionflags=DOCTEST_FLAGS).run(examples).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
