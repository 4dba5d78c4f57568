import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image

from evjax.errors import UnreadableVideo
from evjax.io.video import VideoReader, probe
from tests.io.test_video import assert_upright, clock, pattern


def write_folder(folder, pictures):
    folder.mkdir()
    for number, picture in enumerate(pictures, 1):
        iio.imwrite(folder / f"img_{number}.png", picture)
    return folder


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "clip.zip", map(pattern, range(30)))


@pytest.mark.parametrize(("fps", "seconds"), [(None, 1.2), (10, 3.0)])
def test_pictures_are_shown_in_numeric_order_at_the_rate(folder, fps, seconds):
    reader = VideoReader(folder, fps=fps)
    assert clock(reader.frames(fps or 25, 64)) == list(range(30))
    assert (reader.duration, reader.warning) == (pytest.approx(seconds), None)
    assert probe(folder, fps) == (96, 64, pytest.approx(seconds))


def test_a_span_of_a_folder(folder):
    assert clock(VideoReader(folder, 1.1, 2.0, fps=10).frames(4, 64)) == [11, 13, 16, 18]
    with pytest.raises(UnreadableVideo, match=r"it ends at 3\.00 s"):
        list(VideoReader(folder, 4, fps=10).frames(4, 64))


def test_a_broken_picture_is_named_and_the_one_before_stays(folder):
    (folder / "img_11.png").write_bytes((folder / "img_11.png").read_bytes()[:100])
    (folder / "img_21.png").write_bytes(b"")
    reader = VideoReader(folder)
    assert clock(reader.frames(5, 64)) == [0, 5, 9, 15, 19, 25]
    assert reader.warning.startswith("damaged") and reader.warning.endswith("0.4 s")


def test_pictures_of_any_depth_and_size_read_alike(tmp_path):
    grey = pattern(7)[..., 1]
    pictures = [pattern(7), grey, grey.astype(np.uint16) * 257, np.dstack([pattern(7), 255 + 0 * grey])]
    folder = write_folder(tmp_path / "a", [*pictures, pattern(7).repeat(2, 0).repeat(2, 1)])
    assert clock(VideoReader(folder).frames(25, 64)) == [7] * 5


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pictures_are_turned_as_their_tags_say(tmp_path, mode):
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: turn clockwise.
    for number in range(3):
        Image.fromarray(np.rot90(pattern(0))).convert(mode).save(tmp_path / f"{number}.jpg", exif=exif, quality=95)
    frame = next(VideoReader(tmp_path).frames(25, 64, color=True))
    assert frame.shape == (64, 96, 3) and clock([frame]) == [0]
    if mode == "RGB":
        assert_upright(frame)


def test_bars_are_cropped(tmp_path):
    folder = write_folder(tmp_path / "a", [np.pad(pattern(0), ((16, 16), (0, 0), (0, 0)))] * 3)
    assert next(VideoReader(folder, crop_bars=True).frames(25, 64)).shape == (64, 96)
