"""Tells the user how long work is going: a bar on a terminal, and an occasional line anywhere else."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from evjax.errors import log

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10.0


def progress(items: Iterable[T], total: int, what: str, size: Callable[[T], int] = lambda _: 1) -> Iterator[T]:
    """Passes the items through. Their sizes add up to `total`."""
    console = Console(stderr=True)
    has_bar = console.is_terminal or console.is_jupyter
    start = last = time.monotonic()
    done = 0
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(Progress(console=console, transient=True)) if has_bar else None
        task = bar.add_task(escape(what), total=total) if bar else None
        for item in items:
            yield item
            done, now = done + size(item), time.monotonic()
            if bar and task is not None:
                bar.update(task, completed=done)
            elif now - last >= _SECONDS_BETWEEN_LINES and done < total:
                left = datetime.timedelta(seconds=round((now - start) * (total - done) / done))
                log.info("%s: %s of %s, about %s left", what, f"{done:,}", f"{total:,}", left)
                last = now
