from dataclasses import replace

import numpy as np

from evjax.io.sets import read_set
from evjax.io.video import VideoReader, probe
from experiments.datasets import darken, displace
from experiments.datasets.lists import write_list


def brightness(clip):
    return np.mean(list(VideoReader(clip.path).frames(5, 32)))


def test_darken_leaves_the_source_alone(task, tmp_path):
    darken.main([f"--task={task}", f"--folder={tmp_path}"])
    assert (tmp_path / "source.csv").read_text() == (task / "source.csv").read_text()
    light, dark = (read_set(folder / "test0.csv").clips[0] for folder in (task, tmp_path))
    assert 0.05 < brightness(dark) / brightness(light) < 0.15


def test_displace_doubles_each_side(task, tmp_path):
    displace.main([f"--videos={task / 'target0.csv'}", f"--folder={tmp_path}"])
    before, after = read_set(task / "target0.csv").clips, read_set(tmp_path / "videos.csv").clips
    assert [clip.labels for clip in after] == [clip.labels for clip in before]
    assert probe(after[0].path)[:2] == (320, 240)


def test_a_written_list_keeps_spans(sets, tmp_path):
    clip = replace(read_set(sets.target).clips[0], start=0.25, end=0.5)
    (read,) = read_set(write_list(tmp_path / "list.csv", [clip])).clips
    assert (read.path, read.start, read.end) == (clip.path, 0.25, 0.5)
