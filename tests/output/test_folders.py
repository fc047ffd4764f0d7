"""Output folders that are damaged, or lie on a file system with no locks."""

import errno
import fcntl
from pathlib import Path

import pytest

import wishful_gym as wg


@pytest.mark.parametrize("damage", [lambda path: path.write_text(""), lambda path: path.write_text("{"), Path.unlink])
def test_intact_cells_outlast_their_spec(tmp_path, damage):
    wg.sweep(worlds="Lottery-v0", agents="Planner", out=tmp_path)
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*")}
    damage(tmp_path / "spec.json")
    with pytest.raises(FileExistsError, match="other results"):
        wg.sweep(worlds="Lottery-v0", agents="UniformRandom", out=tmp_path)
    wg.sweep(worlds="Lottery-v0", agents="Planner", out=tmp_path)
    assert stored == {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*")}


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_keeps_runs_apart(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks here")

    def intrude(_):
        with pytest.raises(FileExistsError, match="another run"):
            wg.sweep(worlds="Lottery-v0", agents="Planner", out=tmp_path)

    monkeypatch.setattr(fcntl, "flock", refuse)
    for _ in range(2):
        table = wg.sweep(worlds="Lottery-v0", agents="Planner", out=tmp_path, progress=intrude)
        assert table["return"].item() == pytest.approx(table["optimum"].item())
