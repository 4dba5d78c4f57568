"""What users do with a model besides predicting: audit it, and ask what to label."""

import csv
import shutil

import pytest

import evjax


def test_audit_puts_a_wrong_label_first(sets, small_config, tmp_path):
    source = shutil.copytree(sets.source, tmp_path / "source")
    (source / "slide" / "0.mp4").rename(source / "rise" / "stray.mp4")
    evjax.train(sets.target, source, config=small_config(), out=tmp_path / "m")
    evjax.audit(tmp_path / "m", out=tmp_path / "audit.csv")
    header, first, *rest = csv.reader((tmp_path / "audit.csv").read_text().splitlines())
    assert header == ["path", "label", "likely_label", "doubt"]
    assert first[:3] == [str(source / "rise" / "stray.mp4"), "rise", "slide"]
    assert (len(rest), float(first[3]) > 0.5 > float(rest[0][3])) == (14, True)


def test_audit_needs_a_source(sets, small_config):
    with pytest.raises(evjax.UserError, match="no --source"):
        evjax.audit(evjax.train(sets.target, config=small_config()))


def test_suggestions_are_new_distinct_videos_and_their_list_is_a_set(model_file, sets, tmp_path):
    pile = shutil.copytree(sets.test, tmp_path / "pile")
    shutil.copytree(sets.target, pile / "labelled already")
    shutil.copytree(sets.test, pile / "the same again")
    suggestions = evjax.suggest(model_file, pile, count=20, out=tmp_path / "out" / "next.csv")
    assert sorted(each.clip.path.parent.parent for each in suggestions) == [pile] * 9
    listed = evjax.predict(model_file, tmp_path / "out" / "next.csv")
    assert listed.labels == tuple(each.predicted for each in suggestions)


def test_a_useless_source_is_named_and_leaves_no_trace_in_the_scores(sets, small_config, tmp_path):
    events = ("rise", "sink", "slide")
    rows = (f"{path},{events[row % 3]}\n" for row, path in enumerate(sorted(sets.source.glob("*/*"))))
    (tmp_path / "shuffled.csv").write_text("path,label\n" + "".join(rows))
    with_it, alone = (
        evjax.train(sets.target, source, sets.test, config=small_config())
        for source in (tmp_path / "shuffled.csv", None)
    )
    assert "does not help" in with_it.warnings[-1]
    assert (evjax.predict(with_it, sets.test).scores == evjax.predict(alone, sets.test).scores).all()
    assert len(evjax.audit(with_it)) == 15
