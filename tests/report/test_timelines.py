"""What the pages show of long videos."""

import base64
import re

import cv2
import numpy as np
import pytest

import evjax
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.outputs.galleries import PredictionReport
from evjax.records import Clip, Prediction, Segment
from tests.scenes import MOVES, scene, write_scenes


def text_of(html):
    return " ".join(re.sub("<[^>]*>", " ", html).split())


@pytest.fixture(scope="module")
def pages(model_file, tmp_path_factory):
    """The pages of a black video of 24 seconds, with a rise at 0:04 and a slide at 0:19."""
    folder = tmp_path_factory.mktemp("timelines")
    rise, slide = (scene(MOVES[move], 7, frames=25, pan=1) for move in ("rise", "slide"))
    first, second, third = (np.zeros((frames, 96, 128), np.uint8) for frames in (50, 163, 37))
    video = write_scenes(folder / "long.mp4", first, rise, second, slide, third)
    (folder / "spans.csv").write_text("path,label,start,end\nlong.mp4,rise,4,6\nlong.mp4,slide,19,21\n")
    (prediction,) = evjax.predict_each(model_file, video, report=folder / "predicted.html")
    assert not prediction.timeline  # Only the page asked for it.
    evaluation = evjax.evaluate(model_file, folder / "spans.csv", out=folder)
    return (folder / "predicted.html").read_text(), (folder / "report.html").read_text(), evaluation


def test_a_card_and_a_timeline_preview_the_moments(pages):
    card, timeline = pages[0].split("<h3>Timelines</h3>")
    assert "0:00 0:05 0:10 0:15 0:20" in text_of(timeline)
    assert re.search(r"rise 0:0[3-5] to 0:0[5-7] .*slide 0:(18|19|20) to 0:2[0-2]", text_of(timeline))
    own, moments = (re.findall(r"data:image/jpeg;base64,([^\"]+)", each) for each in (card, timeline))
    assert len(own) == 1 and own[0] in moments
    for each in moments:
        assert cv2.imdecode(np.frombuffer(base64.b64decode(each), np.uint8), cv2.IMREAD_GRAYSCALE).mean() > 40


def test_the_evaluation_shows_the_moments_and_what_training_expected(pages, model_file):
    _, page, evaluation = pages
    text, model = text_of(page), evjax.load(model_file)
    assert f"100.0% recall 2 of 2 found {100 * evaluation.moments.precision:.1f}% precision" in text
    assert page.count('class="lane truth"') == 1
    for event, ap in evaluation.ap.items():
        expected = 100 * model.details.quality[model.events.index(event)]
        assert "{} {:.1f} {:.0f} ({:.0f}&nbsp;to&nbsp;{:.0f})".format(event, 100 * ap, *expected) in text


def test_a_page_stays_small_with_thousands_of_moments(model_file, tmp_path):
    model = evjax.load(model_file)
    report, clip = PredictionReport(model), Clip("day", tmp_path, has_video=False)
    timeline = tuple(Segment(10 * at, 10 * at + 2, "rise", 0.5 + at / 1e4) for at in range(4000))
    report.add(Prediction(clip, model.events, np.array([0.9, 0, 0]), "rise", timeline=timeline, duration=4e4))
    page = report.page(["days"], Runtime.of()).decode()
    assert "the surest 12 of 4,000 moments" in page
    assert len(page) < 1.5e5
