"""Redraw the README's figure and animation, and the pictures of the gallery and the tutorials."""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
from PIL import Image

import wishful_gym as wg
from wishful_gym.agents import Planner
from wishful_gym.output.plots import panels, series_style

HERE = Path(__file__).parent
SHOWN = {
    "JobMarket-v0": lambda env: {
        it: Planner(env, horizon=5, beliefs=it, slip=0.05) for it in ("realistic", "optimistic")
    },
    "SampledJobMarket-v0": lambda env: {"Planner": Planner(env, slip=0.05)},
    "TwoStep-v0": lambda env: {f"model_based = {it}": wg.agents.TwoStepHybrid(env, model_based=it) for it in (0, 1)},
}


def findings():
    vary = {"beliefs": ["realistic", "optimistic", "highly_optimistic"], "horizon": [1, 2, 4, 5, 8, 10, 20, 40]}
    planners = wg.sweep(worlds="JobMarket-v0", agents={"name": "Planner", "slip": 0.05, "vary": vary})
    line = {"id": "RewardWorld-v0", "pattern": "poor", "vary": {"rate": [0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 1]}}
    learners = wg.sweep(worlds=line, agents=["MaxExpectedUtility", "RandomUtility", "UniformRandom"])

    figure, (left, right) = panels(2, size=(4.8, 2.6))
    for axes, table, by, x, y in (
        (left, planners, "beliefs", "horizon", "return"),
        (right, learners, "agent", "rate", "share"),
    ):
        for index, (name, rows) in enumerate(table.groupby(by, sort=False)):
            axes.plot(rows[x], rows[y], label=name.replace("_", " "), **series_style(index))
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xticks(ticks := [1, 2, 5, 10, 20, 40] if x == "horizon" else [0.01, 0.1, 1], map(str, ticks))
        axes.legend(frameon=False, fontsize=9)
    left.set(title="Optimists who plan a few years ahead", xlabel="horizon (years)", ylabel="millions earned")
    right.set(title="Learners who choose by chance", xlabel="rewards dropped per step", ylabel="share collected")
    right.set_ylim(0, 1)
    figure.savefig(HERE / "findings.png", dpi=110)


def career():
    env = gym.make("JobMarket-v0", render_mode="rgb_array")
    agent = Planner(env, horizon=5, beliefs="optimistic", slip=0.05, seed=0)
    observation, _ = env.reset(seed=0)
    frames = [env.render()]
    for _ in range(40):
        observation = env.step(agent.act(observation))[0]
        frames.append(env.render())
    first, *rest = map(Image.fromarray, frames)
    first.save(HERE / "career.gif", save_all=True, append_images=rest, duration=[200] * 40 + [2000], loop=0)


def gallery(env_ids=wg.WORLDS):
    """Draw each world's frame after some steps, and the signature of its standard model or of a general learner."""
    (HERE / "gallery").mkdir(exist_ok=True)
    for env_id in env_ids:
        env = gym.make(env_id, render_mode="rgb_array")
        agents = SHOWN.get(env_id, lambda env: {})(env)
        if not agents:
            name = next(iter(env.unwrapped.task.standard_models), "RandomUtility")
            agents = {name: getattr(wg.agents, name)(env)}
        results = {name: wg.simulate(agent, env, runs=300, record=True) for name, agent in agents.items()}
        wg.plots.signature(wg.signature(results)).savefig(HERE / f"gallery/{env_id}-signature.png", dpi=80)

        agent, (observation, _) = next(iter(agents.values())), env.reset(seed=0)
        agent.reseed(0)
        for _ in range(min(30, env.unwrapped.task.steps - 1)):
            action = agent.act(observation)
            following, reward, terminated, truncated, info = env.step(action)
            agent.step(observation, action, reward, following, terminated, truncated, info)
            observation = following
        Image.fromarray(env.render()).quantize(64).save(HERE / f"gallery/{env_id}.png")


def tutorials():
    """Run each tutorial's Python, and keep the pictures that it shows. That of TensorBoard is a screenshot."""
    for page in sorted((HERE / "tutorials").glob("*.md")):
        text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
        if "](pictures/" not in text:
            continue
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            sys.path.insert(0, folder)
            for code in re.findall(r"(?ms)^```python\n(.*?)^```", text):
                if is_a_file := re.match(r"# (\w+\.py)\n", code):
                    Path(is_a_file[1]).write_text(code)
                else:
                    exec(code, names)
            for name in re.findall(r"\]\(pictures/(\w+\.png)\)", text):
                for drawn in Path().rglob(name):
                    shutil.copy(drawn, HERE / "tutorials/pictures" / name)


def browser():
    """Take two screenshots of the shipped study and of a card game, as a laptop and a phone show them."""
    sys.path.insert(0, str(HERE.parent / "tests"))
    from browsing import in_a_thread
    from playwright.sync_api import sync_playwright

    career = wg.Study.load(HERE.parent / "examples/optimism/study.toml").blocks[2]
    sheet = Image.new("RGB", (1110, 620), "white")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for block, left, width in ((career, 0, 730), ("IowaGambling-v0", 750, 360)):
            with in_a_thread(wg.Study(blocks=[block], id_parameter="", pause=60), Path(folder, str(left))) as served:
                page = chromium.new_page(viewport={"width": width, "height": 620}, has_touch=bool(left))
                page.goto(served.url)
                for target in ("text=I agree", "button >> text=Start", *[".option >> nth=2"] * bool(left)):
                    page.click(target)
                page.wait_for_selector(".outcome strong" if left else ".option")
                sheet.paste(Image.open(io.BytesIO(page.screenshot())), (left, 0))
    sheet.save(HERE / "browser.png", optimize=True)


if __name__ == "__main__":
    findings()
    career()
    gallery()
    tutorials()
    browser()
