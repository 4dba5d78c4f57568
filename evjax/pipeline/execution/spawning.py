"""Starts worker processes that import nothing from the current folder, and that leave Ctrl-C to their parent."""

import contextlib
import multiprocessing
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import loky
from loky.backend.context import LokyContext
from loky.backend.process import LokyProcess

_PACKAGE_PARENT = str(Path(__file__).parents[2])
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",  # Loky would take a large video's buffers for a leak, and warn.
    # Otherwise glibc hands each frame's arrays back to the system, and pays for their pages again with the next frame.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
_spawning = threading.RLock()  # Each thread of a Dask worker has a pool of its own.


def start_executor(workers: int) -> loky.ProcessPoolExecutor:
    """Makes a pool of fresh interpreters, which neither forks JAX nor runs the user's script again."""
    multiprocessing.current_process().daemon = False  # A Dask worker is a daemon, and could start no process.
    with interrupts_deferred(), _safe_import_paths():  # Making the pool starts loky's resource tracker.
        if os.name == "posix":  # Started along with the first worker, this tracker would unblock SIGINT for it.
            multiprocessing.resource_tracker.ensure_running()
        return loky.ProcessPoolExecutor(
            workers,
            context=_Context(),
            env=_WORKER_ENVIRONMENT,
            timeout=60,
            initializer=_follow_parent,
            initargs=(os.getpid(),),
        )


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Delays Ctrl-C to the end of the block, since a worker that is left half started prints a traceback."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    received = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)


def _named_folders(entries: Iterable[str]) -> list[str]:
    """The entries of an import path, less those that stand for whichever folder is the current one."""
    return [entry for entry in entries if os.path.normpath(entry) != os.curdir]


@contextlib.contextmanager
def _safe_import_paths() -> Iterator[None]:
    """Keeps the current folder off the import path of each interpreter that starts within the block.

    Loky takes no option for this: it copies `sys.path` to its workers, and `os.environ` to its resource trackers.
    So both are changed for the moment that a start takes, and then put back.
    """
    with _spawning:
        changes = {
            "PYTHONSAFEPATH": "1",
            "PYTHONPATH": os.pathsep.join(_named_folders(os.environ.get("PYTHONPATH", "").split(os.pathsep))),
            # A tracker frees the semaphores of workers that were stopped, and would warn that it had to.
            "PYTHONWARNINGS": f"{os.environ.get('PYTHONWARNINGS', '')},ignore:resource_tracker".lstrip(","),
        }
        path, environment = sys.path, {name: os.environ.get(name) for name in changes}
        folders = _named_folders(path)
        try:
            # Workers must run this very evjax, even from a checkout that is not installed.
            sys.path = folders if _PACKAGE_PARENT in folders else [_PACKAGE_PARENT, *folders]
            os.environ.update(changes)
            yield
        finally:
            sys.path = path
            for name, value in environment.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


class _Process(LokyProcess):
    """A worker that starts safely even when loky replaces an idle one, which it does from a thread of its own."""

    def start(self) -> None:
        with _safe_import_paths(), contextlib.ExitStack() as stack:
            if os.name == "posix":  # The worker inherits the mask, so Ctrl-C prints no traceback while it imports.
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
                stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            super().start()


class _Context(LokyContext):
    Process = _Process


def _follow_parent(parent: int) -> None:
    """Makes a worker ignore Ctrl-C, which the parent reports once, and exit by itself if the parent is killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # Elsewhere a process keeps its parent's number.
        os.nice(10)  # Whatever the parent does, such as compiling, is what everything else ends up waiting for.
        threading.Thread(target=exit_with_parent, daemon=True).start()
