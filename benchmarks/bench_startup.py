"""Starting a process. The targets, at most 1.5 and 3 times the peer's time, show as speeds of 0.667 and 0.333."""

import operator
import subprocess
import sys
from pathlib import Path

from racing import race

FIRST_STEP = "import gymnasium as gym, wishful_gym; env = gym.make('JobMarket-v0'); env.reset(); env.step(0)"


def process(*command):
    return lambda: subprocess.run(command, capture_output=True, check=True).returncode


def main():
    peer = {"`import gymnasium`": process(sys.executable, "-c", "import gymnasium")}
    race(
        "Import, `gym.make` and one step",
        process(sys.executable, "-c", FIRST_STEP),
        peer,
        1 / 1.5,
        operator.eq,
        rounds=11,
    )
    race(
        "`wishful-gym --help`",
        process(Path(sys.executable).with_name("wishful-gym"), "--help"),
        peer,
        1 / 3,
        operator.eq,
        rounds=11,
    )
