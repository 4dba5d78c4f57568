"""Runs the extraction of many clips in worker processes, ahead of whoever uses the results."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future

import loky

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.pipeline.describing import Described, Located, cached, describe
from evjax.pipeline.runtime import Runtime

_AHEAD = 128  # Clips for each worker. Only small notes wait in memory; descriptors wait on disk.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Outcome = Described | UnreadableVideo


def extract(
    clips: Iterable[Located | UnreadableVideo], count: int, settings: Settings, runtime: Runtime
) -> Generator[Outcome]:
    """Yields an outcome for each of `count` clips, in order. Workers start only if the cache lacks something."""
    workers = max(min(runtime.workers, count), 1)
    pool = None

    def start(clip: Located | UnreadableVideo) -> Outcome | Future[Described]:
        nonlocal pool
        if known := clip if isinstance(clip, UnreadableVideo) else cached(clip):
            return known
        # Loky starts fresh interpreters, so it neither forks JAX nor runs the user's script again.
        pool = pool or loky.ProcessPoolExecutor(workers, env=_ONE_THREAD, timeout=60)
        return pool.submit(describe, clip, settings, runtime.workers // workers)

    started = map(start, clips)
    try:
        pending = deque(itertools.islice(started, _AHEAD * workers))
        while pending:
            outcome = pending.popleft()
            pending.extend(itertools.islice(started, 1))
            try:
                yield outcome.result() if isinstance(outcome, Future) else outcome
            except UnreadableVideo as error:
                yield error
    finally:
        if pool:
            pool.shutdown(kill_workers=True)
