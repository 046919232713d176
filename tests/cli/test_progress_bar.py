import logging

from strandwise.cli.log_handler import stop_logging
from strandwise.cli.progress_bar import configure_progress
from strandwise.parallel import Progress


def test_progress_is_logged_when_not_on_a_terminal(caplog):
    configure_progress(quiet=False, log_progress=True)
    with caplog.at_level(logging.INFO), Progress("aligning", 4000, "bases") as progress:
        progress.create_reporter(4000)(0.75)
    stop_logging()
    assert caplog.messages[-1].startswith("aligning:  75%, 3,000 bases, ")
