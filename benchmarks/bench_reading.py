"""Reading a million trials, against pandas reading the same file as text."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from racing import race

import wishful_gym as wg

ROWS, TRIALS = 1_000_000, 500


def main():
    rng = np.random.default_rng(0)
    plain = pd.DataFrame({"subject": np.arange(ROWS) // TRIALS, "trial": np.arange(ROWS) % TRIALS})
    plain = plain.assign(condition=rng.choice(["win", "lose"], ROWS), choice=rng.integers(1, 3, ROWS))
    plain = plain.assign(reward=rng.integers(2, size=ROWS), rt=rng.integers(200, 2000, ROWS))
    real = plain.assign(reward=rng.normal(size=ROWS), choice=plain["choice"].mask(rng.random(ROWS) < 0.02))
    files = {
        "whole numbers": (plain, {}),
        "real rewards and missed trials": (real, {}),
        "semicolons and decimal commas": (real, {"sep": ";", "decimal": ","}),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (frame, style) in files.items():
            frame.to_csv(path := Path(folder, "trials.csv"), index=False, **style)
            separator, chosen = style.get("sep", ","), frame["choice"].count()
            race(
                f"Reading a million trials, {name}",
                lambda path=path: wg.read_trials(path),
                {"`pandas.read_csv`, as text": lambda path=path, sep=separator: pd.read_csv(path, sep=sep, dtype=str)},
                0.2,
                lambda ours, peers, chosen=chosen: len(ours.steps) == chosen and len(peers) == ROWS,
            )
