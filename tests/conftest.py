import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("repeatable")

ROOT = Path(__file__).parents[1]


def pytest_make_parametrize_id(val, argname):
    """Parallel runs must agree on names, and gzip's bytes hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A logged header may hold bytes that are not UTF-8, which a parallel run cannot pass on."""
    report = yield
    report.sections = [(x, text.encode(errors="replace").decode()) for x, text in report.sections]
    return report


@pytest.fixture(scope="session")
def data():
    """The directory of real inputs and reference results, which is not part of the repository."""
    directory = Path(os.environ.get("STRANDWISE_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no reference data: set STRANDWISE_DATA to its directory")
    return directory


@pytest.fixture(params=[16, 32, 64, 128])
def nbytes(request):
    """Every vector width: three kinds of CPU, and a GPU's warp."""
    return request.param


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """A function that runs `strandwise ARGUMENTS...` in this process."""
    from strandwise.cli import app
    from strandwise.cli.log_handler import stop_logging

    def run_command(*arguments):
        capfd.readouterr()
        status = app.run([str(argument) for argument in arguments])
        stop_logging()
        out, err = capfd.readouterr()
        lines = err.splitlines(keepends=True)
        return CommandResult(
            status, out, "".join(line for line in lines if "compiling" not in line)
        )

    return run_command
