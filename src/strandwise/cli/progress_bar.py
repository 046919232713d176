"""Shows progress on standard error with tqdm: as bars on a terminal, and otherwise as log lines."""

import logging
import sys
from shutil import get_terminal_size
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from strandwise.parallel import Progress

BAR_DELAY_SECONDS = 0.5
LOG_INTERVAL_SECONDS = 5
MAX_BAR_COUNT = 4

_logger = logging.getLogger("strandwise")
_bars: dict["Progress", Any] = {}


class _LogStream:
    """A text stream that logs each line that tqdm draws."""

    def write(self, text: str) -> None:
        if line := text.strip():
            _logger.info("%s", line)


def _build_bar_format(progress: "Progress", is_terminal: bool) -> str:
    fields = ["{percentage:3.0f}%" + " {bar:20}" * is_terminal] if progress.total else []
    fields += ["{n:,.0f}{unit}", "{rate_noinv_fmt}"] if progress.unit else []
    fields += ["{remaining} left" if progress.total else "{elapsed}"]
    return "{desc}: " + ", ".join(fields)


class _TqdmDisplay:
    def __init__(self, is_terminal: bool) -> None:
        self._is_terminal = is_terminal

    def add(self, progress: "Progress") -> None:
        from tqdm import tqdm

        options: dict[str, Any] = {"delay": BAR_DELAY_SECONDS, "ncols": get_terminal_size()[0] - 1}
        if not self._is_terminal:
            options = {"file": _LogStream(), "mininterval": LOG_INTERVAL_SECONDS, "position": 0}
        _bars[progress] = tqdm(
            desc=progress.title,
            total=progress.total or None,
            unit=f" {progress.unit}",
            unit_scale=True,
            bar_format=_build_bar_format(progress, self._is_terminal),
            leave=not self._is_terminal,
            nrows=MAX_BAR_COUNT + 1,
            miniters=0,
            smoothing=0,
            **options,
        )

    def update(self, progress: "Progress") -> None:
        if (bar := _bars.get(progress)) is not None:
            bar.update(min(progress.completed, progress.total or progress.completed) - bar.n)

    def remove(self, progress: "Progress") -> None:
        if (bar := _bars.pop(progress, None)) is not None:
            bar.close()


def hide_progress_bars() -> None:
    """Clear the bars from the terminal until their next update, before other text is written."""
    for bar in list(_bars.values()):
        if not bar.leave:
            bar.clear(nolock=True)


def configure_progress(quiet: bool, log_progress: bool) -> None:
    """Show progress on a terminal, or anywhere with `log_progress`. `quiet` leaves warnings."""
    from strandwise.parallel import Progress

    is_terminal = sys.stderr.isatty()
    is_shown = not quiet and (log_progress or is_terminal)
    Progress.display = _TqdmDisplay(is_terminal) if is_shown else None
    if quiet:
        _logger.setLevel(logging.WARNING)
