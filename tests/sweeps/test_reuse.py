"""A sweep's figures belong to the code and the world as they are now."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from plain import ARMS, ROOT, agent_file

import wishful_gym as wg
from wishful_gym.core.storage import source_digest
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


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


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


@pytest.mark.parametrize(("answer", "expected"), [("reuse", [1, 1, 2]), ("fresh", [2, 2, 2])])
def test_after_an_interruption_the_user_says_whether_their_code_has_changed(write, answer, expected):
    write({"mine.py": agent_file(1)})
    interrupt(after=0.6)
    write({"mine.py": agent_file(2)})
    files = contents()
    for _ in range(2):
        with pytest.raises(ValueError, match=r"Mine k=0 in Lottery-v0. Pass reuse=True .* fresh=True"):
            returns()
    assert contents() == files
    assert returns(**{answer: True}) == expected
    assert returns() == [2, 2, 2]


def test_nothing_is_asked_if_only_our_own_cells_were_finished(write, capsys):
    write({"mine.py": agent_file(1)})
    interrupt(after=0.5, agents=["Planner", "mine.py:Mine"])
    assert returns(agents=["Planner", "mine.py:Mine"]) == [2, 1]
    assert "Reused 1 stored cell of built-in" in capsys.readouterr().err


def test_an_interrupted_run_never_takes_cells_of_the_run_before(write):
    write({"mine.py": agent_file(1)})
    returns()
    write({"mine.py": agent_file(2)})
    interrupt(after=0.3)
    assert pd.read_csv("out/results.csv")["return"].tolist() == [1, 1, 1]
    interrupt(after=0.6, reuse=True)
    assert returns(reuse=True) == [2, 2, 2]


def test_an_interrupted_run_keeps_the_cells_that_it_was_told_to_reuse(write):
    write({"mine.py": agent_file(1)})
    returns()
    before = written()
    interrupt(after=0.3, reuse=True)
    with pytest.raises(ValueError, match="reuse=True"):
        returns()
    returns(reuse=True)
    assert written() == before


def test_old_results_stay_until_new_ones_replace_them(write):
    write({"mine.py": agent_file(1)})
    returns()
    files = contents()
    write({"mine.py": agent_file("1 / 0")})
    with pytest.raises(SweepError):
        returns()
    assert files == {path: content for path, content in contents().items() if path.name != ".failed"}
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


def test_our_cells_are_scored_again_when_our_source_changes(write, monkeypatch):
    returns(agents="Planner")
    before = written()
    returns(agents="Planner")
    assert written() == before
    monkeypatch.setattr("wishful_gym.core.storage.source_digest", lambda: "edited")
    returns(agents="Planner", reuse=True)
    assert written() != before


@pytest.mark.slow
def test_an_edit_to_our_source_counts_from_the_next_start_of_python(tmp_path):
    shutil.copytree(ROOT / "wishful_gym", tmp_path / "wishful_gym", ignore=shutil.ignore_patterns("__pycache__"))
    script = """
from wishful_gym.core import storage
with open("wishful_gym/agents/base.py", "a") as file:
    file.write("# edited")
print(storage.source_digest())
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) for _ in "12")
    assert first.strip() == source_digest() != second.strip()


def test_reuse_after_a_failed_cell_takes_no_score_of_the_code_before(write):
    write({"mine.py": agent_file(1)})
    returns()
    write({"mine.py": agent_file("[2, 2][self.k]")})
    with pytest.raises(SweepError):
        returns()
    write({"mine.py": agent_file(2)})
    assert returns(reuse=True) == [2, 2, 2]


def test_an_id_that_a_file_no_longer_registers_is_gone(write):
    text = "import gymnasium as gym\ngym.register({!r}, 'wishful_gym.envs:LotteryEnv', kwargs={{'steps': 1}})"
    write({"world.py": text.format("Old-v0")})
    assert wg.ceiling("world.py:Old-v0") == 100
    write({"world.py": text.format("New-v0")})
    with pytest.raises(ValueError, match="unknown world 'Old-v0'"):
        wg.ceiling("world.py:Old-v0")
