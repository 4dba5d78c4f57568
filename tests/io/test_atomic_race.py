"""Two runs that write one file."""

from pathlib import Path

from evjax.io.storage.atomic import replacing


def test_a_writer_that_starts_as_another_finishes_keeps_its_draft(tmp_path, monkeypatch):
    path, replace, second = tmp_path / "entry", Path.replace, replacing(tmp_path / "entry")

    def replace_and_start_another(draft, final):
        replace(draft, final)
        monkeypatch.undo()
        second.__enter__().write(b"second")

    monkeypatch.setattr(Path, "replace", replace_and_start_another)
    with replacing(path) as file:
        file.write(b"first")
    second.__exit__(None, None, None)
    assert path.read_bytes() == b"second"
