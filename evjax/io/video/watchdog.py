"""Ends a worker process whose decoder has stopped making progress. A hang inside FFmpeg cannot be interrupted."""

import contextlib
import faulthandler
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_wind_up: Callable[[], None] | None = None
_due = math.inf


def beat() -> None:
    """Notes progress. Outside `watching` it does nothing."""
    if _wind_up and time.monotonic() >= _due:
        _wind_up()


@contextlib.contextmanager
def watching(seconds: float) -> Iterator[None]:
    """Within the block, the whole process exits after about so many seconds without a `beat`."""
    global _wind_up

    def wind_up() -> None:
        global _due
        faulthandler.dump_traceback_later(seconds, file=nowhere, exit=True)
        _due = time.monotonic() + seconds / 20  # Winding starts a thread, which is too dear for every frame.

    with Path(os.devnull).open("w") as nowhere:
        _wind_up = wind_up
        wind_up()
        try:
            yield
        finally:
            _wind_up = None
            faulthandler.cancel_dump_traceback_later()
