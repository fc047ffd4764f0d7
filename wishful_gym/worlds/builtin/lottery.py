"""A repeated choice between lotteries."""

from wishful_gym.core.checks import MAX_STEPS
from wishful_gym.core.fields import parameter
from wishful_gym.mdp.lotteries import Lotteries, lottery_mdp
from wishful_gym.worlds.pictures import Past
from wishful_gym.worlds.screens import Screen, as_cards
from wishful_gym.worlds.table import TableTask

ALLAIS = (((300, 1 / 3), (0, 2 / 3)), ((100, 1),))  # the pair in Belavkin (2005): a gamble, and a sure thing


class Lottery(TableTask):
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

    lotteries: Lotteries = ALLAIS
    steps: int = parameter(1000, 1, MAX_STEPS, whole=True)

    def prepare(self) -> None:
        self.follow(lottery_mdp(self.lotteries, self.steps), clocked=False)

    def instructions(self) -> str:
        return "Each lottery pays points by its own odds, which you can learn by trying it. Win as many as you can."

    def screen(self, past: Past) -> Screen:
        return as_cards(super().screen(past), "Lottery")
