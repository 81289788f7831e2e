"""A file may vanish while it is being replaced, as a checkpoint does that two commands share."""

from pathlib import Path

import pytest

from ordrec_cli.system.files import write_text


@pytest.mark.parametrize("looks", range(1, 12))
def test_it_is_written_whenever_it_vanishes(tmp_path, monkeypatch, looks):
    (path := tmp_path / "shared").write_text("old")
    stat, left = Path.stat, [looks]

    def vanishing(self, **options):
        found = stat(self, **options)
        left[0] -= self == path
        if self == path and not left[0]:
            path.unlink()
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", vanishing)
        write_text(path, "new")
    assert path.read_text() == "new"
