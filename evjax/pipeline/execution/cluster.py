"""Runs a job on many machines: each task is the local job, on a batch of clips."""

import contextlib
import itertools
import json
import logging
import socket
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, TypeVar

from evjax.errors import UserError, log
from evjax.io.storage.atomic import write_files
from evjax.pipeline.execution.runtime import Runtime
from evjax.records import Clip

T = TypeVar("T")
Item = TypeVar("Item")
Job = Callable[[Iterable[Item], int, Runtime], Generator[T]]  # From items and their count, a result for each.

_CONNECT_SECONDS = 10
_MOST_SCHEDULER_FILE_BYTES = 2**24
_ENCRYPTED = ("tls://", "wss://")
_TLS_SETTINGS = "ca-file, client.cert and client.key under distributed.comm.tls in Dask's configuration"
_MOST_VIDEOS, _MOST_READY = 32, 2048  # Clips in a batch.
_AHEAD = 4  # Batches for each of the cluster's threads.


def map_on_cluster(
    job: Job[Item, T], clips: Iterable[Item], count: int, runtime: Runtime, clip_of: Callable[[Item], Clip]
) -> Generator[T]:
    """Yields the job's result for each item in order, from the runtime's cluster if it has one, or else from here."""
    if runtime.cluster is None:
        yield from job(clips, count, runtime)
        return
    alone = Runtime(runtime.cache, workers=1)  # A thread of the cluster stands for one core.
    with _connected(runtime.cluster) as client, runtime.cache.scratch() as mark:
        write_files({mark: b""})  # Only a worker that shares the cache can see it.
        executor, clips = client.get_executor(pure=False), iter(clips)
        pending: deque[Any] = deque()
        while True:
            threads = max(sum(client.nthreads().values()), 1)  # Workers come and go.
            for batch in itertools.islice(
                _batches(clips, count // (_AHEAD * threads), clip_of), max(_AHEAD * threads - len(pending), 0)
            ):
                seen = [mark, *itertools.islice(filter(Path.exists, (clip_of(each).path for each in batch)), 1)]
                pending.append(executor.submit(_run, job, batch, alone, seen))
            if not pending:
                return
            yield from pending.popleft().result()


def _batches(clips: Iterator[Item], size: int, clip_of: Callable[[Item], Clip]) -> Iterator[list[Item]]:
    for first in clips:
        most = _MOST_VIDEOS if clip_of(first).has_video else _MOST_READY
        yield [first, *itertools.islice(clips, max(min(size, most) - 1, 0))]


def _run(job: Job[Item, T], batch: Sequence[Item], runtime: Runtime, seen: Sequence[Path]) -> list[T]:
    """`seen` are files that the client has. Without them, every video would be blamed for the cluster's set-up."""
    for path in seen:
        if not path.exists():
            raise UserError(
                f"{path.parent}: the worker on {socket.gethostname()} does not see this folder as you do; "
                "the videos and the cache must be on shared storage, at the same paths"
            )
    return list(job(batch, len(batch), runtime))


def _scheduler_address(cluster: str) -> str:
    """The address that `cluster` gives, either directly or as a file written by `dask scheduler --scheduler-file`."""
    path = Path(cluster).expanduser()
    try:
        if "://" in cluster or not (path.suffix == ".json" or path.name != cluster or path.is_file()):
            return cluster
        with path.open("rb") as file:
            return str(json.loads(file.read(_MOST_SCHEDULER_FILE_BYTES))["address"])
    except OSError as error:
        raise UserError(f"{cluster}: this scheduler file cannot be read: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{cluster}: not a file written by `dask scheduler --scheduler-file`") from None


def _check_security(address: str, security: Any) -> None:
    """Refuses a Dask configuration that cannot reach this address, which Dask would report with a traceback."""
    if not address.startswith(_ENCRYPTED):
        if security.require_encryption and "://" in address:
            raise UserError(f"{address}: Dask's configuration requires encryption, so it needs a tls:// address")
        if not security.require_encryption:
            return
    if not (security.tls_ca_file and security.tls_client_cert):
        raise UserError(f"{address}: this cluster needs a TLS certificate; set {_TLS_SETTINGS}")
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise UserError(f"{address}: the TLS certificate cannot be loaded ({error}); check {_TLS_SETTINGS}") from None


def _connect(cluster: str) -> Any:
    """Opens a Dask client, with the TLS settings of Dask's own configuration."""
    import distributed

    address = _scheduler_address(cluster)
    _check_security(address, distributed.Security())
    tornado_log, quiet = logging.getLogger("tornado.general"), logging.Filter("nothing")
    tornado_log.addFilter(quiet)  # It would report a failed handshake a second time.
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except distributed.comm.CommClosedError:
        if address.startswith(_ENCRYPTED):
            cause = f"the scheduler and this client do not accept each other's TLS certificate; check {_TLS_SETTINGS}"
        else:
            cause = "the connection was closed; if the scheduler uses TLS, give its tls:// address or scheduler file"
        raise UserError(f"{address}: {cause}") from None
    except (OSError, ValueError):
        raise UserError(f"{address}: no Dask scheduler answers at this address") from None
    finally:
        tornado_log.removeFilter(quiet)


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise UserError(f"{address}: a cluster needs Dask: run `pip install '.[cluster]'` in evjax's folder") from None
    with _connect(address) as client:
        if not client.nthreads():
            log.warning("%s has no workers yet; waiting for one", address)
        try:
            yield client
        except distributed.KilledWorker:
            raise UserError(f"{address}: its workers keep dying, perhaps for lack of memory; see their logs") from None
        except ImportError as error:
            raise UserError(f"{address}: {error}; install this evjax on the scheduler and every worker") from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise UserError(f"{address}: the scheduler went away; the same command resumes from the cache") from None
