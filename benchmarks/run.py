"""Every benchmark, as a Markdown table. Name groups to run only those: python benchmarks/run.py envs fitting"""

import importlib
import sys
import warnings

import racing

GROUPS = ("envs", "solving", "planners", "learners", "stepping", "neumann", "fitting", "startup")

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "infinite horizon")
    racing.header()
    for group in sys.argv[1:] or GROUPS:
        try:
            module = importlib.import_module(f"bench_{group}")
        except ModuleNotFoundError as error:
            racing.absent(group, error.name, "run `make bench`")
        else:
            module.main()
    print(f"\n{len(racing.missed)} target(s) missed.")
