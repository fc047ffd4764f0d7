"""Any MDP as a world."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from wishful_gym.mdp.model import MDP
from wishful_gym.worlds.table import TableTask


def river() -> MDP:
    """Return a small MDP: drift to a puddle that pays a little, or swim against the current to a lot."""
    drift = [[1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]
    swim = [[0.4, 0.6, 0, 0], [0.1, 0.5, 0.4, 0], [0, 0.1, 0.5, 0.4], [0, 0, 0.4, 0.6]]
    return MDP(
        list(zip(drift, swim, strict=True)),
        [[0.1, 0], [0, 0], [0, 0], [0, 1]],
        steps=20,
        state_names=["puddle", "shallows", "rapids", "spring"],
        action_names=["drift", "swim"],
    )


class Tabular(TableTask):
    """Any finite MDP as a Gymnasium env.

    ## Observation
    `MultiDiscrete`: the state, and the number of steps taken.

    ## Actions and reward
    The MDP's own.

    ## Episode end
    Terminated in a terminal state, or after the MDP's `steps`.

    ## Arguments
    - `mdp`: an `MDP`, or its constructor's keywords as a dict. By default, a river of four states. With a batch,
      each episode is in one member, which is drawn evenly and hidden.
    """

    mdp: MDP | Mapping[str, Any] | None = None  # type: ignore[assignment]

    def prepare(self) -> None:
        mdp = MDP.from_dict(self.mdp) if isinstance(self.mdp, Mapping) else self.mdp
        if not isinstance(mdp, MDP | None):
            raise TypeError(f"mdp must be an MDP, not a {type(mdp).__name__}; see MDP.from_env")
        self._draws_members = bool(mdp and mdp.outcomes.models > 1)
        self.follow(mdp or river())
        if mdp and self._draws_members:
            self.reward_range = (mdp.reward_bounds[0].min(), mdp.reward_bounds[1].max())
            self._why_no_mdp = "each episode is in another MDP of the batch; to score a planner, pass the batch itself"

    def known_rules(self) -> MDP | None:
        mdp = cast(MDP, self.mdp)
        return mdp[0] if self._draws_members and (mdp.rewards == mdp.rewards[0]).all() else None

    def oracle_reward(self) -> float:
        from wishful_gym.mdp.induction import solve

        return float(np.mean(solve(cast(MDP, self.mdp)).start_value)) / self.steps

    def instructions(self) -> str:
        return "Each choice may win or lose points, and may take you to another situation. Learn where the points are."
