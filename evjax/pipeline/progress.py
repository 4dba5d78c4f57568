"""Tells the user how long work is going: a bar on a terminal, and an occasional line anywhere else."""

import datetime
import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")

log = logging.getLogger("evjax")
_SECONDS_BETWEEN_LINES = 10.0


def progress(items: Iterable[T], total: int, what: str) -> Iterator[T]:
    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        yield from track(items, what, total, console=console, transient=True)
        return
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last >= _SECONDS_BETWEEN_LINES and done < total:
            left = datetime.timedelta(seconds=round((now - start) * (total - done) / done))
            log.info("%s: %s of %s, about %s left", what, f"{done:,}", f"{total:,}", left)
            last = now
