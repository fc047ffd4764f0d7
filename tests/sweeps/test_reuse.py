"""A sweep's figures belong to the code and the world as they are now."""

import importlib
import json
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from plain import ARMS, ROOT, agent_file, python

import wishful_gym as wg
from wishful_gym.sweeps.sweep import SweepError

pytestmark = pytest.mark.usefixtures("no_figures", "registry")

MINE = {"worlds": ARMS, "agents": {"name": "mine.py:Mine", "vary": {"k": [0, 1, 2]}}, "runs": 2, "out": "out"}
FACTORY = """
import gymnasium as gym, prize
def make():
    return gym.make("Lottery-v0", lotteries=[[(prize.PRIZE, 1)]] * 2, steps=1)
"""


def returns(**keys):
    return wg.sweep(**MINE | keys)["return"].tolist()


def interrupt(after, **keys):
    def stop(done):
        if done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wg.sweep(**MINE | keys, progress=stop)


def written(folder="out"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("cells/*")}


@pytest.mark.parametrize(
    ("files", "edited", "text"),
    [
        ({"mine.py": agent_file("lab.utils.ARM", "import lab.utils")}, "lab/utils.py", "ARM = {}"),
        ({"mine.py": agent_file("h.d.ARM", "import h"), "h.py": "import deep as d"}, "deep.py", "ARM = {}"),
        ({"mine.py": agent_file("__import__('late').ARM")}, "late.py", "ARM = {}"),
        ({"mine.py": agent_file("int(open('arm.txt').read())")}, "arm.txt", "{}"),
    ],
)
def test_any_edit_behind_an_agent_shows_in_the_next_run(write, files, edited, text):
    for arm in (1, 2):
        write(files | {edited: text.format(arm)})
        assert returns() == [arm] * 3


def test_an_edit_behind_a_factory_shows_in_the_next_run(write):
    for prize in (1, 2):
        write({"world.py": FACTORY, "prize.py": f"PRIZE = {prize}"})
        assert returns(worlds="world.py:make", agents="UniformRandom") == [prize]


def test_reuse_vouches_for_users_code_and_fresh_reuses_nothing(write, capsys):
    agents = ["mine.py:Mine", "UniformRandom"]
    write({"mine.py": agent_file(1)})
    returns(agents=agents)
    first = written()
    write({"mine.py": agent_file(2)})
    assert returns(agents=agents, reuse=True)[0] == 1
    assert written() == first
    assert "Reused 1 stored cell of your code" in capsys.readouterr().err
    assert returns(agents=agents)[0] == 2
    assert len(written().items() & first.items()) == 1
    returns(agents=agents, fresh=True)
    assert not written().items() & first.items()
    with pytest.raises(ValueError, match="not both"):
        returns(reuse=True, fresh=True)


def test_an_interrupted_run_checks_one_cell_and_keeps_the_rest(write, capsys):
    write({"mine.py": agent_file("self.k")})
    interrupt(after=0.6)
    before = written()
    assert returns() == [0, 1, 2]
    assert len(before.items() & written().items()) == 2
    said = capsys.readouterr().err
    assert "Checked Mine k=0 in Lottery-v0: it came out the same" in said
    assert "Reused 2 stored cells of your code" in said


@pytest.mark.parametrize("action", ["self.k and late.ARM", "self.k and __import__('late').ARM"])
def test_an_edit_that_spares_the_checked_cell_still_ends_an_interrupted_run(write, action):
    write({"mine.py": agent_file(action, "import late" * ("import" not in action)), "late.py": "ARM = 1"})
    interrupt(after=0.6)
    write({"late.py": "ARM = 2"})
    assert returns() == [0, 2, 2]


def test_changed_data_is_found_however_often_the_run_is_interrupted(write):
    write({"mine.py": agent_file("int(open('arm.txt').read())"), "arm.txt": "1"})
    interrupt(after=0.9)
    write({"arm.txt": "2"})
    interrupt(after=0.3)
    assert returns() == [2, 2, 2]


def test_an_interrupted_run_never_takes_cells_of_the_run_before(write):
    write({"mine.py": agent_file("self.k and int(open('arm.txt').read())"), "arm.txt": "1"})
    returns()
    write({"arm.txt": "2"})
    interrupt(after=0.3)
    assert pd.read_csv("out/results.csv")["return"].tolist() == [0, 1, 1]
    assert returns() == [0, 2, 2]


def test_an_edit_made_while_python_is_open_is_not_credited_with_old_figures(write, monkeypatch):
    write({"imported.py": agent_file("self.k and setup.ARM", "import setup"), "setup.py": "ARM = 1"})
    monkeypatch.syspath_prepend(".")
    for name in ("imported", "setup"):  # so that they are forgotten afterwards
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]
    agents = MINE["agents"] | {"name": importlib.import_module("imported").Mine}
    write({"setup.py": "ARM = 2  # edited"})
    interrupt(after=0.6, agents=agents)
    restarted = f"""
import imported, wishful_gym as wg
print(wg.sweep(**{MINE} | {{"agents": {MINE["agents"]} | {{"name": imported.Mine}}}})["return"].tolist())
"""
    assert json.loads(python(restarted)) == [0, 2, 2]


def test_old_results_stay_until_new_ones_replace_them(write):
    write({"mine.py": agent_file(1)})
    returns()
    files = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    write({"mine.py": agent_file("1 / 0")})
    with pytest.raises(SweepError):
        returns()
    assert files == {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    write({"mine.py": agent_file(2)})
    returns()
    assert len(list(Path("out").glob("tensorboard/*/*"))) == 3


def test_classes_of_one_name_and_registrations_are_told_apart(write):
    def always(arm):
        namespace = {"__name__": __name__}
        exec(agent_file(arm), namespace)
        return namespace["Mine"]

    assert returns(agents=[always(1), always(2)], reuse=True) == [1, 2]
    for steps in (1, 2):
        keywords = {"lotteries": ARMS["lotteries"], "steps": steps}
        gym.registry["Mine-v0"] = replace(gym.spec("Lottery-v0"), id="Mine-v0", kwargs=keywords)
        assert returns(worlds="Mine-v0", agents="Planner", out="other") == [2 * steps]


def test_our_cells_go_by_a_version_and_not_by_our_source(write, monkeypatch):
    returns(agents="Planner")
    before = written()
    returns(agents="Planner")
    assert written() == before
    monkeypatch.setattr("wishful_gym.sweeps.store.FIGURES_VERSION", "the next")
    returns(agents="Planner")
    assert written() != before


def test_figures_change_only_with_their_version():
    """If this fails, raise FIGURES_VERSION and add the new figures under it. Never edit an older version's."""
    from wishful_gym.sweeps.store import FIGURES_VERSION

    pinned = json.loads((ROOT / "tests/data/figures.json").read_text())
    table = pd.concat([wg.sweep(spec) for spec in pinned["specs"]])
    assert table["return"].tolist() == pytest.approx(pinned["returns"][str(FIGURES_VERSION)], rel=1e-9)
