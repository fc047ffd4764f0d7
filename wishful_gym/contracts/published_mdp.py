"""The contract that a world's `as_mdp` describes its `begin` and `move`, wherever random play leads."""

from collections import Counter, defaultdict

import numpy as np
from gymnasium.envs.registration import EnvSpec

from wishful_gym.checks import Floats
from wishful_gym.contracts.checking import require
from wishful_gym.contracts.playing import make, play
from wishful_gym.contracts.samples import is_plausible
from wishful_gym.mdp.model import MDP

STEPS = 50_000


def check_mdp(spec: EnvSpec) -> None:
    env = make(spec)
    layout, mdp = env.world.layout, env.world.mdp
    first_states = [layout.read(env.reset(seed=seed)[0])[0] for seed in range(2000)]
    _require_odds("`begin` returns", first_states, mdp.start)

    next_states, rewards = defaultdict(list), defaultdict(list)
    for step in play(env, STEPS):
        state, next_state = layout.read(step.before)[0], layout.read(step.observation)[0]
        next_states[state, step.action].append(next_state)
        rewards[state, step.action].append(step.reward)
        if step.t + 1 < layout.steps and step.terminated != mdp.terminal[next_state]:
            opposite = "does not call that state terminal" if step.terminated else "calls that state terminal"
            raise AssertionError(f"`move` gave ended={step.terminated} in state {next_state}, but the MDP {opposite}")

    # The MDP may hold only mean rewards. If no range is declared, the rewards that were seen must stand in for it.
    declared = env.world.reward_range
    spread = float(np.ptp(np.concatenate(list(rewards.values())) if declared is None else declared))
    for (state, action), paid in rewards.items():
        move = f"in state {state}, action {action}"
        _require_odds(f"{move} leads to", next_states[state, action], _transitions(mdp, state, action))
        mean, expected = float(np.mean(paid)), mdp.rewards[state, action]
        cause = f"{move} pays {mean:.4g} on average over {len(paid):,} tries, but the MDP says {expected:.4g}"
        require(is_plausible(mean, expected, spread, len(paid), STEPS**2), cause)


def _transitions(mdp: MDP, state: int, action: int) -> Floats:
    table, row = mdp.outcomes, state * mdp.actions + action
    outcomes = slice(table.starts[row], table.starts[row + 1])
    return np.asarray(np.bincount(table.successors[outcomes], table.probabilities[outcomes, 0], mdp.states), float)


def _require_odds(event: str, states: list[int], probabilities: Floats) -> None:
    counts = Counter(states)
    tests = STEPS**2 * len(probabilities)  # any row, after any number of visits, with any next state
    for state in sorted({*counts, *np.flatnonzero(probabilities).tolist()}):
        share, expected = counts[state] / len(states), probabilities[state]
        cause = f"{event} state {state} in {counts[state]:,} of {len(states):,} tries, but the MDP says {expected:.4g}"
        require(expected > 0 and is_plausible(share, expected, 1.0, len(states), tests), cause)
