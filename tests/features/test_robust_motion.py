"""The motion descriptors of footage with a low frame rate, edits, noise or another shape."""

import cv2
import numpy as np
import pytest

from evjax.config.settings import Motion, Settings
from evjax.features.motion.cuboids import MotionExtractor, MotionFeature
from evjax.features.motion.exposure import Exposure
from evjax.features.motion.histograms import cell_means, flow_planes, hof, mbh
from evjax.features.motion.steady_flow import SteadyFlow
from evjax.io.storage.cache import Cache
from evjax.io.video import write_video
from evjax.pipeline.stages.descriptors import extract_descriptors
from evjax.pipeline.stages.identity import identify_each
from evjax.records import Clip, Descriptors
from tests.scenes import texture

RATE = 12.5
GROUND, OTHER, PATCH = (
    cv2.GaussianBlur(texture(np.random.default_rng(seed), *size), (0, 0), 1.5).astype(float)
    for seed, size in enumerate([(96, 128), (96, 128), (32, 32)])
)
RAMP = np.r_[np.zeros(16), np.linspace(0, 1, 12), np.ones(16)]
TICKS = np.arange(31) / RATE


def walker(seconds):
    """The patch crosses the ground at 25 pixels a second, which is 2 pixels a frame."""
    shift = np.array([[1, 0, 10 + 25 * seconds], [0, 1, 32]], float)
    patch, cover = (cv2.warpAffine(image, shift, (128, 96)) for image in (PATCH, np.ones_like(PATCH)))
    return (1 - cover) * GROUND + patch


def as_bytes(frame):
    return frame.round().clip(0, 255).astype(np.uint8)


def at_night(frames, light=0.3):
    rng = np.random.default_rng(0)
    return [light * frame + 3 * rng.standard_normal(frame.shape) for frame in frames]


def describe(frames, robust=True):
    extractor = MotionExtractor(Motion(robust=robust))
    pieces = [*(extractor.push(as_bytes(frame)) for frame in frames), extractor.finish()]
    return Descriptors.join([piece for piece in pieces if piece is not None])


def speeds(frames, times):
    """The patch's speed in each frame after the first."""
    steady = SteadyFlow(RATE)
    moments = [each for frame, time in zip(frames, times, strict=True) for each in steady.push(as_bytes(frame), time)]
    flows = [flow for _, flow in [*moments, *steady.finish()]]
    assert len(flows) == len(frames) - 1
    return np.array([0 if flow is None else np.median(np.sort(flow[0, 20:28].mean(0))[-12:]) for flow in flows])


def difference(first, second, part):
    means = first.parts[part].mean(0), second.parts[part].mean(0)
    return np.linalg.norm(means[0] - means[1]) / np.linalg.norm(means[0])


NOT_MOTION = {
    "a cut": [GROUND] * 20 + [OTHER] * 20,
    "two quick cuts": [GROUND] * 5 + [OTHER] * 5 + [GROUND[::-1]] * 5,
    "a jump cut": [walker(0)] * 20 + [walker(1)] * 20,
    "a fade out and in": [GROUND * share for share in np.r_[RAMP[::-1], RAMP]],
    "a dissolve": [GROUND + share * (OTHER - GROUND) for share in RAMP],
    "a jump in exposure": [0.6 * GROUND] * 20 + [1.5 * GROUND] * 20,
    "an infrared switch": at_night([GROUND] * 20) + at_night([2 * abs(GROUND - 140) + 60] * 20, light=1),
    "noise": at_night([GROUND] * 40),
    "noise beside clipped black": at_night([GROUND * (np.arange(128) > 80) - 40] * 40),
}


@pytest.mark.parametrize("name", NOT_MOTION)
def test_what_is_not_motion_has_no_descriptors(name):
    assert not len(describe(NOT_MOTION[name]))
    assert len(describe(NOT_MOTION[name], robust=False))


def test_an_empty_set_has_the_parts_of_a_full_one():
    empty, full = describe([GROUND] * 9), describe(map(walker, TICKS))
    shapes = [{name: (part.shape[1], part.dtype) for name, part in each.parts.items()} for each in (empty, full)]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize(
    "times", [np.arange(0, 3, 1 / fps) for fps in (5, 8, 15, 30)] + [np.cumsum([0] + [0.04, 0.24, 0.12] * 7)]
)
def test_speed_does_not_depend_on_the_frame_rate(times):
    shown = times[np.searchsorted(times, TICKS + 1e-9) - 1]
    np.testing.assert_allclose(speeds(list(map(walker, shown)), shown)[:-3], 2, rtol=0.35)


def test_frames_that_a_codec_repeats_inexactly_count_as_repeats():
    frames = [walker(tick // 3 * 3 / RATE) for tick in range(31)]
    for frame in frames[4::3]:
        frame[40:48, 40:48] += 4
    np.testing.assert_allclose(speeds(frames, TICKS), 2, rtol=0.3)


def test_a_cut_costs_one_frame_of_the_motion_around_it():
    frames = [walker(time) if tick < 15 else walker(time)[::-1] for tick, time in enumerate(TICKS)]
    assert np.flatnonzero(speeds(frames, TICKS) < 1).tolist() == [14]


def test_motion_at_night_is_described_as_by_day():
    frames = list(map(walker, TICKS))
    robust, plain = (difference(describe(frames, on), describe(at_night(frames), on), "hof") for on in (True, False))
    assert robust < min(0.15, plain)


def test_a_file_at_five_frames_a_second_is_described_as_one_at_25(tmp_path, cache):
    def extracted(fps, robust):
        path, settings = tmp_path / f"{fps}.mp4", Settings(motion=Motion(height=96, robust=robust))
        write_video(path, (np.dstack([as_bytes(walker(k / fps))] * 3) for k in range(3 * fps)), fps)
        (video,) = identify_each([Clip(path.name, path)], settings, Cache(cache))
        return Descriptors.join(list(extract_descriptors(video, settings).descriptors("motion")))

    robust, plain = (difference(extracted(25, on), extracted(5, on), "dynamics") for on in (True, False))
    assert robust < min(0.2, plain / 2)


def test_a_portrait_frame_is_described_at_the_height_of_a_landscape_one():
    frames = [walker(time) for time in TICKS[:12]]
    portrait = [cv2.resize(frame[:, :72], (96, 128)) for frame in frames]
    robust, plain = (difference(describe(frames, on), describe(portrait, on), "dynamics") for on in (True, False))
    assert robust < plain


def test_one_pass_over_the_flow_gives_hof_mbh_speed_and_jerk():
    flow, previous = np.random.default_rng(0).standard_normal((2, 2, 8, 12), np.float32)
    strengths = cell_means(np.linalg.norm([flow, flow - previous], axis=1), 4)
    np.testing.assert_allclose(
        flow_planes(flow, previous, 4), np.vstack([hof(flow, 4), mbh(flow, 4), strengths]), atol=1e-5
    )


def test_descriptors_come_in_time_order_as_windows_need_and_before_the_clip_ends():
    extractor = MotionExtractor(Motion())
    pushed = [extractor.push(as_bytes(walker(tick // 13 % 6 * 0.2))) for tick in range(500)]
    times = np.concatenate([each.positions[:, 0] for each in pushed if each is not None])
    assert len(times) and (np.diff(times) >= 0).all()


def test_brightening_does_not_flicker_at_its_threshold():
    exposure = Exposure(latches=True)
    assert all(exposure(np.full((8, 8), level, np.uint8)).min() > 190 for level in [99, 101] * 3)


def test_the_cache_key_covers_the_setting():
    keys = [MotionFeature("motion", Motion(robust=robust)).descriptor_key() for robust in (True, False)]
    assert keys[0] != keys[1]


def test_a_changing_speed_is_followed_within_the_gaps_of_slow_footage():
    times = np.floor(TICKS[:21] * 4 + 1e-6) / 4
    found = speeds([walker(0.2 * time + 0.25 * time**2) for time in times], times)[4:15]
    assert (np.diff(found) > 0).mean() > 0.6  # One speed for each gap would rise in a third of the frames.
