"""Redraw the README's figure and animation."""

from pathlib import Path

import gymnasium as gym
from PIL import Image

import wishful_gym as wg
from wishful_gym.agents import Planner
from wishful_gym.output.style import panels, series_style

HERE = Path(__file__).parent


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


if __name__ == "__main__":
    findings()
    career()
