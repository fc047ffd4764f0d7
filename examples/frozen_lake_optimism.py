"""When does optimism pay on FrozenLake? Each planner's return less a realist's, computed exactly.

On the standard lake it hardly ever does. It does once steps cost something: a realist who cannot see as far as
the goal then ends the cost in the nearest hole.
"""

from pathlib import Path

import wishful_gym as wg

table = wg.sweep(
    worlds=[
        {"id": "FrozenLake-v1", "label": "The standard lake"},
        {"id": "FrozenLake-v1", "label": "Each step costs 0.01", "reward_schedule": [1, 0, -0.01]},
    ],
    agents={
        "name": "Planner",
        "replan": "receding",
        "vary": {"value_bias": [-2, 0, 1, 2, 4], "horizon": [4, 6, 8, 10, 14, 20, 100]},
    },
)
print(table.pivot(index=["world", "value_bias"], columns="horizon", values="return").round(3))

Path("results").mkdir(exist_ok=True)
figure = wg.plots.heat_map(table, "horizon", "value_bias", panel="world")
figure.savefig("results/frozen_lake_optimism.png", dpi=150)
print("See results/frozen_lake_optimism.png")
