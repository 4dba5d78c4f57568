"""Runs the extraction of many clips in worker processes, ahead of whoever uses the results."""

import itertools
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace

import loky

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.pipeline.describing import Described, Located, cached, describe
from evjax.pipeline.runtime import Runtime

_AHEAD = 128  # Clips for each worker. Only small notes wait in memory; descriptors wait on disk.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Outcome = Described | UnreadableVideo


def _ignore_ctrl_c() -> None:
    """The parent stops its workers, and says so once."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def describe_all(
    clips: Iterable[Located | UnreadableVideo], count: int, settings: Settings, runtime: Runtime
) -> Generator[Outcome]:
    """Yields an outcome for each of `count` clips, in order. Workers start only if the cache lacks something."""
    # With cores to spare, each feature gets a worker of its own; decoding again costs less than waiting.
    is_split = count * len(settings.features) <= runtime.workers
    workers = max(min(runtime.workers, count * len(settings.features) if is_split else count), 1)
    pool = None

    def start(clip: Located | UnreadableVideo) -> Callable[[], Outcome]:
        nonlocal pool
        if known := clip if isinstance(clip, UnreadableVideo) else cached(clip):
            return lambda: known
        assert isinstance(clip, Located)
        # Loky starts fresh interpreters, so it neither forks JAX nor runs the user's script again.
        pool = pool or loky.ProcessPoolExecutor(workers, env=_ONE_THREAD, timeout=60, initializer=_ignore_ctrl_c)
        parts = [replace(clip, entries={name: entry}) for name, entry in clip.entries.items()] if is_split else [clip]
        futures = [pool.submit(describe, part, settings, runtime.workers // workers) for part in parts]
        return lambda: replace([future.result() for future in futures].pop(), located=clip)

    started = map(start, clips)
    try:
        pending = deque(itertools.islice(started, _AHEAD * workers))
        while pending:
            wait = pending.popleft()
            pending.extend(itertools.islice(started, 1))
            try:
                yield wait()
            except UnreadableVideo as error:
                yield error
    finally:
        if pool:
            pool.shutdown(kill_workers=True)
