"""Runs tasks in worker processes, ahead of whoever uses the results. A crash or a hang there costs one task."""

import faulthandler
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import loky

from evjax.errors import UnreadableVideo
from evjax.io.video import watchdog
from evjax.pipeline.execution.spawning import interrupts_deferred, start_executor

T = TypeVar("T", covariant=True)

PATIENCE = 60.0  # Seconds without a packet or a frame, after which a decoder counts as hung.
_AHEAD = 128  # Tasks for each worker. Only small notes wait in memory; descriptors wait on disk.


@dataclass(frozen=True)
class Task(Generic[T]):
    path: Path  # The file to blame.
    work: Callable[[], T]
    weight: int = 1  # More for one whose result is large.


def _run(work: Callable[[], T], patience: float) -> T | UnreadableVideo:
    faulthandler.disable()  # The parent reports a crash, in one line.
    with watchdog.watching(patience):
        try:
            return work()
        except UnreadableVideo as error:
            return error


class _Pool:
    """Starts its processes with the first task, and again after `stop`."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._executor: loky.ProcessPoolExecutor | None = None

    def submit(self, task: Task) -> Future:
        if self._executor is None:
            self._executor = start_executor(self._workers)
        try:
            with interrupts_deferred():
                return self._executor.submit(_run, task.work, PATIENCE)
        except BrokenExecutor as error:
            (failed := Future[None]()).set_exception(error)
            return failed

    def stop(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None


def finished(result: object) -> Future:
    (future := Future[object]()).set_result(result)
    return future


def _is_lost(future: Future) -> bool:
    return isinstance(future.exception(), BrokenExecutor)


def run_tasks(
    tasks: Iterable[Task[T] | Future[T]], workers: int, ahead: int = _AHEAD
) -> Generator[T | UnreadableVideo]:
    """The result of each task, in order. A finished future may stand in for one.

    The tasks that are started before their results are wanted weigh up to `ahead` for each worker.
    """
    pool, alone = _Pool(workers), _Pool(1)
    remaining, pending, load = iter(tasks), deque[list](), 0

    def try_alone(task: Task) -> Future:
        if not _is_lost(future := alone.submit(task)):
            return future
        alone.stop()
        return finished(UnreadableVideo(task.path, f"the decoder crashed on it, or hung for {PATIENCE:g} s"))

    def mend() -> None:
        """A dead worker takes its whole pool along. Whichever tasks were running are tried again, one at a time."""
        lost = [place for place in pending if _is_lost(place[1])]
        pool.stop()
        for place in lost[:workers]:
            place[1] = try_alone(place[0])
        alone.stop()
        for place in lost[workers:]:
            place[1] = pool.submit(place[0])

    def start_more() -> None:
        nonlocal load
        while load < ahead * workers and (task := next(remaining, None)) is not None:
            pending.append([task, pool.submit(task) if isinstance(task, Task) else task])
            load += getattr(task, "weight", 1)

    try:
        start_more()
        while pending:
            while _is_lost(pending[0][1]):
                mend()
            task, future = pending.popleft()
            load -= getattr(task, "weight", 1)
            start_more()
            yield future.result()
    finally:
        pool.stop()
        alone.stop()
