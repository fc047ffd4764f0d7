"""Whole commands: the first time, with nothing compiled, and the second."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from racing import duration

COMMANDS = [
    "reproduce",
    "reproduce --quick",
    "run --env JobMarket-v0 --agent Planner",
    "run --env RewardWorld-v0 --agent RandomUtility",
    "recover --agent QLearning --participants 20",
]


def measure(command, cache):
    """Return the command's time, its peak memory, and how many kernels it compiled."""
    known = len(list(Path(cache).rglob("*.nbc")))
    with tempfile.TemporaryDirectory() as folder:
        words, start = [Path(sys.executable).with_name("wishful-gym"), *command.split()], time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(words, cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": cache}, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"`wishful-gym {command}` failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e3, len(list(Path(cache).rglob("*.nbc"))) - known


def main():
    print("\n| Command | First time | Second time | Kernels compiled, first and second | Peak memory |")
    print("| --- " * 5 + "|")
    for command in COMMANDS:
        with tempfile.TemporaryDirectory() as cache:
            (first, second), peaks, counts = zip(measure(command, cache), measure(command, cache), strict=True)
        times = f"{duration(first)} | {duration(second)}"
        print(f"| `{command}` | {times} | {counts[0]}, {counts[1]} | {max(peaks):.0f} MB |", flush=True)
