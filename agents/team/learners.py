"""Finding the algorithm that `--learner` names, and its settings."""

from typing import Any, Literal

from pydantic import Field

from ...broker.errors import BadInput, suggest
from ...nets import IPPO, IQL, MAPPO, QMIX, VDN, Algorithm, IQLSettings, PPOSettings
from ...nets.algorithms.dqn import DQNSettings
from ...nets.algorithms.exploration import Epsilon
from ...nets.models.team import TeamNet
from ..rl.learner import Evaluation
from ..rl.policies.init import Init
from ..settings import Section, as_table, parse
from ..source.loading import find_class, trying
from .model import TeamSettings

LEARNERS = {"mappo": MAPPO, "ippo": IPPO, "qmix": QMIX, "vdn": VDN, "iql": IQL}
_ALIASES = {"ppo": "mappo", "dqn": "iql"}


class Training(Section):
    learner: str = "mappo"
    """`mappo`, `ippo`, `qmix`, `vdn`, `iql` or `file.py:Class`."""
    reward: Literal["own", "shared"] = "shared"
    """Each member learns from its own, or from the mean of its side's."""
    hits_fade_over: int = Field(default=0, ge=0)
    """The rewards for hits fade out over this many steps, leaving the win. With 0 they stay."""


class TrainerSettings(TeamSettings):
    training: Training = Training()
    ppo: PPOSettings = PPOSettings()
    dqn: IQLSettings = IQLSettings(copy_every_updates=50)
    learner: dict[str, Any] = Field(default_factory=dict)
    """For a class of the user's own, on top of `ppo` or `dqn` if it extends their learners."""
    epsilon: Epsilon = Epsilon()
    evaluation: Evaluation = Evaluation()
    init: Init = Init()

    def algorithm(self, net: TeamNet, device: str) -> Algorithm[Any]:
        name = self.training.learner
        kind = _find(name)
        tables = {PPOSettings: self.ppo, DQNSettings: self.dqn}
        base = next(
            (as_table(x) for key, x in tables.items() if issubclass(kind.Settings, key)), {}
        )
        if kind.gives_values and not net.heads.is_simple:
            raise BadInput(f"{name} has Q-values, so give --set play.joint_actions=true")
        with trying(f"build {name} as {kind.__name__}(net, settings, device)"):
            learner = kind(net, parse(kind.Settings, base | self.learner, "learner."), device)
        if learner.gives_values and self.links.talk_cost:
            raise BadInput(
                f"{name}'s gates learn what helps it to predict, which no reward can be weighed "
                "against. For --talk-cost, use mappo or ippo"
            )
        if learner.needs_shared_reward and self.training.reward == "own":
            why = "With ppo.share_trunk, " if isinstance(learner, MAPPO) else ""
            raise BadInput(f"{why}{name} has one value for the team, so give --reward shared")
        return learner


def _find(name: str) -> type[Algorithm[Any]]:
    if ":" in name:
        if (kind := find_class(name, Algorithm)).learn is Algorithm.learn:
            raise BadInput(f"{name} needs a method learn(trajectory, rng)")
        return kind
    if not (known := LEARNERS.get(_ALIASES.get(name, name))):
        raise BadInput(f"{name} is not a learner or a file.py:Class. {suggest(name, LEARNERS)}")
    return known
