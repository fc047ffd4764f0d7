"""Score every agent in both papers' worlds, and rewrite the leaderboard in README.md.

python agents/leaderboard.py            # seconds: the RL baselines are the zoo's stored policies
python agents/leaderboard.py --train    # trains those again first, and stores them
"""

import re
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

import wishful_gym as wg
from wishful_gym import storage
from wishful_gym.agents import Learner, Planner, UniformRandom, parameter, table
from wishful_gym.catalog.lookup import AGENTS
from wishful_gym.simulation.result import Estimate
from wishful_gym.sweeps.workers import executor_for
from wishful_gym.worlds.reward_world import LEFT, RIGHT

SEEDS = range(5)
WORLDS = {
    "Job market": ("JobMarket-v0", {}),
    **{f"{it.title()} world": ("RewardWorld-v0", {"pattern": it}) for it in ("random", "poor", "rich")},
}
CAREERS, SCORED_CAREERS = 1000, 100


class Patrol(Learner):
    """Walks to and fro between two cells of the reward world. All that it remembers is its direction."""

    first: int = parameter(0, 0, whole=True)
    last: int = parameter(4, 0, whole=True)
    heading_left: np.ndarray = table(1)

    def probabilities(self, state, out):
        goes_left = state >= self.last or (state > self.first and self.heading_left[0] == 1)
        out[:] = 0
        out[LEFT if goes_left else RIGHT] = 1

    def update(self, state, action, reward, next_state, terminated):
        self.heading_left[0] = action == LEFT


def patrol(env):
    """Return a patrol between the outermost cells that get rewards."""
    cells = env.unwrapped.cells
    return Patrol(env, first=min(cells), last=max(cells))


def train():
    worlds = []
    with executor_for(workers=2, scheduler=None) as pool:
        for env_id, keywords in WORLDS.values():
            spec = {"worlds": {"id": env_id, **keywords}, "agents": wg.zoo.ALGORITHMS, "seeds": len(SEEDS)}
            trained = wg.sweep(spec, executor=pool, samples=True)
            policies = {row.agent: np.float32(row.samples["policy"]) for row in trained.itertuples()}
            worlds.append({"id": env_id, "keywords": keywords, "policies": policies})
    storage.write_archive(Path(wg.zoo.__file__).with_name("policies.npz"), "zoo", {"worlds": worlds})


def mean_return(agent, env, seed):
    if env.unwrapped.world.has_mdp and not isinstance(agent, Learner):
        return wg.expected_return(agent, env)
    if env.spec.id == "JobMarket-v0":
        returns = wg.simulate(agent, env, runs=200, episodes=CAREERS, seed=seed).returns
        return returns[:, -SCORED_CAREERS:].mean()
    return wg.simulate(agent, env, runs=1000, seed=seed).mean


def entrants(env, seeing):
    """Yield each agent's name, its five copies, and the env that it is scored in."""
    yield "`Planner`", [Planner(seeing)] * len(SEEDS), seeing
    for beliefs in ["realistic", *seeing.unwrapped.world.mdp.beliefs]:
        yield (f"`Planner`, horizon 5, {beliefs}", [Planner(seeing, horizon=5, beliefs=beliefs)] * len(SEEDS), seeing)
    for name in wg.zoo.ALGORITHMS:
        for deterministic in (False, True):
            copies = [wg.zoo.load(name, env, training=seed, deterministic=deterministic) for seed in SEEDS]
            yield f"{name}, {'most likely action' if deterministic else 'sampled'}", copies, env
    for name, kind in AGENTS.items():
        if issubclass(kind, Learner):
            yield f"`{name}`", [kind(env)] * len(SEEDS), env
    yield "`UniformRandom`", [UniformRandom(seeing)] * len(SEEDS), seeing
    if env.spec.id == "RewardWorld-v0":
        yield "A patrol, with one bit of memory", [patrol(env)] * len(SEEDS), env


def leaderboard():
    cells, anchors = {}, []
    for column, (env_id, keywords) in WORLDS.items():
        env = gym.make(env_id, **keywords)
        seeing = env if env_id == "JobMarket-v0" else gym.make(env_id, **keywords, observe="all")
        low, high = (wg.expected_return(kind(seeing), seeing) for kind in (UniformRandom, Planner))
        anchors.append(f"{low:.4g} to {high:.4g}")
        for name, copies, world in entrants(env, seeing):
            returns = np.array([mean_return(agent, world, seed) for seed, agent in zip(SEEDS, copies, strict=True)])
            score = Estimate.of((returns - low) / (high - low))
            margin = f" ± {score.interval[1] - score.mean:.3f}" if np.ptp(returns) else ""
            cells.setdefault(name, {})[column] = f"{score.mean:z.3f}{margin}"
    rows = [["Agent", *WORLDS], ["---"] * (1 + len(WORLDS))]
    rows += [[name, *(scores.get(column, "") for column in WORLDS)] for name, scores in cells.items()]
    rows.append(["Return from score 0 to score 1", *anchors])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    if "--train" in sys.argv:
        train()
    readme, board = Path(__file__).with_name("README.md"), leaderboard()
    text = re.sub(r"(?m)^\| Agent \|.*\n(\|.*\n)*", lambda _: board + "\n", readme.read_text(encoding="utf-8"))
    readme.write_text(text, encoding="utf-8")
    print(board)
