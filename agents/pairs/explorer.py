"""The half of a pair that plays and learns."""

from typing import Annotated, Any, override

import numpy as np

from ...broker import Message
from ...nets import DQN, Batch, DQNSettings, NetworkSettings, join
from ..agent import Agent
from ..policy import Policy
from ..rl.exploration import Epsilon, best
from ..rl.external import External, unless_named
from ..rl.world import content_of
from ..settings import Section
from .falls import TOPIC, Known, Transition, to_batch, to_rows
from .paper import accuracy, stay_transitions
from .settings import Goal, Round, Rules, Sharing
from .tasks import BorderTask, ExternalTask

SAVE_EVERY = 10  # Evaluations between saves of the policy.


class Explorer(Agent):
    """Learns by DQN, tells all accumulators of its falls, and asks its own for the others'.

    It departs from the paper in sending a round's falls as one inform, even when there are none,
    so that an accumulator can tell when it has them all.
    """

    class Settings(Section):
        env: Annotated[External | Rules, unless_named(Rules)] = Rules()
        play: Round = Round()
        falls: Sharing = Sharing()
        epsilon: Epsilon = Epsilon()
        network: NetworkSettings = NetworkSettings()
        learner: DQNSettings
        goal: Goal = Goal()

    settings: Settings
    task: BorderTask | ExternalTask
    judge: Policy

    @override
    def setup(self) -> None:
        settings, env = self.settings, self.settings.env
        task = (
            ExternalTask(env, settings.falls, settings.play)
            if isinstance(env, External)
            else BorderTask(env)
        )
        scale = settings.learner.reward_scale / task.reward_unit(settings.learner.gamma)
        learning = settings.learner.model_copy(update={"reward_scale": scale})
        self.learner = DQN(task.network(settings.network), learning, self.device)
        self.fixtures(task=task, judge=task.judge(self.learner.policy))
        self.shield = task.shield(settings.falls)
        self.kol = Known()
        self.told = Known()  # With `share = "all"`, what is no longer new.
        self.round = self.cursor = self.episodes = self.steps = 0
        self.counts = {"falls": 0, "repeated_falls": 0, "falls_from_others": 0}
        self.returns: list[float] = []
        self.accuracy: float | None = None
        self.evaluations = self.evaluated_at = 0
        self.solved_at: int | None = None
        self.held_since = 0  # This and `evaluated_at` are in the goal's unit.
        self.between_rounds: dict[str, Any] | None = None

    @override
    def on_start(self) -> None:
        self._ask()

    @override
    def on_reply(self, message: Message) -> None:
        self.between_rounds = content_of(message)
        self._go_on()

    @override
    def on_resume(self) -> None:
        self._go_on()

    @override
    def on_request(self, message: Message) -> None:
        self.reply(message, self._tally())

    @override
    def on_stop(self) -> None:
        if self.evaluated_at != self._progress or not self.evaluations:
            self._evaluate()
        self.save_policy(self.learner.policy)

    def explore(self, q: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """One action for each game, from values and permissions, both [games, actions]."""
        epsilon = self.settings.epsilon.after(self.episodes, self.steps)
        wanders = self.rng.random((len(q), 1)) < epsilon
        return best(np.where(wanders, self.rng.random(q.shape), q), allowed)

    def act(self, observation: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """`explore`, inside the shield and the paper's rule for states in the KOL."""
        q, rules = self.learner.values(observation), self.settings.falls
        costs = np.full(q.shape, np.nan)
        for row, state in zip(costs, observation, strict=True):
            for action, reward in self.kol.rewards(state).items():
                row[action] = reward
        fatal, games, allowed = ~np.isnan(costs), np.arange(len(q)), legal
        if rules.shield and fatal.any():
            allowed = self.shield.allowed(costs, legal, best(q, legal), self.rng)
        action = _checked(self.explore(q.copy(), allowed.copy()), *q.shape)
        overruled = ~allowed[games, action] | (fatal.any(axis=1) & (not rules.explore_known_states))
        return np.where(overruled, best(q, allowed), action)

    def minibatch(self, ffol: Batch) -> Batch:
        rules, known = self.settings.falls, self.kol.transitions if self.shield.certain else []
        picks = self.rng.integers(len(known), size=rules.rehearse) if known else ()
        rehearsed = to_batch([known[pick] for pick in picks])
        return join(
            self.learner.sample(self.rng), rehearsed, ffol if rules.join_minibatches else {}
        )

    @classmethod
    @override
    def as_policy(cls, agents: list[Explorer], nets: list[Any]) -> Policy:
        return agents[0].judge

    @property
    def _progress(self) -> int:
        return self.episodes if self.settings.goal.unit == "episodes" else self.steps

    def _ask(self) -> None:
        accumulator = self.name.replace("explorer", "accumulator")
        self.request(accumulator, {"known": self.cursor, "round": self.round}, ontology=TOPIC)

    def _go_on(self) -> None:
        """Every explorer decides from the same figures, so all stop after the same round."""
        if not (answer := self.between_rounds):
            return
        if self._is_over(**answer["slowest"]):
            self.finish()
            return
        self.between_rounds, self.cursor, self.round = None, answer["known"], answer["round"] + 1
        falls = self._play(self._learn_of(answer["falls"]))
        every = self.settings.goal.evaluate_every
        if self._progress // every > self.evaluated_at // every:
            self._evaluate()
        held = -1 if self.solved_at is None else self.evaluated_at - self.held_since
        progress = {"episodes": self.episodes, "steps": self.steps, "held": held}
        report = {"round": self.round, "falls": falls}
        self.publish(TOPIC, report | {"progress": progress | {"seconds": self.run_seconds}})
        self._ask()

    def _is_over(self, episodes: int, steps: int, seconds: float, held: int) -> bool:
        if self.budget:
            return self.budget.is_spent(episodes, steps, seconds)
        goal = self.settings.goal
        done = episodes if goal.unit == "episodes" else steps
        return episodes > 0 and (held >= goal.hold or done >= goal.give_up_after)

    def _learn_of(self, ffol: list[Transition]) -> Batch:
        new_falls = self.kol.extend([transition for transition in ffol if transition["fell"]])
        self.counts["falls_from_others"] += len(new_falls)
        self.shield.see_falls(ffol)
        # Where luck decides, others' falls without their narrow escapes would skew the odds.
        if batch := to_batch(ffol if self.shield.certain else []):
            self.learner.replay.add(batch)
        return batch

    def _play(self, ffol: Batch) -> list[Transition]:
        """One round of episodes. Returns what to tell the accumulators."""
        games, learner, news = self.settings.play.games, self.learner, []
        (observation, legal), total = self.task.games.begin(games, self.rng), 0.0
        while len(observation):
            action = self.act(observation, legal)
            step = self.task.games.step(action)
            batch = {"observation": observation, "action": action, "reward": step.reward}
            batch |= {"terminated": step.terminated, "next": step.observation, "fell": step.fell}
            if self.task.has_masks:
                batch |= {"allowed": legal, "next_allowed": step.allowed}
            news += self._remember(batch)
            every = self.settings.play.steps_per_update or len(action)
            for _ in range(learner.updates_due * ((self.steps % every + len(action)) // every)):
                self._update(self.minibatch(ffol), measure=bool(step.ended.all()))
            self.steps += len(action)
            observation, legal = step.observation[~step.ended], step.allowed[~step.ended]
            total += step.reward.sum()
        self.episodes += games
        self.returns.append(float(total) / games)
        learner.count_episodes(games)
        return news

    def _remember(self, batch: Batch) -> list[Transition]:
        share, falls = self.settings.falls.share, to_rows(batch, batch["fell"])
        self.learner.replay.add(batch)
        self.counts["falls"] += len(falls)
        self.counts["repeated_falls"] += sum(
            fall["action"] in self.kol.rewards(fall["observation"]) for fall in falls
        )
        self.shield.see_steps(batch, self.kol)
        self.shield.see_falls(falls)
        if share in ("self", "falls", "all"):
            self.kol.extend(falls)
        if share == "all":
            return self.told.extend(to_rows(batch, np.ones_like(batch["fell"])))
        return falls if share in ("peers", "falls") else []

    def _update(self, batch: Batch, measure: bool) -> None:
        stay = stay_transitions(batch, self.settings.falls.stay_target)
        self.learner.update(join(batch, stay))
        if measure and not self.task.has_masks:
            self.accuracy = accuracy(self.learner, batch, stay)

    def _evaluate(self) -> None:
        result = self.task.examine(self.judge, self.steps)
        if not self.task.is_reached(result, self.settings.goal):
            self.solved_at = None
        elif self.solved_at is None:
            self.solved_at, self.held_since = self.episodes, self._progress
        self.log(
            **{key: result[key] for key in ("score", "of_optimum") if key in result},
            evaluation_falls=result["falls"],
            mean_return=np.mean(self.returns) if self.returns else None,
            accuracy=self.accuracy,
            **self._tally(),
        )
        self.returns, self.evaluated_at = [], self._progress
        if self.evaluations % SAVE_EVERY == 0:
            self.save_policy(self.learner.policy)
        self.evaluations += 1

    def _tally(self) -> dict[str, Any]:
        progress = {"episodes": self.episodes, "steps": self.steps, "solved_at": self.solved_at}
        return progress | self.counts | {"known_falls": len(self.kol)}


def _checked(actions: Any, games: int, choices: int) -> np.ndarray:
    actions = np.asarray(actions)
    if actions.shape != (games,) or not all(a in range(choices) for a in actions.tolist()):
        raise ValueError(f"explore must return {games} actions below {choices}, not {actions}")
    return actions.astype(np.int64)
