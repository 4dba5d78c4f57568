"""Real clips, saved as phones and broadcasters save them, get the labels of their plain twins."""

import shutil
import subprocess

import pytest

import evjax
from evjax.io.sets import read_set

HLG = (
    "format=rgb24,format=gbrpf32le,"
    "zscale=min=gbr:pin=bt709:tin=bt709:rin=pc:p=bt2020:t=arib-std-b67:m=2020_ncl:r=tv:npl=100"
)
SAVED = {
    "rotated": ["-vf", "transpose=1"],
    "variable_rate": ["-vf", r"select='lt(t\,1)+mod(n\,3)'", "-fps_mode", "vfr"],
    "interlaced": ["-vf", "fps=60,scale=-2:480,interlace", "-flags", "+ildct+ilme"],
    "letterboxed": ["-vf", "pad=iw:2*ih:0:ih/2"],
    "pillarboxed": ["-vf", "pad=2*iw:ih:iw/2:0"],
    "hdr": ["-vf", f"{HLG},format=yuv420p10le", "-color_trc", "arib-std-b67", "-color_primaries", "bt2020"],
    "4k": ["-vf", "scale=-2:2160:flags=fast_bilinear", "-r", "15"],
}


def ffmpeg(*words):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *words], check=True)


@pytest.fixture(scope="module")
def plain(shared_data):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    task = shared_data / "tasks" / "interactions"
    model, clips = evjax.train(task / "target0.csv"), read_set(task / "test0.csv").clips
    return model, evjax.predict(model, *{clip.labels: clip.path for clip in clips[:6]}.values())


@pytest.mark.parametrize("way", SAVED)
def test_a_twin_gets_the_same_label(plain, tmp_path, way):
    model, expected = plain
    twins = [tmp_path / clip.path.name for clip in expected.clips[: 2 if way == "4k" else None]]
    for clip, twin in zip(expected.clips, twins, strict=False):
        ffmpeg("-i", clip.path, *SAVED[way], "-c:v", "libx264", "-preset", "ultrafast", "-crf", "18", twin)
        if way == "rotated":
            ffmpeg("-i", twin.rename(tmp_path / "lying.mp4"), "-c", "copy", "-metadata:s:v", "rotate=90", twin)
    assert evjax.predict(model, *twins).labels == expected.labels[: len(twins)]
