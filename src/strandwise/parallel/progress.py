"""Progress counters. They are shown only if a display is set, as the command line does."""

import threading
from collections.abc import Callable
from typing import ClassVar, Protocol, Self


class ProgressDisplay(Protocol):
    def add(self, progress: "Progress") -> None: ...

    def update(self, progress: "Progress") -> None: ...

    def remove(self, progress: "Progress") -> None: ...


class Progress:
    """A thread-safe count of completed work, out of `total` if known. Use it in a `with` block."""

    display: ClassVar[ProgressDisplay | None] = None

    def __init__(self, title: str, total: float | None = None, unit: str = "") -> None:
        self.title, self.total, self.unit, self.completed = title, total, unit, 0.0
        self._lock = threading.Lock()

    def advance(self, amount: float) -> None:
        with self._lock:
            self.completed += amount
            if self.display:
                self.display.update(self)

    def create_reporter(self, amount: float) -> Callable[[float], None]:
        """Return a callback that takes the completed fraction of a subtask of size `amount`."""
        reported_fraction = 0.0

        def report_fraction(fraction: float) -> None:
            nonlocal reported_fraction
            self.advance((fraction - reported_fraction) * amount)
            reported_fraction = fraction

        return report_fraction

    def __enter__(self) -> Self:
        if self.display:
            self.display.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self.display:
            self.display.remove(self)
