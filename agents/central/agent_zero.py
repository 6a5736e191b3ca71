"""The learner that decides for a group of collectors."""

from typing import Annotated, Any, override

import numpy as np

from ...broker import Message
from ...broker.errors import BadInput
from ...envs.actions import MAX_ACTIONS
from ...envs.resource import Rules
from ...nets import DQN, DQNSettings, NetworkSettings
from ...nets.algorithms.exploration import Epsilon, epsilon_greedy
from ...nets.models.groups import GroupEncoder
from ...nets.models.resource import InputSettings
from ...nets.replay import transitions
from ..rl.external import External, unless_named
from ..rl.learner import Evaluation, Learner
from ..rl.policies.actors import GroupActor
from ..rl.policies.init import Init
from ..rl.tasks import make_task
from ..rl.world import Play
from ..settings import Section
from .groups import groups


class GroupEpsilon(Epsilon, frozen=True):
    each_collector: bool = True
    """Whether ε is drawn for each collector, or once for the joint action."""


class AgentZero(Learner[DQN]):
    """Receives its collectors' states, chooses their joint action, and learns it by DQN.

    It answers first and learns afterwards, while the collectors and the world take their turns.
    """

    class Settings(Section):
        env: Annotated[External | Rules, unless_named(Rules)] = Rules()
        play: Play = Play()
        inputs: InputSettings = InputSettings()
        epsilon: GroupEpsilon = GroupEpsilon()
        network: NetworkSettings = NetworkSettings()
        learner: DQNSettings
        evaluation: Evaluation = Evaluation()
        init: Init = Init()

    settings: Settings
    encoder: GroupEncoder

    @override
    def setup(self) -> None:
        settings, self.group = self.settings, groups(self)[self.name]
        task = make_task(settings.env, settings.play)
        self.fixtures(task=task, encoder=task.group_encoder(len(self.group), settings.inputs))
        if (actions := self.encoder.joint_actions) > MAX_ACTIONS:
            raise BadInput(
                f"{len(self.group)} collectors have {actions:,} joint actions, and one Agent-0 "
                f"can hold {MAX_ACTIONS:,} at most. Split them with --groups"
            )
        net = task.network(settings.network, self.encoder.heads * actions, self.encoder)
        net.register_forward_hook(lambda _, __, q: q.unflatten(1, (-1, actions)))
        self.learner = DQN(net, settings.learner, self.device)
        self.learner.reward_unit = task.reward_unit(settings.learner.gamma)
        settings.init.apply(self.learner, self.name)
        self.asked: dict[str, Message] = {}
        self.pending: dict[str, Any] = {}  # The last round's input, mask, action and order.
        self.owes_lesson = False
        super().setup()

    @override
    def on_request(self, message: Message) -> None:
        if message.sender not in self.group:
            super().on_request(message)
            return
        self.asked[message.sender] = message
        if len(self.asked) == len(self.group):
            self._learn()  # The timer may be behind these requests, and must not fall a round late.
            self._decide([self.asked.pop(name) for name in self.group])
            self.after(0)

    @override
    def on_timer(self, content: None) -> None:
        self._learn()

    @override
    def actor(self, nets: list[Any]) -> GroupActor:
        """With only its own network, it is scored as if every group played like it."""
        return GroupActor(nets * (len(groups(self)) // len(nets)), encoder=self.encoder)

    def explore(self, moves: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """The moves to make, [games, collectors], given the best ones and any action masks."""
        settings = self.settings.epsilon
        allowed = self.encoder.moves[0] if masks is None else masks
        epsilon, together = settings.after(self.episodes, self.steps), not settings.each_collector
        return epsilon_greedy(moves, allowed, epsilon, self.rng, together)

    def _decide(self, requests: list[Message]) -> None:
        news, encoder = [request.content for request in requests], self.encoder
        views = np.stack([told["view"] for told in news])
        inputs, arranged = encoder(views)
        moves = encoder.best_moves(self.learner.values(inputs), arranged.masks)
        moves = self.explore(moves, arranged.masks)
        for request, own in zip(requests, arranged.real_moves(moves).T, strict=True):
            self.reply(request, own.astype(np.int16))
        allowed = None if arranged.masks is None else encoder.joint_mask(arranged.masks)
        if self.pending:
            self._remember(news, inputs, allowed)
        action = np.ravel_multi_index(tuple(moves.T), encoder.moves)
        self.pending = {"observation": inputs, "allowed": allowed}
        self.pending |= {"action": action, "order": arranged.order}

    def _remember(self, news: list[Any], inputs: np.ndarray, allowed: np.ndarray | None) -> None:
        before, first, following = self.pending, news[0], inputs.copy()
        masks = None if allowed is None else (before["allowed"], allowed.copy())
        if len(first["last"]):  # There `inputs` already shows the next episode.
            following[first["ended"]], arranged = self.encoder(np.stack([x["last"] for x in news]))
            if masks and arranged.masks is not None:
                masks[1][first["ended"]] = self.encoder.joint_mask(arranged.masks)
        rewards = np.stack([told["reward"] for told in news], axis=1)
        rewards = np.take_along_axis(rewards, before["order"], axis=1)[:, : self.encoder.heads]
        step = before["action"], rewards, first["ended" if self.shows_clock else "terminated"]
        batch = transitions(before["observation"], *step, following, masks)
        self.learner.remember(batch, first["valid"], first["ended"])
        self.count(rewards.sum(axis=1), first["ended"])
        self.owes_lesson = True

    def _learn(self) -> None:
        if self.owes_lesson:
            self.owes_lesson = False
            self.after_learning(self.learner.practise(self.rng))
