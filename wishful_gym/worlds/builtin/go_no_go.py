"""The orthogonalised go/no-go task of Guitart-Masip et al. (2012)."""

from dataclasses import replace
from typing import TYPE_CHECKING

from wishful_gym.compiled.streams import Stream, permute
from wishful_gym.core.checks import MAX_STEPS, Floats
from wishful_gym.core.fields import feedback, parameter, table
from wishful_gym.mdp.model import MDP
from wishful_gym.worlds.pictures import Bead, Curves, Past, Timeline
from wishful_gym.worlds.screens import Option, Screen
from wishful_gym.worlds.table import TableTask

if TYPE_CHECKING:
    import pandas as pd

NO_GO, GO = 0, 1
CUES = {  # the right action, and whether there is something to win
    "go to win": (GO, True),
    "go to avoid": (GO, False),
    "no-go to win": (NO_GO, True),
    "no-go to avoid": (NO_GO, False),
}
SECONDS_TO_GO = 1.5
LETTERS = ("cue A", "cue B", "cue C", "cue D")


class GoNoGo(TableTask):
    """Four cues, which cross acting or holding back with winning or avoiding a loss.

    ## Observation
    `Discrete(4)`: the cue, drawn evenly. They are go to win, go to avoid, no-go to win, and no-go to avoid.

    ## Actions and reward
    Action 1 is go, and 0 is no-go. The right action brings the better outcome with probability `validity`, and the
    wrong one with the rest. A cue for winning pays `win` or 0, and one for avoiding pays 0 or minus `loss`.

    ## Episode end
    Truncated after `steps`.

    ## Arguments
    - `steps`: the number of trials.
    - `validity`, `win`, `loss`: as above.
    - `shuffle`: deal the four cues anew in each episode, so that no answer can be memorised. A recorded step then
      has the column `dealt`, which is the cue's number in the list above, and which no agent sees.
    """

    steps: int = parameter(240, 1, MAX_STEPS, whole=True)
    validity: float = parameter(0.8, 0, 1)
    win: float = parameter(1.0, 0)
    loss: float = parameter(1.0, 0)
    shuffle: bool = False

    standard_models = ("Pavlovian",)

    deal: Floats = table("shuffled_cues")
    dealt: Floats = feedback("recorded_cues", hidden=True)

    def prepare(self) -> None:
        outcomes = [[self.outcomes(action == right, wins) for action in (NO_GO, GO)] for right, wins in CUES.values()]
        names = {"state_names": list(CUES), "action_names": ["no-go", "go"]}
        self.follow(MDP.from_lists(outcomes, steps=self.steps, start="uniform", **names), clocked=False)
        self.shuffled_cues, self.recorded_cues = len(CUES) * self.shuffle, int(self.shuffle)
        if self.shuffle:
            self.state_names, self.reward_values = LETTERS, self.mdp.reward_values.tolist()
            self._why_no_mdp = "its cues are dealt anew in each episode"

    def begin(self, rng: Stream) -> int:
        permute(self.deal, rng)
        return TableTask.begin(self, rng)

    def move(self, state: int, action: int, rng: Stream) -> tuple[int, float, bool]:
        if self.shuffle:
            state = int(self.deal[state])
            self.dealt[0] = state
        return TableTask.move(self, state, action, rng)

    def as_mdp(self) -> MDP | None:
        return None if self.shuffle else self.mdp

    def oracle_reward(self) -> float:
        return float(self.mdp.rewards.max(axis=1).mean())

    def outcomes(self, is_right: bool, wins: bool) -> list[tuple[float, int, float]]:
        better, worse = (self.win, 0.0) if wins else (0.0, -self.loss)
        odds = self.validity if is_right else 1 - self.validity
        paid = [(odds, better), (1 - odds, worse)]
        return [(chance / len(CUES), cue, reward) for chance, reward in paid for cue in range(len(CUES))]

    def signature(self, steps: "pd.DataFrame") -> Curves:
        """The share of go responses to each cue, as they are learnt."""
        seen = steps.groupby([steps["starts_episode"].cumsum(), "state"]).cumcount()
        size = max(1, self.steps // 40)
        is_usual = seen < self.steps / len(CUES)  # few people see a cue more often than this
        goes = (steps["action"] == GO).where(is_usual)
        lines = {name: goes.where(steps["dealt" if self.shuffle else "state"] == cue) for cue, name in enumerate(CUES)}
        return Curves("times the cue has been seen", (seen // size + 1) * size, "share going", lines)

    def draw(self, past: Past) -> Timeline:
        """The cues' names would give the answers away."""
        beads = [Bead(step.state, "filled" if step.action == GO else "hollow") for step in past.latest]
        legend = {"filled": "went", "hollow": "held back", "now": "the cue now"}
        return replace(super().draw(past), label=LETTERS.__getitem__, beads=beads, legend=legend)

    def instructions(self) -> str:
        return (
            "You will see one of four symbols at a time. Press the button quickly, or hold back and wait.\n\nWith some"
            " you can win points, and with others lose them. For each, one response is usually better. Learn which."
        )

    def screen(self, past: Past) -> Screen:
        options = [Option(NO_GO, "No-go", after=SECONDS_TO_GO), Option(GO, "Go")]
        return replace(
            super().screen(past),
            heading="Press, or hold back",
            options=options,
            facts=[f"Cue {LETTERS[past.state][-1]}"],
        )
