"""Scoring an actor on a task, and the saved policy that is made of the two."""

import sys
from collections.abc import Iterator
from typing import Any, Self, override

import numpy as np

from ....broker.errors import BadInput
from ....envs import BatchedEnv, TimeStep
from ....envs.episodes import Move, play, tally
from ....envs.rendering import Scene
from ...policy import Actions, Policy
from ...source.loading import trying
from ..tasks import Task
from .actors import Actor, Memory


def moves(games: BatchedEnv, actor: Actor, memory: Memory) -> Iterator[Move]:
    for move in play(games, lambda step, _: actor.act(step, memory)):
        yield move
        if move.after.ended.any():
            memory.keep(~move.after.ended)


def evaluate(
    task: Task, actor: Actor, games: int | None, seed: int, most_steps: float = np.inf
) -> dict[str, Any]:
    """On fresh games. No further batch of them is begun once `most_steps` have been played."""
    memories: list[Memory] = []

    def played() -> Iterator[Iterator[Move]]:
        for batch, memory in _batches(task, actor, games, seed):
            memories.append(memory)
            yield moves(batch, actor, memory)

    episodes = tally(played(), task.count, most_steps)
    return task.score(episodes) | actor.score(episodes, memories)


def transcript(task: Task, actor: Actor, games: int, seed: int) -> dict[str, np.ndarray]:
    """A row for each step of the games that `evaluate` plays, in order of game and step."""
    rows, first = [], 0
    for batch, memory in _batches(task, actor, games, seed):
        for games_left, before, action, after in moves(batch, actor, memory):
            if not (talk := memory.talk()):
                raise BadInput("this policy does not talk while it plays, so it has no messages")
            row = {"game": first + games_left, "step": before.clock, "action": action}
            row |= {key: getattr(before, key) for key in ("observation", "alive", "position")}
            rows.append({key: x.copy() for key, x in row.items()} | talk | {"reward": after.reward})
        first += batch.games
    order = np.concatenate([row["game"] for row in rows]).argsort(kind="stable")
    columns = {key: np.concatenate([row[key] for row in rows])[order] for key in rows[0]}
    return columns | {"names": np.array([*map(str, task.members.names)])}


def _batches(
    task: Task, actor: Actor, games: int | None, seed: int
) -> Iterator[tuple[BatchedEnv, Memory]]:
    rng = np.random.default_rng(seed)
    for batch in task.evaluation_games(games, rng):
        yield batch, actor.begin(rng.spawn(1)[0])


class TaskPolicy(Policy):
    """It takes the environment's own observations, and gives its own actions."""

    def __init__(self, task: Task, actor: Actor, most_steps: float = np.inf) -> None:
        """`most_steps` bounds an evaluation that names no number of games."""
        super().__init__(next(net for net in actor.nets if net is not None))
        self.task, self.actor, self._most_steps = task, actor, most_steps
        self.reset(0)
        task.release()

    @override
    def reset(self, seed: int | None = None) -> None:
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self._memory, self._clock, self._age = self.actor.begin(self._rng), 0, 0

    @override
    def __call__(self, observation: Any, infos: Any = None) -> Any:
        step = self.task.read(observation, infos)
        step = step if step.clock.any() else step._replace(clock=step.clock + self._clock)
        if step.age.size:  # An observation shows only who is new.
            self._age = (self._age + 1) * (step.age > 0)
            step = step._replace(age=self._age)
        self._clock += 1
        return self.actor.own(self.task.write(self.actor.act(step, self._memory), observation))

    @override
    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        most = np.inf if games else self._most_steps
        with trying("play the environment"):
            result = evaluate(self.task, self.actor, games, seed, most)
        self.task.release()
        while self.task.notices:
            print(self.task.notices.pop(0), file=sys.stderr)
        return result | {"actions": "sampled" if self.actor.samples else "greedy"}

    @override
    def messages(self, games: int, seed: int = 0) -> dict[str, np.ndarray]:
        with trying("play the environment"):
            found = transcript(self.task, self.actor, games, seed)
        self.task.release()
        return found

    @override
    def optimum(self) -> float | None:
        return self.task.optimum()

    @override
    def acting(self, actions: Actions) -> Self:
        return self.as_saved([actions])

    @override
    def as_saved(self, ways: list[Actions]) -> Self:
        actor = self.actor.acting([way == "sampled" for way in ways])
        return type(self)(self.task, actor, self._most_steps)

    @override
    def over(self, **links: Any) -> Policy:
        actor = self.actor.over(**links)
        return type(self)(self.task, actor, self._most_steps) if actor else super().over(**links)

    @override
    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        task, rng, total, shown = self.task, np.random.default_rng(seed), 0.0, list[Scene]()
        memory = self.actor.begin(rng.spawn(1)[0])

        def act(step: TimeStep, _: np.ndarray) -> np.ndarray:
            actions, attention = self.actor.act(step, memory), memory.attention()
            shown.append(task.scene(game, step, total, None if attention is None else attention[0]))
            return actions

        with trying(f"draw {task.name}"):
            game = task.game_to_show(rng)
            for move in play(game, act):
                yield shown.pop()
                total += task.shared_return(move.after.reward)[0]
                if move.after.ended[0]:
                    yield task.scene(game, move.after, total, None)
