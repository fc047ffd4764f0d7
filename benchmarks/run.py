"""Every benchmark, as Markdown tables. Name groups to run only those: python benchmarks/run.py envs fitting"""

import importlib
import sys
import warnings

import racing

# Commands go first, since a child's peak memory counts what its parent held.
RACES = (
    "envs",
    "solving",
    "planners",
    "learners",
    "own",
    "classic",
    "search",
    "stepping",
    "models",
    "neumann",
    "reading",
    "fitting",
    "maxima",
    "hierarchical",
    "effects",
    "verdicts",
    "intervals",
    "suite",
    "studies",
    "serving",
    "waiting",
)
GROUPS = ("commands", *RACES, "growth")

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "infinite horizon")
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"no such group: {', '.join(unknown)}. Choose from: {', '.join(GROUPS)}")
    chosen = [group for group in GROUPS if group in (sys.argv[1:] or GROUPS)]
    for group in chosen:
        if group == next((it for it in chosen if it in RACES), None):
            racing.header()
        try:
            module = importlib.import_module(f"bench_{group}")
        except ModuleNotFoundError as error:
            racing.absent(group, error.name, "run `make bench`")
        else:
            module.main()
    print(f"\n{len(racing.missed)} target(s) missed.")
