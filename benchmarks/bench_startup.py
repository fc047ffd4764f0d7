"""Starting a process. A ratio of 0.5 means twice the time that importing Gymnasium takes."""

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
        None,
        operator.eq,
        rounds=11,
    )
    race(
        "`wishful-gym --help`",
        process(Path(sys.executable).with_name("wishful-gym"), "--help"),
        peer,
        None,
        operator.eq,
        rounds=11,
    )
