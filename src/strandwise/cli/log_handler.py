"""Prints the library's log messages to standard error."""

import logging
import sys

from strandwise.cli.progress_bar import configure_progress, hide_progress_bars

logger = logging.getLogger("strandwise")


class _StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        hide_progress_bars()
        print(f"strandwise: {level}{record.getMessage()}", file=sys.stderr, flush=True)


_handler = _StandardErrorHandler()


def start_logging() -> None:
    logger.addHandler(_handler)
    logger.setLevel(logging.INFO)


def stop_logging() -> None:
    """Undo `start_logging` and `configure_progress`."""
    configure_progress(quiet=True, log_progress=False)
    logger.removeHandler(_handler)
    logger.setLevel(logging.NOTSET)
