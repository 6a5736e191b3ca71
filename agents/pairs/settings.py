"""An explorer's settings. The presets beside this file give their values."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from ...nets.algorithms.exploration import Epsilon
from ..settings import Section


class Round(Section):
    games: PositiveInt = 10
    """How many episodes make a round. They are played side by side."""
    steps_per_update: PositiveInt | None = None
    """Unless set, updates follow each step of the batch, however few of its games are left."""
    steps_per_transition: int = Field(default=1, ge=1, le=100)
    """The replay gets up to this many greedy steps as one. Falls are shared as single steps."""
    horizon: PositiveInt | None = None
    """Where an external episode is truncated, if it has not ended by itself."""


class Exploration(Epsilon, frozen=True):
    most_repeats: int = Field(default=1, ge=1, le=10_000)
    """A random action is held for up to this many steps, and most often for one."""


class Sharing(Section):
    rule: str = "info"
    """A fall in an external task: `info`, `terminated`, `reward<=X` or `module:function`."""
    certain: bool | None = None
    """Whether what was fatal once always is. Unless set, an external task is tested for that."""
    share: Literal["none", "self", "peers", "falls", "all"] = "falls"
    """Whose falls an explorer knows. `falls` is own and peers'; `all` adds every new transition."""
    shield: bool = True
    """Never take an action that is known to be fatal."""
    rehearse: NonNegativeInt = 16
    """How many known falls join each minibatch. With a shield, replay would forget them."""
    join_minibatches: bool = False
    """Whether the falls just learnt from others join every minibatch of their round."""
    explore_known_states: bool = True
    """Whether a random action may be taken in a state where a fall is known."""
    stay_target: float | None = None
    """The target of "stay", in a state where the agent fell."""


class Goal(Section):
    share: float = Field(default=0.99, gt=0, le=1)
    """The target is this share of the optimum, with no fall from any start."""
    score: float | None = None
    """The target in an external task. Unless set, its registered `reward_threshold`, if any."""
    unit: Literal["episodes", "steps"] = "episodes"
    """Of `evaluate_every`, `hold` and `give_up_after`."""
    evaluate_every: PositiveInt = 10
    """How often an explorer scores its policy."""
    hold: NonNegativeInt = 300
    """With no budget, the run ends once every explorer has held the target this long."""
    give_up_after: PositiveInt = 5000
    """With no budget, the run ends here even if the target was not held."""

    def is_reached(self, result: dict[str, Any], threshold: float | None) -> bool:
        if "of_optimum" in result:
            return not result["falls"] and result["of_optimum"] >= self.share
        target = threshold if self.score is None else self.score
        return target is not None and result["score"] >= target
