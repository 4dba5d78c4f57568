import base64
import csv
import re
import shutil

import cv2
import numpy as np
import pytest

import evjax
from tests.scenes import MOVES, scene, write_scenes

HOSTILE = "<img src=x onerror=alert(1)>\"'" + "long" * 30


def previews(page):
    found = re.findall(r"data:image/jpeg;base64,([^\"]+)", page)
    return [cv2.imdecode(np.frombuffer(base64.b64decode(each), np.uint8), cv2.IMREAD_GRAYSCALE) for each in found]


@pytest.fixture(scope="module")
def pages(sets, small_config, tmp_path_factory):
    """A page of every kind, with a label made to break them, and a mislabelled video in each set."""
    folder = tmp_path_factory.mktemp("pages")
    web, own, tests = (shutil.copytree(each, folder / each.name) for each in (sets.source, sets.target, sets.test))
    for each in (web, own, tests):
        (each / "rise").rename(each / HOSTILE)
    for each in (web, tests):
        (each / "slide" / "0.mp4").rename(each / "sink" / "misplaced.mp4")
    (web / "sink" / "broken.mp4").write_text("not a video")
    model = evjax.train(own, web, config=small_config(method="amkl"))
    evjax.evaluate(model, tests, out=folder / "evaluate")
    evjax.predict(model, tests, web, timeline=True, report=folder / "predict" / "report.html")
    evjax.search(model, own / HOSTILE / "1.mp4", tests, count=3, out=folder / "search")
    evjax.compare(tests, web, shots=1, rounds=2, methods=["auto"], config=small_config(), out=folder / "compare")
    return {name: folder / name / "report.html" for name in ("evaluate", "predict", "search", "compare")}


def test_the_pages_work_in_a_browser_at_desktop_and_phone_width(pages):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs the chromium program")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        tab, requests, complaints = browser.new_page(), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        for path in pages.values():
            for width in (1280, 360):
                tab.set_viewport_size({"width": width, "height": 20_000})
                tab.goto(path.as_uri())
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
                assert HOSTILE in tab.text_content("body")
                tab.evaluate("Promise.all([...document.images].map(image => image.decode()))")
        assert {url for url in requests if not url.startswith("data:")} == {path.as_uri() for path in pages.values()}
        assert not complaints


def test_the_evaluation_shows_mistakes_weights_doubts_and_skipped_files(pages):
    page = pages["evaluate"].read_text()
    videos, rest = page.split("Videos of each event")[1].split("What the model leans on")
    for heading in ("Worst false alarms", "Worst misses"):
        assert "misplaced.mp4" in videos.split(heading)[1].split("</figure>")[0]
    weights, doubts, skipped = re.split("Doubtful source labels|Files skipped in training", rest)
    assert "prelearned" in weights and "motion.hof/L0" in weights
    assert "misplaced.mp4" in doubts and "broken.mp4" in skipped
    assert {strip.shape for strip in previews(page)} == {(96, 8 * 128)}


def test_the_predictions_page_counts_every_video(pages):
    text = " ".join(re.sub("<[^>]*>", " ", pages["predict"].read_text()).split())
    assert "24 videos scored 1 unreadable" in text
    assert "broken.mp4: not a video" in text and "Timelines" in text


def test_a_page_stays_small_with_many_videos_and_events(tmp_path):
    rng = np.random.default_rng(0)
    for name, count in (("own", 200), ("test", 5000)):
        labels = np.arange(count) % 100
        np.savez(tmp_path / name, features_x=3 * np.eye(100)[labels] + rng.normal(size=(count, 100)), label=labels)
    evjax.evaluate(evjax.train(tmp_path / "own.npz"), tmp_path / "test.npz", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<details"), page.count("<details open")) == (100, 3)
    assert len(page) < 1e6


def test_search_finds_the_same_moves_in_another_order_and_says_how(model_file, tmp_path):
    def video(name, *moves, seed):
        return write_scenes(tmp_path / f"{name}.mp4", *(scene(MOVES[move], seed, frames=26) for move in moves))

    query = video("pile/query", "rise", "slide", seed=1)
    video("pile/reversed", "slide", "rise", seed=1)
    video("pile/other", "sink", "sink", seed=1)
    (tmp_path / "pile" / "broken.mp4").touch()
    found = evjax.search(model_file, query, tmp_path / "pile", out=tmp_path)
    same, swapped, other = found.matches
    assert [match.clip.path.stem for match in found.matches] == ["query", "reversed", "other"]
    assert same.distance < 0.02 < swapped.distance < other.distance
    assert same.partners == tuple(range(8))
    assert swapped.partners == (4, 5, 6, 7, 0, 1, 2, 3)
    assert len(found.unreadable) == 1
    assert list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))[1]["matching"] == "5 6 7 8 1 2 3 4"
    assert len(previews((tmp_path / "report.html").read_text())) == 4
    with pytest.raises(evjax.UserError, match="must be one video"):
        evjax.search(model_file, tmp_path / "pile", query)


def test_the_evaluation_begins_with_what_was_found(pages):
    opening = re.sub(
        r"<[^>]*>|\s+", " ", pages["evaluate"].read_text().partition("<h1>")[2].partition("mean average")[0]
    )
    assert re.search(r"sink +3 +of 4 videos +0 +of 3 alarms +slide +2 +of 2 videos +1 +of 3 alarms", opening)
