"""Downloads a model's files from the Hugging Face hub, showing progress, and explains a failure in one line."""

import contextlib
import errno
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evjax.errors import UserError, log

_LARGE = 10e6  # Bytes. Smaller files arrive too quickly to be worth a word.
_SECONDS_BETWEEN_LINES = 10.0
_WITH_A_FOLDER = "give a folder of the model's files with --config.FEATURE.model"
# By name, since the hub lets through the errors of whichever HTTP client its version uses.
_NO_CONNECTION = {"ConnectError", "ConnectTimeout", "ProxyError", "OfflineModeIsEnabled"}
_CUT_SHORT = {"RemoteProtocolError", "ReadError", "ReadTimeout"}


class HubUnreachable(UserError):
    """The machine is offline, and a file is not in the hub's cache."""


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def fetch(model: str, name: str, revision: str | None) -> Path:
    """Where one of a model's files is. The hub is asked only for a file that is not in its cache."""
    import huggingface_hub as hub

    try:
        if isinstance(cached := hub.try_to_load_from_cache(model, name, revision=revision), str):
            return Path(cached)
        with _without_warnings():
            _check_connection(model, name, revision)
            return Path(hub.hf_hub_download(model, name, revision=revision, tqdm_class=_progress_class(model)))
    except Exception as error:
        raise _explained(error, model, name) from error


def _check_connection(model: str, name: str, revision: str | None) -> None:
    """Fails at once on an offline machine, where the hub's client would go on trying for half a minute."""
    import huggingface_hub as hub

    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(model, name, revision=revision))
    except Exception as error:
        if _kinds(error) & _NO_CONNECTION:  # Anything else may pass, and is left to the download and its retries.
            raise


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """The hub's client warns of each retry, which would bury the line that says what went wrong."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR if level == logging.WARNING else level)  # Any other level was the user's choice.
    try:
        yield
    finally:
        logger.setLevel(level)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}


def _explained(error: Exception, model: str, name: str) -> UserError:
    from huggingface_hub import constants

    kinds, failed = _kinds(error), f"{model}: could not download {name}"
    if "HFValidationError" in kinds:
        return UserError(f"{model}: no such folder; give the network's folder or hub name with --config.FEATURE.model")
    if kinds & _NO_CONNECTION:
        cause = (
            "HF_HUB_OFFLINE is set" if "OfflineModeIsEnabled" in kinds else f"{constants.ENDPOINT} cannot be reached"
        )
        return HubUnreachable(f"{model}: it is not downloaded yet, and {cause}; go online once, or {_WITH_A_FOLDER}")
    if kinds & _CUT_SHORT or str(error).startswith("Consistency check failed"):
        return UserError(f"{model}: the download of {name} was cut short; check the connection, and run this again")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        return UserError(f"{failed} into {constants.HF_HUB_CACHE} ({error.strerror}); set HF_HOME to another folder")
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    status = next((response.status_code for response in responses if response is not None), None)
    cause = f"the hub answered with status {status}" if status else first_line(error)
    return UserError(f"{failed} ({cause}); check the name and the connection, or {_WITH_A_FOLDER}")


def _progress_class(model: str) -> Any:
    """The progress bar of one download. Where there is no terminal to draw it on, it writes an occasional line."""
    from huggingface_hub.utils import tqdm

    class Progress(tqdm):
        last_line: float | None = None  # Shared, since one download may have two bars.

        def __init__(self, *args: Any, **options: Any) -> None:
            self._size, self._done = options.get("total") or 0, options.get("initial", 0)
            if self._size < _LARGE:
                options["disable"] = True
            elif Progress.last_line is None:
                log.info("Downloading %s (%s MB), which is needed only once", model, f"{self._size / 1e6:,.0f}")
                Progress.last_line = time.monotonic()
            super().__init__(*args, **options | {"leave": False})

        def update(self, n: float | None = 1) -> Any:
            self._done, now = self._done + (n or 0), time.monotonic()
            if self.disable and Progress.last_line is not None and now - Progress.last_line >= _SECONDS_BETWEEN_LINES:
                log.info("Downloading %s: %s of %s MB", model, *(f"{x / 1e6:,.0f}" for x in (self._done, self._size)))
                Progress.last_line = now
            return super().update(n)

    return Progress
