import gc
import os
import shutil

import gymnasium as gym
import hypothesis
import pytest

import wishful_gym as wg

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, and torch's idle threads would spin
gc.set_threshold(100_000)  # compiling makes very many objects, and each collection would walk all of torch's too
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=wg.WORLDS)
def env_id(request):
    return request.param


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("wishful_gym.sweeps.grid.MOST_CELLS_WITH_PICTURES", 0)
    monkeypatch.setattr("wishful_gym.sweeps.summary.draw", lambda *_: None)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Work in an empty folder, and write files there."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")

    return write


@pytest.fixture
def registry():
    """Forget the ids that a test registers."""
    before = dict(gym.registry)
    yield
    gym.registry.clear()
    gym.registry.update(before)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("no Chromium or Chrome on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)
