"""An unsorted pile to labels and a model, through a page in the browser."""

import contextlib
import os
import signal
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from evjax.errors import UserError, log
from evjax.io.sets import read_joined
from evjax.io.sets.editing import LabelList
from evjax.io.storage.model_file import MODEL
from evjax.pipeline.execution.runtime import RunOptions, Runtime, uses_cache
from evjax.pipeline.jobs.train import train
from evjax.pipeline.labelling.server import Controls, serving
from evjax.pipeline.labelling.session import Session
from evjax.pipeline.stages import opening
from evjax.pipeline.stages.opening import Config, Location, Locations
from evjax.records import Clip, Model, VideoSet


class Labelled(NamedTuple):
    answers: int  # The labelled spans in the list.
    model: Model | None  # None without `out`, or if no answer shows an event.


class _Saver:
    """Trains on the list as it stands, and does not train twice on the same answers."""

    def __init__(self, labels: LabelList, learn: Callable[[], Model] | None) -> None:
        self._labels, self._learn, self._lock = labels, learn, threading.Lock()
        self._trained_on: list[Clip] | None = None
        self._model: Model | None = None
        self._status = ""

    def save(self) -> Model | None:
        with self._lock:
            answers = self._labels.clips()
            if self._learn and opening.events_of(answers) and answers != self._trained_on:
                self._model, self._trained_on = self._learn(), answers
            return self._model

    def start(self) -> None:
        def save() -> None:
            try:
                saved = self.save() and self._trained_on
                self._status = f"Saved the model, from {len(saved):,} answers." if saved else "Label an event first."
            except UserError as error:
                self._status = str(error)

        self._status = "Training on all the answers\u2026"
        threading.Thread(target=save, daemon=True).start()

    def status(self) -> dict[str, Any]:
        return {"can_save": bool(self._learn), "saving": self._status, "list": str(self._labels.path)}


@contextlib.contextmanager
def _interrupt_sets(finished: threading.Event) -> Iterator[None]:
    """Within the block, Ctrl-C finishes as the page's button does. Afterwards it interrupts again."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    handler = signal.signal(signal.SIGINT, lambda *_: threading.Thread(target=finished.set).start())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.platform in ("darwin", "win32") or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})


@uses_cache
def label(
    *sets: Location,
    labels: Location,
    out: Location | None = None,
    source: Locations | None = None,
    config: Config = "default",
    port: int = 0,
    browse: bool = False,
    on_ready: Callable[[str], object] = print,
    **options: Unpack[RunOptions],
) -> Labelled:
    """Serves a page for labelling moments, until its Finish button or Ctrl-C is pressed.

    Args:
        sets: The unsorted videos. Their labels are never read.
        labels: The list that gets each answer at once. If it exists, its rows are kept and count as answers.
        out: Where to save the model that `train` makes of the list, with `sets` as its unlabelled videos.
        source: As for `train`, like `config` and the `options`.
        config: Its method must be `auto`.
        port: Of the loopback address; 0 for any that is free.
        browse: Whether to open the page in a browser.
        on_ready: Is given the page's address, which holds its token.
        options: `cache`, `workers` and, for the final training, `cluster`.
    """
    settings, runtime = opening.load_settings(config), Runtime.of(**options)
    if settings.method != "auto" or settings.concepts.alone or settings.ready.files:
        raise UserError("the page learns from videos with the method auto; label with --config default or best")
    pile, taught = read_joined(sets, labels=False), None if source is None else read_joined(source)
    given = [pile, *filter(None, [taught])]
    if ready := next((each for each in given if not each.clips[0].has_video), None):
        raise UserError(f"{ready.name}: it holds ready features, and the page needs videos")
    if taught:
        opening.check_labelled(taught)
    others = [*(name for each in given for name in each.parts or [each.name]), *filter(None, [out])]
    if Path(labels).resolve() in (Path(each).resolve() for each in others):
        raise UserError(f"{labels}: it is named twice; the answers need a file of their own")
    answers, finished = LabelList(Path(labels)), threading.Event()
    opening.checked_outputs([*given, VideoSet(str(labels), answers.clips())], [(out, MODEL)], runtime)
    saver = _Saver(answers, (lambda: train(labels, source, sets, config=config, out=out, **options)) if out else None)
    session = Session(pile, taught.clips if taught else (), answers, settings, runtime)
    controls = Controls(saver.start, finished.set, saver.status)
    with (
        session.running(on_failure=finished.set),
        serving(session, controls, runtime.cache, port) as addresses,
        _interrupt_sets(finished),
    ):
        on_ready(addresses.page)
        if browse and _has_screen():
            webbrowser.open(addresses.once)
        while not finished.wait(0.2):  # On Windows, a wait with no limit cannot be interrupted.
            pass
    if session.failure:
        raise session.failure
    if out and opening.events_of(answers.clips()):
        log.info("training on all the answers")
    return Labelled(len(answers.clips()), saver.save())
