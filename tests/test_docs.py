"""Every example, and every snippet in the manual, is run."""

import os
import random
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import gymnasium as gym
import pytest
from browsing import Server, Visitor
from plain import ROOT, python
from typer.testing import CliRunner

from wishful_gym.cli import app

PAGES = sorted(
    page for folder in (".", "docs", "docs/tutorials", "agents", "examples") for page in (ROOT / folder).glob("*.md")
)
# Two of these rewrite files of the project, and the others are run by test_zoo.py alone.
TESTED_ELSEWHERE = {ROOT / f"agents/{name}.py" for name in ("leaderboard", "train", "papers", "recurrent")}
SCRIPTS = sorted({*ROOT.glob("examples/*.py"), *ROOT.glob("agents/*.py")} - TESTED_ELSEWHERE)
SHORT = {"train_ppo": ["40960"], "compare_in_tensorboard": ["4000"]}


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"))


def named(path):
    return str(path.relative_to(ROOT))


@pytest.fixture(autouse=True)
def restored_registry():
    before = dict(gym.registry)
    yield
    gym.registry.clear()
    gym.registry.update(before)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Stand in for a queue: each job starts at once on this machine, and everything listens on loopback."""
    scripts = {"sbatch": 'set -m; cp "$1" job$$; bash job$$ >/dev/null 2>&1 & echo $!', "scancel": "kill -- -$1"}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    import dask_jobqueue  # noqa: F401 - loads the defaults that are overridden here

    scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    worker = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with dask.config.set({"jobqueue.slurm.scheduler-options": scheduler, "jobqueue.slurm.worker-extra-args": worker}):
        yield


def take_part(arguments):
    """Serve a study, and let a few people finish it."""
    answers = [
        it["choices"].index(it["answer"]) for it in tomllib.loads(Path(arguments[1]).read_text()).get("questions", [])
    ]
    rng = random.Random(0)

    def finish(number):
        page = (visitor := Visitor(served, f"person {number}")).begin(answers)
        while page["page"] == "choice":
            page = visitor.choose(page, rng.randint(1, len(page["options"])))

    with Server(*arguments) as served, ThreadPoolExecutor(6) as pool:
        list(pool.map(finish, range(6)))


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if arguments[0] == "serve":
        take_part(arguments)
    elif "--browser" in arguments:  # which tests/studies/test_browser.py plays
        assert CliRunner().invoke(app, [*arguments, "--help"]).exit_code == 0
    elif program == "wishful-gym":
        result = CliRunner().invoke(app, arguments, input="1\n1\n0\nx\n", catch_exceptions=False)
        assert result.exit_code == 0, result.output
    elif program == "make":
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
    elif program == "tensorboard":
        assert list(Path(arguments[-1]).rglob("events.out.tfevents.*"))
    else:
        assert re.match(r'pip install "\.\[(rl|bayes|web|rl,bayes,web)\]"', line)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=named)
@pytest.mark.slow
def test_the_snippets_of_a_page_run_in_order(page, tmp_path, monkeypatch, slurm):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # No snippet asserts anything of a posterior, and sampling to convergence would be a third of these tests' time.
    monkeypatch.setattr("wishful_gym.fitting.bayes.convergence.Diagnosis.has_converged", True)
    namespace = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "python" and (is_a_file := re.match(r"# (\w+\.py)\n", code)):
            (tmp_path / is_a_file[1]).write_text(code)
        elif language == "python":
            exec(compile(code, f"a snippet in {page.name}", "exec"), namespace)
        elif language == "toml":
            (tmp_path / code.split()[1]).write_text(code)
        elif language == "sh":
            for line in code.splitlines():
                run_command(line)
        else:
            assert language == "text"
    # A tutorial shows the pictures that its own code draws.
    for name in re.findall(r"\]\(pictures/(\w+\.png)\)", page.read_text(encoding="utf-8")):
        assert name == "tensorboard.png" or list(tmp_path.rglob(name))


@pytest.mark.slow
def test_the_front_page_prints_what_it_says_in_a_fresh_process(tmp_path):
    code = next(code for language, code in blocks(ROOT / "README.md") if language == "python")
    printed = [f"{float(line):.2f}" for line in python(code, cwd=tmp_path).splitlines()[:2]]
    assert f"# exact: {', '.join(printed)}" in code


@pytest.mark.parametrize("script", SCRIPTS, ids=named)
@pytest.mark.slow
def test_a_script_runs_and_writes_what_it_points_to(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), *SHORT.get(script.stem, [])])
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed)
    assert all((tmp_path / path).exists() for path in re.findall(r"results/\S+", printed))
    assert f"({script.name})" in script.with_name("README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


def test_the_api_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/api.py"))["reference"]()
    assert reference == (ROOT / "docs/api.md").read_text(encoding="utf-8"), "run: python docs/api.py"
