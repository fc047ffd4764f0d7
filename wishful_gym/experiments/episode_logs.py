"""TensorBoard logs of a loop that the user writes."""

import collections
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym

from wishful_gym.agents import Agent, Learner
from wishful_gym.experiments.logs import Log
from wishful_gym.mdp.induction import solve
from wishful_gym.simulation.exact import can_be_scored_exactly, expected_return
from wishful_gym.storage import PathLike
from wishful_gym.world import world_of
from wishful_gym.wrappers import Env


class LogEpisodes(gym.Wrapper[Any, Any, Any, Any]):
    """Logs your own loop to TensorBoard as `wishful-gym run` would. Close the env to add the policy's picture.

    Args:
        folder: the run's own folder.
        agent: if given, its keywords, mutual information and policy are logged too.
        window: the number of latest episodes in each mean.
    """

    def __init__(self, env: Env, folder: PathLike, agent: Any = None, *, window: int = 100) -> None:
        super().__init__(env)
        if any(Path(folder).glob("events.out.tfevents.*")):
            # Two runs in one folder would be drawn as one zigzag, so number them as Stable-Baselines3 does.
            folder = next(path for n in range(2, 10**9) if not (path := Path(f"{folder}_{n}")).exists())
        self.folder, self._agent, self._world = Path(folder), agent, world_of(env)
        self._optimum = float(solve(self._world.mdp).start_value) if self._world.has_mdp else None
        exact = self._world.has_mdp and can_be_scored_exactly(agent)
        self._exact = float(expected_return(agent, self._world)) if exact else None
        self._latest: collections.deque[tuple[float, int]] = collections.deque(maxlen=window)
        self._return, self._length, self._steps, self._logged = 0.0, 0, 0, 0
        self._log = Log(folder)
        names = {"world": env.spec.id if env.spec else type(env.unwrapped).__name__, "agent": type(agent).__name__}
        self._log.hparams(names | (agent.parameters() if isinstance(agent, Agent) else {}))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        # Only now has the agent taken in the last step. The factor thins a long run to what a chart can show.
        if self._steps > 1.02 * self._logged:
            self._record()
        self._return, self._length = 0.0, 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        self._return += float(outcome[1])
        self._length += 1
        if outcome[2] or outcome[3]:
            self._latest.append((self._return, self._length))
            self._steps += self._length
        return outcome

    def close(self) -> None:
        if self._steps > self._logged:
            self._record()
        self._log.policy(self._agent, self._steps)
        self._log.close()
        super().close()

    def _record(self) -> None:
        self._logged = step = self._steps
        mean, length = (sum(column) / len(self._latest) for column in zip(*self._latest, strict=True))
        self._log.scalar("rollout/ep_rew_mean", mean, step)
        self._log.scalar("rollout/ep_len_mean", length, step)
        self._log.evaluation(mean if self._exact is None else self._exact, self._optimum, step)
        if isinstance(self._agent, Learner):
            self._log.scalar("agent/mutual_information", self._agent.information(), step)
        self._log.flush()
