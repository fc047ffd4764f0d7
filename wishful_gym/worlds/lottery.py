"""A repeated choice between lotteries."""

from dataclasses import replace
from functools import partial

from wishful_gym.envs.drawing import Bead, Timeline
from wishful_gym.envs.single import Scene
from wishful_gym.envs.vector import WorldVectorEnv
from wishful_gym.mdp.lotteries import Lotteries, lottery_mdp
from wishful_gym.worlds.tabular import MDPEnv
from wishful_gym.worlds.world import Layout, TabularWorld

ALLAIS = (((300, 1 / 3), (0, 2 / 3)), ((100, 1),))  # the pair in Belavkin (2005): a gamble, and a sure thing


class LotteryEnv(MDPEnv):
    """A bandit whose arms are lotteries.

    ## Observation
    `Discrete(1)`: always 0.

    ## Actions and reward
    Action i plays lottery i, and pays the payoff drawn.

    ## Episode end
    Truncated after `steps`.

    ## Arguments
    - `lotteries`: each a list of (payoff, probability). By default, 300 one time in three, or a sure 100.
    - `steps`: the number of choices.
    """

    def __init__(self, lotteries: Lotteries = ALLAIS, steps: int = 1000, render_mode: str | None = None) -> None:
        mdp = lottery_mdp(lotteries, steps)
        super().__init__(TabularWorld(mdp, Layout((1,), mdp.actions, mdp.steps)), render_mode)

    def timeline(self, scene: Scene) -> Timeline:
        plain, steps = super().timeline(scene), scene.past.latest
        return replace(
            plain,
            heading=plain.heading + (f"   Last payoff {steps[-1].reward:,.6g}" if steps else ""),
            lanes=self.mdp.actions,
            label=self.mdp.action_label,
            beads=[Bead(step.action, bead.kind) for step, bead in zip(steps, plain.beads, strict=True)],
            now=None,
            legend={"filled": "chosen, and won", "hollow": "chosen, and did not win"},
        )


VectorEnv = partial(WorldVectorEnv, LotteryEnv)
