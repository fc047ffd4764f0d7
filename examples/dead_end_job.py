"""The question that Neumann et al. leave open: what about a job that pays more at first, but leads nowhere?

An apprentice earns less than a courier, but only an apprentice can become a partner. Quitting either may lead to
the other. An optimist overrates both the partnership and the courier's pay.
"""

from pathlib import Path

import wishful_gym as wg


def market(label, courier_pay):
    return {
        "id": "JobMarket-v0",
        "label": label,
        "jobs": ["unemployed", "apprentice", "courier", "partner"],
        "salaries": [0, 30_000, courier_pay, 200_000],
        "quit_matrix": [[0.2, 0.3, 0.5, 0], [0.1, 0.5, 0.3, 0.1], [0.3, 0.3, 0.4, 0], [0.2, 0.4, 0.4, 0]],
        "reward_unit": "dollars",
    }


table = wg.sweep(
    worlds=[market("The courier earns $40,000", 40_000), market("The courier earns $80,000", 80_000)],
    agents={"name": "Planner", "vary": {"bias": [0, 1, 5], "horizon": [1, 2, 4, 5, 8, 10, 20, 40]}},
)
table["millions earned"] = table["return"] / 1e6
print(table.pivot(index=["world", "bias"], columns="horizon", values="millions earned").round(2))

Path("results").mkdir(exist_ok=True)
figure = wg.plots.lines(table, "horizon", "millions earned", line="bias", panel="world")
figure.savefig("results/dead_end_job.png", dpi=150)
print("See results/dead_end_job.png")
