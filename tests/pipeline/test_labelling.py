"""The labelling page: in a browser, and through the requests that it makes."""

import contextlib
import http.client
import json
import queue
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

import evjax
from evjax.io.sets import read_set
from tests.colour_network import ColourNetwork, write_colours
from tests.commands import SMALL, finish, start_interruptible
from tests.scenes import MOVES, scene, write_scenes

HOSTILE = "<img src=x onerror=alert(1)>"


class Client:
    def __init__(self, address):
        self.address = urlsplit(address)

    def request(self, path, body=None, headers=(), query=None):
        headers = {"Content-Type": "application/json", **dict(headers)}
        with contextlib.closing(http.client.HTTPConnection(self.address.netloc)) as connection:
            target = f"{path}?{self.address.query if query is None else query}"
            connection.request(
                "GET" if body is None else "POST", target, (body is not None and json.dumps(body)) or None, headers
            )
            response = connection.getresponse()
            return response.status, response.read()

    def do(self, action, **body):
        """Returns the state once the model has caught up."""
        status, reply = self.request(f"/{action}", body)
        assert status == 200, reply
        return self.settled()

    def settled(self):
        deadline = time.monotonic() + 120
        while (state := json.loads(self.request("/state")[1]))["is_reading"] or state["is_learning"]:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return state


@contextlib.contextmanager
def labelling(*sets, **options):
    addresses = queue.Queue()
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(evjax.label, *sets, on_ready=addresses.put, **options)
        client = Client(addresses.get(timeout=60))
        try:
            client.settled()
            yield client
        finally:
            with contextlib.suppress(ConnectionError):
                client.request("/finish", {})
            client.result = job.result()


@pytest.fixture
def colours(tmp_path, monkeypatch, small_config):
    """A pile in which red is rare, and the options that label it with a network that sees only colour."""
    ColourNetwork().install(monkeypatch)
    write_colours(tmp_path / "pile" / "a.mp4", ("green", 20), ("red", 2), ("blue", 20), ("red", 2), ("green", 6))
    write_colours(tmp_path / "pile" / "b.mp4", ("blue", 10), ("red", 2), ("green", 20), ("black", 10))
    (tmp_path / "pile" / "broken.mp4").write_text("not a video")
    return {"labels": tmp_path / "labels.csv", "config": small_config("best", features="xclip")}


def places(cards):
    return {(card["name"][-5], card["start"]) for card in cards}


def test_a_name_leads_to_its_moments_and_answers_make_a_model(colours, tmp_path):
    red = {("a", 20), ("a", 42), ("b", 10)}
    with labelling(tmp_path / "pile", out=tmp_path / "model", **colours) as page:
        state = page.do("add_event", name=" red  ")
        assert places(state["questions"][:3]) == red
        assert "broken.mp4" in state["unreadable"][0]
        first, *others = state["questions"][:3]
        assert places(page.do("like", card=first)["questions"][:2]) == places(others)
        blue = page.do("search", text="something blue")["questions"][0]
        assert 22 <= blue["start"] < 42 or (blue["name"][-5] == "b" and blue["start"] < 10)
        page.do("answer", card=blue, label="background")
        page.do("ask")
        (event,) = page.do("answer", card=first, label="red")["events"]
        assert (event["answers"], places(event["finds"][:2])) == (1, places(others))
        (event,) = page.do("answer", card=others[0] | {"end": others[0]["end"] - 0.25}, label="red")["events"]
        assert event["quality"][1] < event["quality"][0] < 1
        assert [clip.end - clip.start for clip in read_set(colours["labels"]).clips] == [2, 2, 1.75]
    assert (page.result.answers, evjax.load(tmp_path / "model").events) == (3, ("red",))
    timeline = evjax.predict(tmp_path / "model", tmp_path / "pile" / "a.mp4", timeline=True).timelines[0]
    assert [round((each.start + each.end) / 2) for each in timeline if each.label == "red"] == [21, 43]


def test_only_the_holder_of_the_token_is_served_and_only_the_pile(colours, tmp_path):
    write_colours(tmp_path / "private.mp4", ("red", 2))
    colours["labels"].write_text("path,label\nprivate.mp4,red\n")
    with labelling(tmp_path / "pile", **colours) as page:
        state = page.settled()
        card, (private,) = state["questions"][0], state["answers"]
        assert state["events"][0]["found"] == 3  # The row that was written by hand teaches.
        assert page.address.hostname == "127.0.0.1"
        assert page.request(f"/strip/{card['file']}/0")[1].startswith(b"\xff\xd8")
        answer = {"card": card, "label": "red"}
        for path, body in (("/", None), ("/state", None), (f"/strip/{card['file']}/0", None), ("/answer", answer)):
            assert {page.request(path, body, query=query)[0] for query in ("", "token=", "token=%C3%A9")} == {403}
            assert page.request(path, body, {"Host": "site.example"})[0] == 400
            assert {page.request(path, body, {"Origin": each})[0] for each in ("http://site.example", "null")} == {403}
        for path in (f"/strip/{private['file']}/0", "/strip/99/0", f"/strip/{card['file']}/99", "/../labels.csv"):
            assert page.request(path)[0] == 404
        for bad in ({"file": -1}, {"start": -1}, {"start": "x"}, {"end": 0}, {"start": 900, "end": 902}, private):
            assert page.request("/answer", answer | {"card": card | bad})[0] == 400
        assert page.request("/answer", answer | {"label": "unnamed"})[0] == 400
        assert page.request("/add_event", {"name": "Background"})[0] == 400
    assert colours["labels"].read_text() == "path,label\nprivate.mp4,red\n"
    assert page.result == (1, None)


def test_labels_on_whole_videos_and_a_source_teach_what_they_can(colours, tmp_path):
    colours["labels"].write_text("path,label\npile/a.mp4,red\npile/b.mp4,background\n")
    write_colours(tmp_path / "web" / "green" / "1.mp4", ("green", 2))
    with labelling(tmp_path / "pile", source=tmp_path / "web", **colours) as page:
        state = page.settled()
    assert [event["name"] for event in state["events"]] == ["green", "red"]
    assert {video for video, _ in places(state["questions"])} == {"a"}  # Where it shows red is still to be found.
    assert ("a", 20) in places(state["questions"])


def test_mistakes_are_refused_before_the_page_opens(colours, tmp_path):
    for options, cause in (
        ({"out": colours["labels"]}, "named twice"),
        ({"config": "amkl"}, "method auto"),
        ({"port": 99_999}, "port 99999"),
    ):
        with pytest.raises(evjax.UserError, match=cause):
            evjax.label(tmp_path / "pile", **colours | options)
    with pytest.raises(evjax.UserError, match="none of its videos can be read"):
        evjax.label(tmp_path / "pile" / "broken.mp4", **colours)


def test_answers_by_keyboard_outlast_a_kill(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs the chromium program")
    from playwright.sync_api import expect, sync_playwright

    for video in range(2):
        moves = list(MOVES.values()) * 4
        write_scenes(
            tmp_path / "pile" / f"{video}.mp4", *(scene(move, 20 * video + at, 25) for at, move in enumerate(moves))
        )
    by_hand = "path;label;start;end;note\npile/0.mp4;slide;0;2;mine\n"
    (labels := tmp_path / "labels.csv").write_text(by_hand)

    @contextlib.contextmanager
    def server():
        process = start_interruptible("label", "pile", "--labels", labels, "--out", "model", *SMALL, cwd=tmp_path)
        try:
            tab.goto(re.search(r"http://\S+", process.stdout.readline())[0])
            expect(tab.locator("#skip")).to_be_enabled(timeout=120_000)
            yield process
        finally:
            process.kill()

    def press(key, answers):
        tab.keyboard.press(key)
        expect(tab.locator("#answers button")).to_have_count(answers)

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        tab, requests, errors = browser.new_page(), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        with server():
            for name in (HOSTILE, "unused"):
                tab.fill("#name", name)
                tab.keyboard.press("Enter")
            expect(tab.locator("#choices button")).to_have_text(["1slide", f"2{HOSTILE}", "3unused", "0None of these"])
            for _ in range(2):
                tab.keyboard.press("ArrowRight")
            press("2", answers=2)
            press("0", answers=3)
            press("0", answers=4)
            press("u", answers=3)
            tab.wait_for_function("() => document.querySelector('#screen').width !== 640")  # A frame has been drawn.
            for width in (1280, 360):
                tab.set_viewport_size({"width": width, "height": 900})
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
        expect(tab.locator("#message")).to_contain_text("has stopped")
        _, moved, none = read_set(labels).clips
        assert (moved.labels, moved.end - moved.start, none.labels) == ((HOSTILE,), 1.5, ("background",))

        with server() as process:
            expect(tab.locator("#answers button b")).to_have_text(["none", HOSTILE, "slide"])
            expect(tab.locator("#choices")).to_contain_text("unused")
            tab.locator("#answers button").first.click()
            tab.keyboard.press("Digit1")
            expect(tab.locator("#answers button b").first).not_to_have_text("none")
            process.send_signal(signal.SIGINT)
            result = finish(process)
    assert (result.returncode, errors) == (0, []), result.stderr
    assert labels.read_text().startswith(by_hand)
    assert len(evjax.load(tmp_path / "model").videos) == 3
    assert {urlsplit(url).hostname for url in requests if not url.startswith("data:")} == {"127.0.0.1"}
