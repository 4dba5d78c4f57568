"""Long videos are read in pieces, and leave little in a cache that stays within its size."""

import os
from pathlib import Path

import av
import numpy as np
import pytest

import evjax
from evjax.features.encodings import encode
from evjax.features.overlapping import encode_overlapping
from evjax.features.windows import in_windows
from evjax.io.storage.cache import Cache
from evjax.io.storage.eviction import discard, leased
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages import pieces
from evjax.pipeline.stages.opening import load_settings
from evjax.pipeline.stages.reading import extract_all
from evjax.records import Clip, Descriptors, window_spans
from tests.scenes import MOVES, scene, write_scenes


@pytest.fixture(autouse=True)
def small_files_may_be_long(monkeypatch):
    monkeypatch.setattr(pieces, "_SURELY_QUICK", 0)


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    """Something rises from 119 s to 123 s, across the first cut between pieces."""
    rising = [*scene(MOVES["rise"], frames=50, pan=1)]
    return write_scenes(tmp_path_factory.mktemp("long") / "long.mp4", rising[:1] * 1488, rising, rising[-1:] * 800)


def read(video, config, cache, **options):
    with extract_all([Clip("", video)], 1, load_settings(config), Runtime.of(cache, **options)) as outcomes:
        return next(outcomes)


def test_pieces_give_what_one_pass_gives_with_any_number_of_workers(long_video, small_config, tmp_path):
    one, two = (read(long_video, small_config(), tmp_path / str(n), workers=n) for n in (1, 2))
    whole = read(long_video, small_config(split_long="false"), tmp_path / "1")
    assert (len(two.pieces), len(whole.pieces), two.duration) == (2, 0, pytest.approx(whole.duration))
    first, second, unsplit = (Descriptors.join(list(each.descriptors("motion"))) for each in (one, two, whole))
    np.testing.assert_array_equal(first.parts["mbh"], second.parts["mbh"])
    np.testing.assert_allclose(first.positions, unsplit.positions, atol=1e-4)
    assert abs(first.parts["mbh"] - unsplit.parts["mbh"].astype(float)).mean() < 0.5


def test_a_long_video_that_was_cut_short_ends_where_its_frames_do(long_video, model_file, tmp_path):
    with av.open(long_video) as whole, av.open(cut := tmp_path / "cut.mkv", "w") as copy:
        stream = copy.add_stream_from_template(whole.streams.video[0])
        for packet in (each for each in whole.demux() if each.size):
            packet.stream = stream
            copy.mux(packet)
    with av.open(cut) as copy:
        os.truncate(cut, next(each.pos for each in copy.demux() if each.pts * each.time_base > 70))
    (found,) = evjax.predict_each(model_file, cut, cache=tmp_path)
    assert (found.duration, found.warning[:9]) == (pytest.approx(70, abs=1), "cut short")


def test_predict_keeps_a_long_videos_scores_and_not_its_descriptors(long_video, model_file, tmp_path, monkeypatch):
    first = evjax.predict(model_file, long_video, timeline=True, cache=tmp_path)
    assert (first.labels, evjax.cache_sizes(tmp_path).bytes.get("descriptors")) == (("rise",), None)
    monkeypatch.setattr("evjax.pipeline.stages.reading.extract_descriptors", None)
    assert evjax.predict(model_file, long_video, timeline=True, cache=tmp_path).timelines == first.timelines


def test_overlapping_windows_are_encoded_as_each_is_alone(sets, model_file, small_config, tmp_path):
    video = write_scenes(tmp_path / "v.mp4", *(scene(MOVES[move], frames=40) for move in ("rise", "rest", "sink") * 2))
    clip, feature = read(video, small_config(), tmp_path), load_settings(small_config()).motion
    vocabulary, spans = evjax.load(model_file).vocabularies["motion"], window_spans(clip.duration, 1.1, 3)
    for chosen in (spans, spans[::7]):
        together = encode_overlapping(clip.descriptors("motion"), chosen, vocabulary, feature)
        for found, window in zip(together, in_windows(clip.descriptors("motion"), chosen, feature.rate), strict=True):
            for part, alone in encode([window], 100, vocabulary, feature, (0,)).items():
                np.testing.assert_allclose(found[part], alone, atol=2e-3)


def test_the_entries_that_were_used_longest_ago_go_first_but_none_that_a_job_is_using(tmp_path, monkeypatch):
    cache = Cache(tmp_path)
    old, reused, needed, new = entries = [cache.entry("distances", number) for number in range(4)]
    for age, entry in zip((10, 30, 20), entries, strict=False):
        entry.store({"x": np.zeros(100_000, np.uint8)})
        os.utime(entry.path, (1e9 - age, 1e9 - age))
    monkeypatch.setenv("EVJAX_CACHE_GB", "0.00025")
    with leased(cache):
        reused.load()
        new.store({"x": np.zeros(100_000, np.uint8)})
        monkeypatch.setenv("EVJAX_CACHE_GB", "0")
        with leased(cache):
            needed.load()
            discard(cache, [needed])
            cache.entry("distances", "another job's").store({})
        assert [each.path.exists() for each in entries] == [False, True, True, True]
    assert [each.path.exists() for each in (old, reused, needed, new)] == [False, False, True, True]
    monkeypatch.setenv("EVJAX_CACHE_GB", "lots")
    with pytest.raises(evjax.UserError, match="EVJAX_CACHE_GB"):
        evjax.extract("anything", cache=tmp_path)


def test_a_cache_that_cannot_be_written_changes_no_result(sets, model_file, small_config, tmp_path):
    for kind in evjax.io.storage.cache.KINDS:
        Path(tmp_path, kind).touch()  # Not even root can make a folder there.
    evjax.train(sets.target, sets.source, sets.test, config=small_config(), out=tmp_path / "model", cache=tmp_path)
    assert (tmp_path / "model").read_bytes() == model_file.read_bytes()
