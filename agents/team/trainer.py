"""The process that learns for one side, which is usually the whole team."""

import math
from dataclasses import replace
from typing import Any, override

import numpy as np

from ...broker import Message
from ...envs.episodes import Trajectory
from ...nets import Algorithm, Comm
from ...nets.models.team import TeamNet
from ..policy import Policy
from ..rl.external import External
from ..rl.learner import Learner
from ..rl.policies.actors import Actor
from ..rl.policies.evaluation import TaskPolicy
from ..rl.policies.team_actor import TeamActor
from ..rl.sides import WHOLE_TEAM, Side, split
from ..rl.tasks import make_task
from ..rl.world import announce, joined, worlds
from .controller import weights_topic
from .learners import TrainerSettings
from .world import trainers

_UPDATES_TO_CHECK = 20
_ROLLOUTS_TO_FIT, _MOST_UNITS = 20, 4


class Trainer(Learner[Algorithm[Any]]):
    """Learns end to end, through the messages that were delivered, and publishes the weights.

    It follows the other sides' weights only to evaluate its own against them.
    """

    Settings = TrainerSettings
    settings: TrainerSettings
    sides: dict[str, Side]
    rivals: dict[str, TeamNet]

    @override
    def setup(self) -> None:
        settings = self.settings
        task = make_task(settings.env, settings.play)
        sides = dict(zip(trainers(self), split(task.members, settings.play.sides), strict=False))
        side, nets = sides[self.name], {name: settings.network(task, sides[name]) for name in sides}
        net = nets.pop(self.name)
        self.fixtures(task=task, sides=sides, rivals=nets)
        for member in map(net.of, range(1 + len(net.others))):
            member.senses.fit(lambda: task.members.views(task.survey.before)[side.rows])
        self.learner = settings.algorithm(net, self.device)
        settings.init.apply(self.learner, self.name)
        is_own = settings.training.reward == "own"
        self.reward_unit = task.reward_unit(self.learner.settings.gamma, side.rows, is_own)
        self.has_checked_gradients = False
        self.rollouts: dict[str, list[Any]] = {world: [] for world in worlds(self)}
        self.version = 0
        self.rivals_news: dict[str, list[Any]] = {name: [] for name in nets}
        for name in nets:
            self.subscribe(weights_topic(sides[name]))
        super().setup()

    @override
    def on_start(self) -> None:
        self._publish_weights()

    @override
    def on_inform(self, message: Message) -> None:
        if message.sender in self.rivals:
            self.rivals_news[message.sender].append(message.content)
        elif message.sender in self.rollouts:
            self.rollouts[message.sender].append(message.content)
            if all(self.rollouts.values()):
                self._learn(Trajectory(**joined([own.pop(0) for own in self.rollouts.values()])))

    @override
    def on_stop(self) -> None:
        self._meet_rivals(math.inf)
        if self.learner.updates:
            self._check_gradients()
        super().on_stop()

    @property
    @override
    def policy_name(self) -> str:
        side = self.sides[self.name]
        return WHOLE_TEAM if side.name == WHOLE_TEAM else f"{WHOLE_TEAM}/{side.name}"

    @classmethod
    @override
    def as_policy(cls, agents: list[Any], nets: list[Any]) -> Policy:
        """A side that is not among the `agents` plays at random."""
        first, by_name = agents[0], {a.name: net for a, net in zip(agents, nets, strict=True)}
        return TaskPolicy(first.task, first._actor([by_name.get(name) for name in first.sides]))

    @override
    def actor(self, nets: list[Any]) -> Actor:
        actor = self._actor([self.rivals.get(name, nets[0]) for name in self.sides])
        ways = tuple(
            news[0]["samples"] if (news := self.rivals_news.get(name)) else None
            for name in self.sides
        )
        return replace(actor, ways=ways, scored=self.sides[self.name])

    @override
    def score(self, actor: Actor, games: int, seed: int, most_steps: float) -> dict[str, Any]:
        result = super().score(actor, games, seed, most_steps)
        if self.rivals:
            nets = [net if net is self.learner.policy else None for net in actor.nets]
            alone = super().score(replace(actor, nets=nets), games, seed, most_steps)
            result |= {"side": self.sides[self.name].name, "against_random": alone["score"]}
        return result

    def _actor(self, nets: list[Any]) -> TeamActor:
        links, sides = self.settings.links, list(self.sides.values())
        playing = [side for side, net in zip(sides, nets, strict=True) if net is not None]
        scored = playing[0] if len(playing) == 1 else None
        rest = {"links": links, "sides": sides, "scored": scored}
        return TeamActor(
            nets, members=self.task.members, gives_values=self.learner.gives_values, **rest
        )

    def _learn(self, trajectory: Trajectory) -> None:
        training = self.settings.training
        shaping = max(1 - self.steps / (training.hits_fade_over or math.inf), 0)
        reward = self.task.rewards(trajectory, shaping)
        reward = reward.mean(axis=2, keepdims=True) if training.reward == "shared" else reward
        self._fit_unit(reward)
        scaled = trajectory._replace(reward=(reward / self.reward_unit).astype(np.float32))
        scaled = scaled._replace(terminated=scaled.ended) if self.shows_clock else scaled
        metrics = self.learner.learn_with_talk(scaled, self.rng)
        if self.learner.updates >= _UPDATES_TO_CHECK:
            self._check_gradients()
        columns = trajectory.reward.mean(axis=2).T, trajectory.ended.T, trajectory.valid.T
        for pay, ended, valid in zip(*columns, strict=True):
            self.earned = self.earned * valid  # An episode that was cut short has no return.
            self.count(pay, ended)
        self.version += 1
        self._publish_weights()
        self._meet_rivals(self.version - 2)
        self.after_learning(metrics)

    def _fit_unit(self, reward: np.ndarray) -> None:
        """Random play may have missed a rare, large reward, which would then swamp the critic.

        The unit can grow only at first, and not beside a replay that holds the old one's rewards.
        """
        settings, learner = self.settings, self.learner
        is_early = self.version < _ROLLOUTS_TO_FIT and not learner.gives_values
        if is_early and isinstance(settings.env, External):
            self.reward_unit = max(self.reward_unit, float(np.abs(reward).max()) / _MOST_UNITS)
        sharing = 1 if settings.training.reward == "own" else len(self.sides[self.name].rows)
        learner.talk_cost = (settings.links.talk_cost or 0) / self.reward_unit / sharing

    def _check_gradients(self) -> None:
        """Once, for the user's own modules. A member with no team-mate has no use for its talk."""
        if self.has_checked_gradients:
            return
        self.has_checked_gradients, net = True, self.learner.net
        theirs = {
            parameter
            for module in net.modules()
            if not type(module).__module__.startswith(("agentctl.", "torch."))
            and (net.members > 1 or not isinstance(module, Comm))
            for parameter in module.parameters()
        }
        has_moved = self.learner.optimiser.has_moved
        if idle := [
            name for name, own in net.named_parameters() if own in theirs and not has_moved(own)
        ]:
            self.task.notices.append(
                f"No gradient has reached {', '.join(idle)} in {self.learner.updates} updates, so "
                "nothing there is being learnt. Look for a threshold, a detach or an unused layer"
            )
            announce(self, self.task)

    def _publish_weights(self) -> None:
        epsilon = self.settings.epsilon.after(self.episodes, self.steps)
        news: dict[str, Any] = {"version": self.version, "weights": self.learner.net.state_dict()}
        news["epsilon"] = epsilon if self.learner.gives_values else None
        if self.rivals:
            news |= {"policy": self.learner.policy.state_dict(), "samples": self.samples}
        self.publish(weights_topic(self.sides[self.name]), news)

    def _meet_rivals(self, version: float) -> None:
        """Loads that version of their policies. That of the last rollout has surely come by now."""
        for name, news in self.rivals_news.items():
            while len(news) > 1 and news[1]["version"] <= version:
                del news[0]
            if news:
                self.rivals[name].load_state_dict(news[0]["policy"])
