"""The agent of a pair that plays and learns."""

from typing import Annotated, Any, override

import numpy as np

from ...broker import Message
from ...broker.errors import BadInput
from ...envs import TimeStep
from ...envs.border import Rules
from ...envs.episodes import Move, play
from ...nets import DQN, Batch, DQNSettings, NetworkSettings, join
from ...nets.algorithms.exploration import Repeats, best
from ...nets.algorithms.multi_step import MultiStep
from ...nets.replay import transitions
from ..agent import Agent
from ..policy import Policy
from ..rl.external import External, unless_named
from ..rl.policies.actors import Actor
from ..rl.policies.evaluation import TaskPolicy, evaluate
from ..rl.policies.init import Init
from ..rl.tasks import Task, make_task
from ..rl.tasks.falls import HOW_TO_FALL, is_unmarked
from ..rl.world import announce, content_of
from ..settings import Section
from .discount import NO_WIN, best_win, discount_for, pays_only_at_the_end
from .falls import TOPIC, Known, Transition, to_batch, to_rows
from .paper import accuracy, stay_transitions
from .settings import Exploration, Goal, Round, Sharing
from .shield import Shield

EVALUATION_STEPS = 10_000  # The last evaluation begins no games after so many.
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
        epsilon: Exploration = Exploration()
        network: NetworkSettings = NetworkSettings()
        learner: DQNSettings
        goal: Goal = Goal()
        init: Init = Init()

    settings: Settings
    task: Task
    repeats: Repeats
    multi_step: MultiStep

    @override
    def setup(self) -> None:
        settings, falls = self.settings, self.settings.falls
        self.fixtures(task=(task := make_task(settings.env, settings.play, falls.rule)))
        multi_step = MultiStep(settings.play.steps_per_transition, settings.learner.gamma)
        self.fixtures(repeats=Repeats(settings.epsilon.most_repeats), multi_step=multi_step)
        if settings.learner.centre_rewards and settings.play.steps_per_transition > 1:
            raise BadInput("learner.centre_rewards needs play.steps_per_transition = 1")
        self.shield = Shield.for_task(task, falls.certain)
        if is_unmarked(task.fall_rule) and falls.share != "none":
            raise BadInput(f'{task.name} does not mark its falls in info["fall"]. {HOW_TO_FALL}')
        net = task.network(settings.network, task.members.most_actions)
        self.learner = DQN(net, settings.learner, self.device)
        self.learner.reward_unit = task.reward_unit(settings.learner.gamma)
        settings.init.apply(self.learner, self.name)
        self.shows_clock = task.shows_clock
        self.best_win = NO_WIN
        announce(self, task)
        self.kol = Known()
        self.told = Known()  # With `share = "all"`, what is no longer new.
        self.round = self.cursor = self.episodes = self.steps = 0
        self.counts = {"falls": 0, "repeated_falls": 0, "falls_from_others": 0}
        self.returns: list[float] = []
        self.accuracy: float | None = None
        self.loss: float | None = None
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
        self.save_policy(self.learner.policy)
        if self.evaluated_at != self._progress or not self.evaluations:
            self._evaluate()

    def explore(self, q: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """One action for each game, from values and permissions, both [games, actions]."""
        epsilon = self.settings.epsilon.after(self.episodes, self.steps)
        return self.repeats.choose(q, allowed, epsilon, self.rng)

    def act(self, observation: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """`explore`, inside the shield and the paper's rule for states in the KOL."""
        q, rules = self.learner.values(observation), self.settings.falls
        costs = np.full(q.shape, np.nan)
        for row, state in zip(costs, observation, strict=True):
            for action, reward in self.kol.rewards(state).items():
                row[action] = reward
        fatal, games, allowed = ~np.isnan(costs), np.arange(len(q)), legal
        self.multi_step.greedy = greedy = best(q, legal)
        if rules.shield and fatal.any():
            allowed = self.shield.allowed(costs, legal, greedy, self.rng)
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
        return TaskPolicy(agents[0].task, Actor(nets), EVALUATION_STEPS)

    @property
    def _progress(self) -> int:
        return self.episodes if self.settings.goal.unit == "episodes" else self.steps

    @property
    def _chooses_gamma(self) -> bool:
        is_given = "gamma" in self.settings.learner.model_fields_set
        return not is_given and pays_only_at_the_end(self.task.survey)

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
            self._evaluate(EVALUATION_STEPS // 4)
        held = -1 if self.solved_at is None else self.evaluated_at - self.held_since
        progress = {"episodes": self.episodes, "steps": self.steps, "held": held}
        report = {"round": self.round, "falls": falls}
        self.publish(TOPIC, report | {"progress": progress | {"seconds": self.run_seconds}})
        self._ask()
        announce(self, self.task)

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
        games, learner, news, total = self.settings.play.games, self.learner, [], 0.0
        size = self.task.most_at_once(games)
        if self._chooses_gamma:
            # With luck, the best win says little of how long the best way is.
            win = self.best_win if self.shield.certain else NO_WIN
            learner.gamma = self.multi_step.gamma = discount_for(win)
        for _ in range(games // size):
            self.repeats.begin(size)
            for move in play(self.task.games(size, self.rng), self._act_on):
                self.repeats.keep(~move.after.ended)
                batch = self._transitions(move)
                learner.replay.add(self.multi_step.push(batch, move.rows, move.after.ended))
                news += self._remember(batch)
                count = len(move.rows)
                every = self.settings.play.steps_per_update or count
                for _ in range(learner.updates_due * ((self.steps % every + count) // every)):
                    self._update(self.minibatch(ffol), measure=bool(move.after.ended.all()))
                self.steps += count
                total += move.after.reward.sum()
                self.best_win = best_win(self.best_win, move.after)
        self.episodes += games
        self.returns.append(float(total) / games)
        learner.count_episodes(games)
        return news

    def _act_on(self, step: TimeStep, _: np.ndarray) -> np.ndarray:
        return self.act(step.observation[:, 0], step.mask[:, 0])[:, None]

    def _transitions(self, move: Move) -> Batch:
        before, after = move.before, move.after
        masks = (before.mask[:, 0], after.mask[:, 0]) if self.task.has_masks else None
        is_final = after.ended if self.shows_clock else after.terminated
        step = move.action[:, 0], after.reward[:, 0], is_final
        batch = transitions(before.observation[:, 0], *step, after.observation[:, 0], masks)
        return batch | {"fell": after.info["fall"] > 0}

    def _remember(self, batch: Batch) -> list[Transition]:
        share, falls = self.settings.falls.share, to_rows(batch, batch["fell"])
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
        self.loss = self.learner.update(join(batch, stay))
        if measure and not self.task.has_masks:
            self.accuracy = accuracy(self.learner, batch, stay)

    def _evaluate(self, most_steps: int = EVALUATION_STEPS) -> None:
        """It takes no longer than training has, and each time on new games."""
        if self.evaluations % SAVE_EVERY == 0:
            self.save_policy(self.learner.policy)
        actor, most = Actor([self.learner.policy]), min(self.steps, most_steps)
        try:
            result = evaluate(self.task, actor, None, 2**32 + self.steps, most)
        except Exception:
            self.save_policy(self.learner.policy)
            raise
        if not self.settings.goal.is_reached(result, self.task.threshold):
            self.solved_at = None
        elif self.solved_at is None:
            self.solved_at, self.held_since = self.episodes, self._progress
        self.log(
            **{key: result[key] for key in ("score", "of_optimum") if key in result},
            evaluation_falls=result["falls"],
            mean_return=np.mean(self.returns) if self.returns else None,
            accuracy=self.accuracy,
            loss=self.loss,
            **({"gamma": self.learner.gamma} if self._chooses_gamma else {}),
            **self._tally(),
        )
        self.returns, self.evaluated_at = [], self._progress
        self.evaluations += 1

    def _tally(self) -> dict[str, Any]:
        progress = {"episodes": self.episodes, "steps": self.steps, "solved_at": self.solved_at}
        return progress | self.counts | {"known_falls": len(self.kol)}


def _checked(actions: Any, games: int, choices: int) -> np.ndarray:
    actions = np.asarray(actions)
    if actions.shape != (games,) or not all(a in range(choices) for a in actions.tolist()):
        raise ValueError(f"explore must return {games} actions below {choices}, not {actions}")
    return actions.astype(np.int64)
