"""Tells the user how long work is going: a bar on a terminal, and an occasional line anywhere else."""

import bisect
import contextlib
import datetime
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from evjax.errors import log

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10.0
_FEWEST_SECONDS, _FEWEST_STEPS, _AGREEMENT = 3.0, 6, 1.5  # See `time_left`.
_MOST_SAMPLES = 512


def time_left(times: Sequence[float], counts: Sequence[int], total: int) -> float | None:
    """The seconds until `total` is done, given when each of the `counts` was reached; None until the pace is steady.

    The first items pay for starting workers and compiling, so the first third of them is passed over. The other two
    thirds must agree on the pace.

    >>> time_left([30, 31, 32, 33, 34, 35, 36], [1, 2, 3, 4, 5, 6, 7], 17), time_left([30, 31], [1, 2], 17)
    (10.0, None)
    """
    if len(counts) <= _FEWEST_STEPS:
        return None
    first, middle = (bisect.bisect(counts, counts[-1] * third / 3) for third in (1, 2))
    if not first < middle < len(counts) - 1 or times[-1] - times[first] < _FEWEST_SECONDS:
        return None
    early, late, both = (
        (times[b] - times[a]) / (counts[b] - counts[a]) for a, b in ((first, middle), (middle, -1), (first, -1))
    )
    return both * (total - counts[-1]) if max(early, late) <= _AGREEMENT * min(early, late) else None


def progress(items: Iterable[T], total: int, what: str, size: Callable[[T], int] = lambda _: 1) -> Iterator[T]:
    """Passes the items through. Their sizes add up to `total`."""
    console = Console(stderr=True)
    has_bar = console.is_terminal or console.is_jupyter
    columns = TextColumn(escape(what).replace("{", "{{").replace("}", "}}")), BarColumn(), TaskProgressColumn()
    last, done, times, counts = time.monotonic(), 0, list[float](), list[int]()
    with contextlib.ExitStack() as stack:
        bar = Progress(*columns, TextColumn("{task.description}"), console=console, transient=True) if has_bar else None
        task = stack.enter_context(bar).add_task("", total=total) if bar else None
        for item in items:
            yield item
            done, now = done + size(item), time.monotonic()
            if len(times) == _MOST_SAMPLES:
                del times[::2], counts[::2]
            if not counts or done - counts[-1] > done / _MOST_SAMPLES:
                times.append(now)
                counts.append(done)
            left = time_left(times, counts, total)
            estimate = "" if left is None else f"about {datetime.timedelta(seconds=round(left))} left"
            if bar and task is not None:
                bar.update(task, completed=done, description=estimate)
            elif now - last >= _SECONDS_BETWEEN_LINES and done < total:
                log.info("%s: %s of %s%s", what, f"{done:,}", f"{total:,}", estimate and f", {estimate}")
                last = now
