"""Work that fails as a decoder might. Worker processes import it from here."""

import ctypes
import os
import signal
import time

from evjax.io.video import watchdog


def crash():
    ctypes.string_at(0)


def hang():
    ctypes.PyDLL(None).sleep(600)  # As in a decoder, Python never gets a turn.


def plod():
    for _ in range(30):
        time.sleep(0.1)
        watchdog.beat()
    return "done"


def die_once(mark):
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "done"
