"""The one mind of a group of collectors."""

from typing import Any

import numpy as np
from torch import nn

from ...broker import Message
from ...broker.mistakes import BadInput
from ...envs.resource import MOVES, Rules
from ...nets import DQN, DQNSettings, NetworkSettings, build_network
from ..agent import Agent
from ..exploration import Epsilon
from ..roles import Evaluation
from ..settings import Section
from .groups import groups
from .inputs import Encoder, InputSettings
from .judge import TeamPolicy, split

MAX_JOINT_ACTIONS = len(MOVES) ** 6


class Wandering(Epsilon):
    each_collector: bool = True
    """Whether ε is drawn for each collector, or once for the joint action."""


class AgentZero(Agent):
    """Receives its collectors' states, chooses their joint action, and learns it by DQN.

    It answers first and learns afterwards, while the collectors and the world take their turns.
    """

    class Settings(Section):
        env: Rules = Rules()
        inputs: InputSettings = InputSettings()
        epsilon: Wandering = Wandering()
        network: NetworkSettings = NetworkSettings()
        learner: DQNSettings
        evaluation: Evaluation = Evaluation()

    settings: Settings
    encode: Encoder
    judge: TeamPolicy

    def setup(self) -> None:
        settings, everyone = self.settings, groups(self)
        self.group = everyone[self.name]
        self.fixtures(encode=Encoder(settings.env, len(self.group), settings.inputs))
        self.learner = DQN(self._network(), settings.learner, self.device)
        # It has only its own network, so it is scored as if every group played like it.
        nets = [self.learner.policy] * len(everyone)
        self.fixtures(judge=TeamPolicy(nets, settings.env, self.encode))
        self.asked: dict[str, Message] = {}
        self.pending: dict[str, np.ndarray] = {}  # The last round's inputs, actions and order.
        self.owes_lesson = False
        self.episodes = self.steps = self.evaluated_at = 0
        self.evaluation_seed = int(self.rng.integers(2**32, 2**63))

    def on_request(self, message: Message) -> None:
        if message.sender not in self.group:
            self.reply(message, {"episodes": self.episodes, "steps": self.steps})
            return
        self.asked[message.sender] = message
        if len(self.asked) == len(self.group):
            self._learn()  # The timer may be behind these requests, and must not fall a round late.
            self._decide([self.asked.pop(name) for name in self.group])
            self.after(0)

    def on_timer(self, content: None) -> None:
        self._learn()

    def on_stop(self) -> None:
        self._evaluate(self.settings.evaluation.last_games)

    def explore(self, moves: np.ndarray) -> np.ndarray:
        """The moves to make, [games, collectors], given the best ones."""
        epsilon = self.settings.epsilon
        draws = self.rng.random(moves.shape if epsilon.each_collector else (len(moves), 1))
        wanders = draws < epsilon.after(self.episodes)
        return np.where(wanders, self.rng.integers(len(MOVES), size=moves.shape), moves)

    @property
    def policy_name(self) -> str:
        return "team"

    @classmethod
    def as_policy(cls, agents: list["AgentZero"], nets: list[Any]) -> TeamPolicy:
        return TeamPolicy(nets, agents[0].settings.env, agents[0].encode)

    def _network(self) -> nn.Module:
        """Values [B, heads, joint actions]. With `contribution`, each collector has a head."""
        size, sizes = len(self.group), self.encode.sizes
        if (actions := len(MOVES) ** size) > MAX_JOINT_ACTIONS:
            raise BadInput(
                f"{size} collectors have {actions:,} joint actions, and one Agent-0 can hold "
                f"{MAX_JOINT_ACTIONS:,} at most. Split them with --groups"
            )
        heads = size if self.settings.env.reward == "contribution" else 1
        categories = sizes if self.settings.inputs.form == "one-hot" else None
        net = build_network((len(sizes),), heads * actions, self.settings.network, categories)
        return net.append(nn.Unflatten(1, (heads, actions)))

    def _decide(self, requests: list[Message]) -> None:
        news, size = [request.content for request in requests], len(requests)
        inputs, frame = self.encode(np.stack([told["state"] for told in news]))
        moves = self.explore(split(self.learner.values(inputs).argmax(axis=1), size))
        for request, own in zip(requests, frame.real_moves(moves).T, strict=True):
            self.reply(request, own.astype(np.int8))
        if self.pending:
            self._remember(news, inputs)
        action = np.ravel_multi_index(tuple(moves.T), (len(MOVES),) * size)
        self.pending = {"observation": inputs, "action": action, "order": frame.order}

    def _remember(self, news: list[dict[str, Any]], inputs: np.ndarray) -> None:
        ended, following = news[0]["ended"], inputs.copy()
        if ended.any():  # There `inputs` already shows the next episode.
            following[ended] = self.encode(np.stack([told["last"] for told in news]))[0]
        rewards = np.stack([told["reward"] for told in news], axis=1)
        rewards = np.take_along_axis(rewards, self.pending.pop("order"), axis=1)
        outcome = {"terminated": news[0]["terminated"], "next": following}
        outcome["reward"] = rewards if self.settings.env.reward == "contribution" else rewards[:, 0]
        self.learner.replay.add(self.pending | outcome)
        self.learner.count_episodes(int(ended.sum()))
        self.steps += len(ended)
        self.episodes += int(ended.sum())
        self.owes_lesson = True

    def _learn(self) -> None:
        if not self.owes_lesson:
            return
        self.owes_lesson, evaluation = False, self.settings.evaluation
        self.learner.practise(self.rng)
        if evaluation.is_due(self.evaluated_at, self.steps):
            self._evaluate(evaluation.games)
            self.evaluated_at = self.steps

    def _evaluate(self, games: int) -> None:
        result = self.judge.evaluate(games, self.evaluation_seed + self.steps)
        self.log(episodes=self.episodes, steps=self.steps, **result)
        self.save_policy(self.learner.policy)
