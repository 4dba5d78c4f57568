"""Starts and ends the process of the `evjax` command, so that neither Ctrl-C nor a closed pipe prints a traceback.

This module imports little, because Ctrl-C is handled only once it has loaded.
"""

import _thread
import io
import os
import signal
import sys
import time
from types import FrameType
from typing import Any, NoReturn

_SECONDS_TO_CLEAN_UP = 3.0
_SHOW_CURSOR = "\x1b[?25h"
_exiting = _thread.allocate_lock()


def _exit_now(status: int, message: str) -> NoReturn:
    """Prints one line and skips Python's shutdown, which can crash while JAX is half loaded or still at work."""
    _exiting.acquire()  # Of two threads, only the first may print.
    try:
        cursor = _SHOW_CURSOR if os.isatty(2) else ""  # A progress bar hides it.
        os.write(2, f"{cursor}evjax: {message}\n".encode())
    finally:
        os._exit(status)


def _exit_interrupted(delay: float = 0.0) -> NoReturn:
    time.sleep(delay)
    _exit_now(128 + signal.SIGINT, "interrupted; the same command resumes from the cache")


def _is_importing(frame: FrameType | None) -> bool:
    while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


class _InterruptHandler:
    """Turns the first Ctrl-C into a `KeyboardInterrupt` where that is safe, and sees that the process ends."""

    was_called = False

    def __call__(self, _: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self.was_called = True
        if _is_importing(frame):  # An exception can crash an extension module that is setting itself up.
            _exit_interrupted()
        # Python discards an exception that is raised in a finaliser or a callback of the garbage collector.
        sys.unraisablehook = lambda _: _exit_interrupted()
        _thread.start_new_thread(_exit_interrupted, (_SECONDS_TO_CLEAN_UP,))  # A library may swallow it too.
        raise KeyboardInterrupt


class _Output(io.FileIO):
    """A standard stream that drops what nobody reads, so that the job finishes and keeps its exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                _exit_now(2, f"the standard output cannot be written: {error.strerror}")
            return len(data)


def _open_standard_streams() -> None:
    # A closed descriptor would go to the next file that is opened, and messages would land in that file.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        stream = getattr(sys, name)
        if not os.isatty(descriptor):
            buffer = io.BufferedWriter(_Output(descriptor, "w", closefd=False))
            stream = io.TextIOWrapper(buffer, stream and stream.encoding, line_buffering=True)
        stream.reconfigure(errors="backslashreplace")  # The terminal may be unable to show a label or a file's name.
        setattr(sys, name, stream)


def main() -> None:
    """Runs the command that `sys.argv` gives, and exits with its status."""
    handler = _InterruptHandler()
    try:
        try:
            if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # A shell's background job ignores Ctrl-C.
                signal.signal(signal.SIGINT, handler)
            _open_standard_streams()
            from evjax import cli

            cli.run()
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Nothing is left to interrupt.
    except BaseException:  # Compiled code may have turned the KeyboardInterrupt into another exception.
        if not handler.was_called:
            raise
    # Leaving the `except` block has closed the job's generators, which stops its workers and removes its drafts.
    _exit_interrupted()


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # `python -m` puts the current folder there.
    main()
