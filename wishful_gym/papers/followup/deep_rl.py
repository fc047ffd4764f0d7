"""The first paper's question, asked of deep RL: when does training in a wishful world pay in the true one?"""

import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wishful_gym import zoo
from wishful_gym.benchmarking.running import benchmark
from wishful_gym.catalog.agents import TRAINING, algorithm_class
from wishful_gym.output import plots
from wishful_gym.output.tables import interval_columns, write_csv, write_page
from wishful_gym.simulation.result import Estimate

DISCOUNTS, TILTS, SEEDS = (0.4, 0.6, 0.8, 1.0), (0.0, 0.5, 1.0, 2.0), 3
QUICK_DISCOUNTS, QUICK_TILTS = (0.6, 1.0), (0.0, 1.0)
PAYS, RECOVERED = "When does training in a wishful world pay?", "Does the profile recover what was planted?"


def wishful_ppo(make_envs: Callable[..., Any], steps: int, seed: int, discount: float, tilt: float) -> object:
    """Train the benchmark's PPO where good jobs come more often than the odds say. It is scored where they do not."""
    from wishful_gym.envs.sb3 import make_sb3_vec_env

    settings = zoo.suite_settings("PPO")
    envs = make_envs(settings["n_envs"], autoreset_mode="SameStep")
    envs.unwrapped.tilt = tilt
    keywords = {name: value for name, value in settings.items() if name not in TRAINING}
    keywords |= {"gamma": discount, "learning_rate": lambda remaining: max(0, remaining) * settings["learning_rate"]}
    model = algorithm_class("PPO")("MlpPolicy", make_sb3_vec_env(envs), seed=seed, device="cpu", **keywords)
    return model.learn(steps - steps % (settings["n_envs"] * settings["n_steps"]))


def run(
    folder: Path, seed: int, quick: bool, executor: Executor | None, progress: Callable[[float], None]
) -> pd.DataFrame:
    algorithm_class("PPO")  # or else say which extra is missing
    cases = itertools.product(QUICK_DISCOUNTS, QUICK_TILTS) if quick else itertools.product(DISCOUNTS, TILTS)
    labels = {f"discount {discount:g}, tilt {tilt:g}": (discount, tilt) for discount, tilt in cases}
    agents = [{"name": wishful_ppo, "label": label, "discount": it[0], "tilt": it[1]} for label, it in labels.items()]
    job: dict[str, Any] = {"quick": quick, "seeds": None if quick else SEEDS, "seed": seed, "executor": executor}
    result = benchmark(agents, tasks="described_market", **job, out=folder / "trainings", progress=progress)
    scores = result.scores.pivot(index="seed", columns="agent", values="score")
    traits = result.profile.set_index(["agent", "trait"])[["estimate", "low", "high"]]
    rows = []
    for label, (discount, tilt) in labels.items():
        row = {"discount": discount, "tilt": tilt}
        for name, samples in (
            ("score", scores[label]),
            ("gain", scores[label] - scores[f"discount {discount:g}, tilt 0"]),
        ):
            estimate = Estimate.of(samples.to_numpy())
            row |= interval_columns(name, estimate.mean, *estimate.interval)
        for trait in ("optimism", "discount"):
            row |= interval_columns(f"fitted_{trait}", *traits.loc[[(label, trait)]].iloc[0])
        rows.append(row)
    table = pd.DataFrame(rows)
    found = findings(table)
    write_csv(table, folder / "deep_rl.csv")
    write_csv(found, folder / "findings.csv")
    write_page(
        "deep_rl.html",
        folder / "report.html",
        title="Does wishful thinking pay a network?",
        scores=result.scores,
        findings=found.groupby("question", sort=False)["finding"].agg(list).to_dict(),
        picture=plots.save(figure_of(table), folder / "deep_rl"),
        results=table.round(3),
    )
    return found


def findings(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for discount, own in table[table["tilt"] > 0].groupby("discount"):
        verdicts = np.select([own["gain_low"] > 0, own["gain_high"] < 0], ["pays", "costs"], "has no clear effect")
        parts = list(map("tilt {:g} {} ({:+.3f})".format, own["tilt"], verdicts, own["gain"]))
        rows.append((PAYS, f"With discount {discount:g}, {', '.join(parts)}."))
    for planted, fitted in (("tilt", "fitted_optimism"), ("discount", "fitted_discount")):
        spans = table.groupby(planted)[fitted].agg(["min", "max"]).itertuples()
        parts = ["{:g} gives {:z.2f} to {:z.2f}".format(*span) for span in spans]
        rows.append((RECOVERED, f"The {fitted.replace('_', ' ')}, by the {planted} in training: {'; '.join(parts)}."))
    return pd.DataFrame(rows, columns=["question", "finding"])


def figure_of(table: pd.DataFrame) -> Figure:
    names = {
        "score": "Score in the true world",
        "fitted_optimism": "Fitted optimism",
        "fitted_discount": "Fitted discount",
    }
    long = pd.concat(
        table.assign(panel=title, value=table[name], value_high=table[f"{name}_high"]) for name, title in names.items()
    )
    labels = {"tilt": "tilt of the training world", "value": "", "discount": "discount in training"}
    return plots.lines(long, "tilt", "value", line="discount", panel="panel", labels=labels)
