"""A world, which holds games, and a player, which answers it. They go round by round."""

from typing import Annotated, Any, ClassVar, override

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from ...broker import Message
from ...broker.errors import BadInput
from ...broker.protocol.frames.agent import Notice
from ...envs import BatchedEnv, TimeStep
from ..agent import Agent, context_of
from ..budget import Budget
from ..settings import Section
from ..source.loading import trying
from .tasks import Task, make_task

PROGRESS = "progress"
_MESSAGE_BYTES = 255 << 20  # Just within the codec's limit.


class Play(Section):
    games: PositiveInt = 1024
    """How many are played side by side, in all worlds together. A round is one step of each."""
    steps: PositiveInt = 5_000_000
    """With no budget, the run ends after this many."""
    members: PositiveInt | None = None
    """How many agents an external environment has. `up` finds that out."""
    horizon: PositiveInt | None = None
    """Where an external game is truncated, if it has not ended by itself."""


class TeamPlay(Play):
    rollout: PositiveInt = 16
    """How many steps a trainer gets at a time."""
    stagger: NonNegativeInt = 0
    """The games' first episodes end at even gaps over so many steps, to put them out of step."""
    joint_actions: bool = True
    """A member's discrete actions are chosen as one, as Q-values need, and not each by a head."""
    global_state: bool = False
    """Read an external environment's `state()`, for a central critic or a mixer."""
    sides: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], list[str]] = Field(default_factory=dict)
    """Each side's members, by name or glob. `up` finds them out."""


class World(Agent):
    """Asks all its players each round, and steps its share of the games once all have answered.

    Several worlds tell each other their progress, so that all stop after the same round.
    """

    PLAYERS: ClassVar[str]
    """The entry of the topology that has an agent for each member."""
    task: Task
    games: BatchedEnv

    @override
    def setup(self) -> None:
        play, everyone = self.settings.play, worlds(self)
        self.fixtures(task=(task := make_task(self.settings.env, play)))
        self.players = self.peers(f"{self.PLAYERS}-*")
        if len(self.players) != len(task.members):
            raise BadInput(
                f"the game has {len(task.members)} {self.PLAYERS}s: change [env] instead"
            )
        if play.games < len(everyone):
            raise BadInput(f"{len(everyone)} worlds need as many games: raise play.games")
        count = task.most_at_once(len(range(everyone.index(self.name), play.games, len(everyone))))
        if count > (most := max(_MESSAGE_BYTES // self.bytes_a_game(), 1)):
            task.notices.append(
                f"{task.name} has large observations, so a world plays {most} games"
            )
            count = most
        with trying("play the environment"):
            self.games = task.games(count, self.rng)
            self.see(self.games.reset(np.ones(count, bool)))
        self.over = np.zeros(count, bool)
        """The games whose next step only begins a new episode."""
        self.answers: dict[str, Any] = {}
        self.others = [name for name in everyone if name != self.name]
        self.progress: dict[int, dict[str, list[float]]] = {}  # By round, then by world.
        self.resting = False
        self.round = self.episodes = self.steps = self.restarted_games = 0
        if self.others:
            self.subscribe(PROGRESS)

    @override
    def on_start(self) -> None:
        self._ask()

    @override
    def on_reply(self, message: Message) -> None:
        if message.sender in self.players:
            self.answers[message.sender] = content_of(message)
            self._close_round()

    @override
    def on_inform(self, message: Message) -> None:
        if message.sender in self.others:
            number, *used = message.content
            self.progress.setdefault(number, {})[message.sender] = used
            self._close_round()

    @override
    def on_resume(self) -> None:
        if self.resting:
            self._go_on()

    @override
    def on_request(self, message: Message) -> None:
        self.reply(message, {"round": self.round, "episodes": self.episodes, "steps": self.steps})

    @override
    def load_state_dict(self, saved: Any, /) -> None:
        super().load_state_dict(saved)
        lost = self.games.lost_games()
        self.over, self.restarted_games = self.over | lost, self.restarted_games + int(lost.sum())
        if self.restarted_games:
            self.log(restarted_games=self.restarted_games)
        if lost.any():
            self.task.notices.append(
                f"Some games of {self.task.name} came out differently when they were replayed, so "
                "they begin again. The run will end with other weights than if it had not stopped"
            )

    def bytes_a_game(self) -> int:
        """In the largest array that it sends."""
        return self.task.members.width * self.task.members.dtype.itemsize

    def see(self, step: TimeStep) -> None:
        """Keeps what the next round needs of the games as they now stand."""
        self.views = self.task.members.views(step)

    def questions(self) -> list[Any]:
        """What each player is asked."""
        raise NotImplementedError

    def take_answers(self, answers: list[Any]) -> bool:
        """Runs once a round, before `play`. Returns whether the run may end here."""
        return True

    def play(self, answers: list[Any]) -> None:
        """Calls `advance`, and then `begin_again`."""
        raise NotImplementedError

    def advance(self, actions: np.ndarray) -> tuple[TimeStep, np.ndarray]:
        """The step, and the games in which it is valid. In the others nothing happens."""
        step, valid = self.games.step(actions), ~self.over
        if not valid.all():
            ends = {"terminated": step.terminated & valid, "truncated": step.truncated & valid}
            step = step._replace(reward=step.reward * valid[:, None], **ends)
        self.steps += len(valid)
        self.episodes += int(step.ended.sum())
        return step, valid

    def begin_again(self, step: TimeStep, which: np.ndarray) -> None:
        """Resets those games. Any other that has ended is shown for one round first."""
        which, self.over = which | self.over, step.ended & ~which
        self.see(self.games.reset(which) if which.any() else step)

    def _ask(self) -> None:
        used = [self.episodes, self.steps, self.run_seconds]
        self.progress.setdefault(self.round, {})[self.name] = used
        if self.others:
            self.publish(PROGRESS, [self.round, *used])
        for player, content in zip(self.players, self.questions(), strict=True):
            self.request(player, content, conversation_id=f"round-{self.round}")
        announce(self, self.task)

    def _close_round(self) -> None:
        has_heard = len(self.progress.get(self.round, ())) > len(self.others)
        if len(self.answers) == len(self.players) and has_heard and not self.resting:
            self.resting = self.take_answers([self.answers[name] for name in self.players])
            self._go_on()

    def _go_on(self) -> None:
        episodes, steps, seconds = zip(*self.progress[self.round].values(), strict=True)
        budget = self.budget or Budget(steps=self.settings.play.steps)
        if self.resting and budget.is_spent(int(sum(episodes)), int(sum(steps)), max(seconds)):
            self.finish()  # The answers stay, and `resume` begins with them.
            return
        del self.progress[self.round]
        self.resting, self.round = False, self.round + 1
        self.play([self.answers.pop(name) for name in self.players])
        self._ask()


class Player(Agent):
    """Stands for one member. It takes the games of all the worlds as one batch."""

    @override
    def setup(self) -> None:
        self.worlds = worlds(self)
        self.asked: dict[str, Message] = {}

    @override
    def on_request(self, message: Message) -> None:
        if message.sender not in self.worlds:
            self.on_enquiry(message)
            return
        self.asked[message.sender] = message
        if len(self.asked) == len(self.worlds):
            self.on_round()

    def on_round(self) -> None:
        """Runs once every world has asked. It ends in `answer`, now or from a later hook."""
        raise NotImplementedError

    def on_enquiry(self, message: Message) -> None:
        """Runs for a request from anyone else."""
        self.reply(message, f"{self.name} acts only for the world", "refuse")

    def question(self) -> dict[str, Any]:
        return joined([self.asked[name].content for name in self.worlds])

    def answer(self, content: Any) -> None:
        """Gives each world its own games of an array, or of a dict of arrays."""
        if len(self.worlds) == 1:
            self.reply(self.asked.pop(self.worlds[0]), content)
            return
        start = 0
        for request in map(self.asked.pop, self.worlds):
            own = slice(start, start := start + len(request.content["view"]))
            is_dict = isinstance(content, dict)
            self.reply(
                request, {k: x[own] for k, x in content.items()} if is_dict else content[own]
            )


def worlds(agent: Agent) -> list[str]:
    return agent.peers("world") or agent.peers("world-[0-9]*")


def joined(parts: list[Any]) -> Any:
    """The worlds' contents as one. Arrays have the games first, and the rest is the same in all."""
    if len(parts) > 1 and isinstance(parts[0], dict):
        return {key: joined([part[key] for part in parts]) for key in parts[0]}
    return np.concatenate(parts) if len(parts) > 1 and np.ndim(parts[0]) else parts[0]


def content_of(reply: Message) -> Any:
    """A round cannot go on without its answer, so any but an inform ends the run."""
    if reply.performative != "inform":
        raise RuntimeError(f"{reply.performative} from {reply.sender}: {reply.content}")
    return reply.content


def announce(agent: Agent, task: Task) -> None:
    """Passes the task's notices on to the user."""
    while task.notices:
        context_of(agent).report(Notice(task.notices.pop(0).encode()))
