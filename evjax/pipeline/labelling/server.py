"""Serves the labelling page to the user of this machine, and to nobody else.

Any site that the user has open can send requests to a local port, and any account on the machine can connect to it. So
every request needs the token, must name this host, and must not come from another origin.
"""

import contextlib
import math
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import flask
from werkzeug.serving import WSGIRequestHandler, make_server

from evjax.errors import UserError
from evjax.io.storage.cache import Cache
from evjax.pipeline.labelling.learning import Card
from evjax.pipeline.labelling.session import Session
from evjax.pipeline.outputs.previews import Shot, take_shot
from evjax.report.pages import render

_LOOPBACK = "127.0.0.1"
# The page plays a moment from strips of JPEG frames, so it needs no codec, and can stop on any frame.
_STRIP_SECONDS, _STRIP_FRAMES, _STRIP_SIDE = 2.0, 20, 270
_HEADERS = {
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Controls(NamedTuple):
    """What the page can do beyond the session."""

    save: Callable[[], None]
    finish: Callable[[], None]
    status: Callable[[], dict[str, Any]]


class Addresses(NamedTuple):
    page: str
    once: str  # Leads to the page one time only. A browser's command line can be read by other accounts.


def _make_app(session: Session, controls: Controls, cache: Cache, token: str, ticket: str) -> flask.Flask:
    app, nonce, tickets = flask.Flask(__name__, static_folder=None), secrets.token_urlsafe(), [ticket]
    app.config.update(TRUSTED_HOSTS=[_LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=1 << 16)

    def is_given(secret: str) -> bool:
        return secrets.compare_digest(flask.request.args.get("token", "").encode(), secret.encode())

    @app.before_request
    def admit() -> Any:
        request = flask.request
        if request.origin not in (None, f"http://{request.host}"):
            flask.abort(403, "Requests from other sites are refused.")
        if request.path == "/" and tickets and is_given(tickets[0]):
            tickets.clear()
            return flask.redirect(f"/?token={token}")
        if not is_given(token):
            flask.abort(403, "Open the whole address that evjax printed, with its token.")
        return None

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        response.headers["Content-Security-Policy"] = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src 'self' data:; "
            "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )
        return response

    @app.errorhandler(UserError)
    def explain(error: UserError) -> Any:
        return {"error": str(error)}, 400

    @app.get("/")
    def page() -> bytes:
        return render("label", nonce=nonce, strip_seconds=_STRIP_SECONDS, strip_frames=_STRIP_FRAMES)

    @app.get("/state")
    def state() -> dict[str, Any]:
        return session.state() | controls.status()

    @app.get("/strip/<int:file>/<int:number>")
    def strip(file: int, number: int) -> flask.Response:
        footage = session.files.files[file] if file < len(session.files.files) else None
        if not (footage and footage.is_in_pile and footage.content and number < footage.end / _STRIP_SECONDS):
            flask.abort(404)
        shot = Shot(footage.clip, footage.content, number * _STRIP_SECONDS, _STRIP_SECONDS, _STRIP_FRAMES, _STRIP_SIDE)
        return flask.Response(take_shot(shot, cache).jpeg, mimetype="image/jpeg")

    def card(given: Any) -> Card:
        found = Card(
            int(given["file"]), float(given["start"]), math.inf if given["end"] is None else float(given["end"])
        )
        if not (0 <= found.file < len(session.files.files) and 0 <= found.start < found.end):
            raise ValueError(found)
        return found

    actions: dict[str, tuple[Callable[..., Any], Callable[[Any], list]]] = {
        "add_event": (session.add_event, lambda body: [str(body["name"])]),
        "remove_event": (session.remove_event, lambda body: [str(body["name"])]),
        "answer": (
            session.answer,
            lambda body: [card(body["card"]), str(body["label"]), body.get("replaced") and card(body["replaced"])],
        ),
        "remove_answer": (session.remove_answer, lambda body: [card(body["card"])]),
        "skip": (session.skip, lambda body: [[card(body["cards"][0]), *map(card, body["cards"][1:])]]),
        "undo": (session.undo, lambda _: []),
        "like": (session.focus_on, lambda body: [card(body["card"])]),
        "search": (session.focus_on, lambda body: [str(body["text"])]),
        "ask": (session.focus_on, lambda _: [None]),
        "save": (controls.save, lambda _: []),
        "finish": (lambda: None, lambda _: []),
    }

    @app.post(f"/<any({','.join(actions)}):name>")
    def act(name: str) -> flask.Response:
        action, read_arguments = actions[name]
        try:
            arguments = read_arguments(flask.request.get_json())
        except (LookupError, TypeError, ValueError, OverflowError):
            flask.abort(400)
        shown = action(*arguments)
        response = flask.jsonify(state() | {"show": shown and session.as_json(shown)})
        if name == "finish":  # The server must outlast its answer.
            response.call_on_close(controls.finish)
        return response

    return app


class _QuietHandler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: Any) -> None:
        """A line for each request would bury the page's address, and repeat its token."""


@contextlib.contextmanager
def serving(session: Session, controls: Controls, cache: Cache, port: int) -> Iterator[Addresses]:
    """Serves the page for as long as the block lasts. Port 0 is any that is free."""
    token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"port {port}: it cannot be used ({error}); choose another, or leave --port out") from None
    app = _make_app(session, controls, cache, token, ticket)
    with listener:
        server = make_server(_LOOPBACK, port, app, True, request_handler=_QuietHandler, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield Addresses(*(f"http://{_LOOPBACK}:{server.port}/?token={each}" for each in (token, ticket)))
        finally:
            server.shutdown()
