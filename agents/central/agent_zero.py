"""The one mind of a group of collectors."""

import math
from typing import Annotated, Any, override

import numpy as np
from torch import nn

from ...broker import Message
from ...broker.errors import BadInput
from ...envs.resource.game import MOVES, Rules
from ...envs.spaces import MAX_ACTIONS
from ...nets import DQN, Batch, DQNSettings, NetworkSettings
from ..agent import Agent
from ..policy import Policy
from ..rl.exploration import Epsilon, best
from ..rl.external import External, unless_named
from ..rl.world import Evaluation, Play
from ..settings import Section
from .groups import groups
from .inputs import InputSettings
from .joint import best_moves, joint_mask
from .tasks import ExternalTask, ResourceTask


class Wandering(Epsilon):
    each_collector: bool = True
    """Whether ε is drawn for each collector, or once for the joint action."""


class AgentZero(Agent):
    """Receives its collectors' states, chooses their joint action, and learns it by DQN.

    It answers first and learns afterwards, while the collectors and the world take their turns.
    """

    class Settings(Section):
        env: Annotated[External | Rules, unless_named(Rules)] = Rules()
        play: Play = Play()
        inputs: InputSettings = InputSettings()
        epsilon: Wandering = Wandering()
        network: NetworkSettings = NetworkSettings()
        learner: DQNSettings
        evaluation: Evaluation = Evaluation()

    settings: Settings
    task: ResourceTask | ExternalTask
    judge: Policy

    @override
    def setup(self) -> None:
        settings, everyone = self.settings, groups(self)
        self.group = everyone[self.name]
        task = (
            ExternalTask(settings.env, settings.play, len(self.group))
            if isinstance(settings.env, External)
            else ResourceTask(settings.env, len(self.group), settings.inputs)
        )
        self.fixtures(task=task)
        scale = settings.learner.reward_scale / task.reward_unit(settings.learner.gamma)
        learning = settings.learner.model_copy(update={"reward_scale": scale})
        self.learner = DQN(self._network(), learning, self.device)
        # It has only its own network, so it is scored as if every group played like it.
        self.fixtures(judge=task.judge([self.learner.policy] * len(everyone)))
        self.asked: dict[str, Message] = {}
        self.pending: dict[str, Any] = {}  # The last round's inputs, actions and order.
        self.owes_lesson = False
        self.episodes = self.steps = self.evaluated_at = 0
        self.evaluation_seed = int(self.rng.integers(2**32, 2**63))

    @override
    def on_request(self, message: Message) -> None:
        if message.sender not in self.group:
            self.reply(message, {"episodes": self.episodes, "steps": self.steps})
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
    def on_stop(self) -> None:
        self._evaluate(self.settings.evaluation.last_games)

    def explore(self, moves: np.ndarray, masks: list[np.ndarray] | None) -> np.ndarray:
        """The moves to make, [games, collectors], given the best ones and any action masks."""
        epsilon, rng = self.settings.epsilon, self.rng
        draws = rng.random(moves.shape if epsilon.each_collector else (len(moves), 1))
        if masks:
            others = np.stack([best(rng.random(mask.shape), mask) for mask in masks], axis=1)
        else:
            others = rng.integers(len(MOVES), size=moves.shape)
        return np.where(draws < epsilon.after(self.episodes, self.steps), others, moves)

    @property
    @override
    def policy_name(self) -> str:
        return "team"

    @classmethod
    @override
    def as_policy(cls, agents: list[AgentZero], nets: list[Any]) -> Policy:
        return agents[0].task.judge(nets)

    def _network(self) -> nn.Module:
        """Values [B, heads, joint actions]. With `contribution`, each collector has a head."""
        task = self.task
        if (actions := math.prod(task.encode.moves)) > MAX_ACTIONS:
            raise BadInput(
                f"{len(self.group)} collectors have {actions:,} joint actions, and one Agent-0 "
                f"can hold {MAX_ACTIONS:,} at most. Split them with --groups"
            )
        net = task.network(task.heads * actions, self.settings.network)
        net.register_forward_hook(lambda _, __, q: q.unflatten(1, (-1, actions)))
        return net

    def _decide(self, requests: list[Message]) -> None:
        news, encode = [request.content for request in requests], self.task.encode
        inputs, frame = encode(np.stack([told["state"] for told in news]))
        moves = best_moves(self.learner.values(inputs), frame, encode.moves)
        moves = self.explore(moves, frame.masks)
        for request, own in zip(requests, frame.real_moves(moves).T, strict=True):
            self.reply(request, own.astype(np.int16))
        mask = {"allowed": joint_mask(frame.masks)} if frame.masks else {}
        if self.pending:
            self._remember(news, inputs, mask)
        action = np.ravel_multi_index(tuple(moves.T), encode.moves)
        self.pending = {"observation": inputs, "action": action, "order": frame.order, **mask}

    def _remember(self, news: list[dict[str, Any]], inputs: np.ndarray, mask: Batch) -> None:
        ended, following = news[0]["ended"], inputs.copy()
        if news[0].get("last") is not None:  # There `inputs` already shows the next episode.
            following[ended] = self.task.encode(np.stack([told["last"] for told in news]))[0]
        rewards = np.stack([told["reward"] for told in news], axis=1)
        rewards = np.take_along_axis(rewards, self.pending.pop("order"), axis=1)
        batch = self.pending | {"terminated": news[0]["terminated"], "next": following}
        batch["reward"] = rewards if self.task.heads > 1 else rewards[:, 0]
        batch |= {f"next_{key}": value for key, value in mask.items()}
        rows = news[0].get("valid", slice(None))
        self.learner.replay.add({key: column[rows] for key, column in batch.items()})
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
