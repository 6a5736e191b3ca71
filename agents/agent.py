"""The class that every agent extends."""

import fnmatch
import json
import math
import time
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel

from ..broker import Message
from ..broker.message import AWAITED
from ..broker.protocol.envelopes import SERVICE
from ..broker.protocol.frames.agent import MetricsRow, PolicyFile
from ..broker.protocol.records import attributes_of, set_attributes
from . import policy
from .budget import Budget
from .runtime.context import Context
from .settings import Section
from .source.spawning import spawn_request

_ROUTINE_ANSWERS = {"inform", "agree", "confirm"}
_BAD_NEWS = {"refuse", "failure", "not-understood"}
CONTEXT = "_Agent__context"  # So that a subclass may have a `_context` of its own.


class Agent:
    """Reacts to one message at a time. Override the hooks you need; none may wait for an agent."""

    Settings: ClassVar[type[BaseModel]] = Section
    """Override with a nested pydantic model. Its checked values become `self.settings`."""

    name: str
    settings: Any
    device: str
    budget: Budget
    rng: np.random.Generator
    __context: Context
    _fixtures: dict[str, Any]

    # Hooks

    def setup(self) -> None:
        """Runs in each new process, before its state is loaded. It may subscribe, but not send."""

    def on_start(self) -> None:
        """Runs once, when every agent is ready: not again after a swap or from a checkpoint."""

    def on_resume(self) -> None:
        """Runs when `resume` raises the budget of a finished run."""

    def on_inform(self, message: Message) -> None:
        """Runs for each inform. A publication has a `topic`."""

    def on_request(self, message: Message) -> None:
        """Runs for each request. Answer it with `reply`, now or from a later call."""
        self.on_message(message)

    def on_reply(self, message: Message) -> None:
        """Runs for an answer to something that this agent sent."""
        if message.performative in _BAD_NEWS:
            print(f"{message.performative} from {message.sender}: {message.content}")
        elif message.performative not in _ROUTINE_ANSWERS:
            self.on_message(message)

    def on_message(self, message: Message) -> None:
        """Runs for any other performative."""
        if message.performative not in _BAD_NEWS:
            reason = f"{self.name} does not handle {message.performative}"
            self.reply(message, reason, "not-understood")

    def on_timer(self, content: Any) -> None:
        """Runs when a timer is due."""

    def on_membership(self, joined: list[str], left: list[str]) -> None:
        """Runs when other agents have come or gone. `peers` already agrees with it."""

    def on_stop(self) -> None:
        """Runs after the run's last checkpoint, so it changes no state. It may log and save."""

    # Actions

    def inform(
        self, to: str, content: Any, *, conversation_id: str | None = None, **fields: Any
    ) -> Message:
        """Tells one agent. `fields` are FIPA's, such as `ontology`."""
        return self.__context.post_inform(self.name, to, content, None, conversation_id, fields)

    def request(self, to: str, content: Any, **fields: Any) -> Message:
        """Asks one agent. Its answer, or a `failure`, comes to `on_reply`."""
        if not fields:
            return self.__context.post_request(self.name, to, content)
        return self.send("request", to, content, **fields)

    def publish(
        self, topic: str, content: Any, *, conversation_id: str | None = None, **fields: Any
    ) -> Message:
        """Tells every agent that subscribes to the topic."""
        return self.__context.post_inform(self.name, None, content, topic, conversation_id, fields)

    def send(self, performative: str, to: str, content: Any, **fields: Any) -> Message:
        """Sends any FIPA act. It gets a `reply_with` and a `conversation_id` unless given them."""
        label = self.__context.label()
        fields["reply_with"] = fields.get("reply_with") or label
        fields["conversation_id"] = fields.get("conversation_id") or label
        return self.__context.post(Message(performative, self.name, to, content, **fields))

    def reply(
        self, message: Message, content: Any, performative: str = "inform", **fields: Any
    ) -> Message:
        """Answers a message, now or from a later call."""
        answer = message.answer(self.name, performative, content)
        if performative not in _ROUTINE_ANSWERS and performative not in _BAD_NEWS:
            fields.setdefault("reply_with", self.__context.label())  # It may be answered in turn.
        return self.__context.post(answer._replace(**fields) if fields else answer)

    def ask(
        self,
        names: Iterable[str],
        content: Any,
        then: Callable[[dict[str, Message]], Any],
        within: float | None = None,
        performative: str = "request",
        **fields: Any,
    ) -> None:
        """Asks them all, and calls the method `then` once, with each one's answer by its name.

        One who is late or gone has a `failure`.
        """
        context = self.__context
        context.check_open()
        method = context.waiting.callbacks.name_of_method(then)
        if within is not None:
            if not 0 <= within < 1e9:
                raise ValueError(f"`within` is a number of seconds, not {within!r}")
            fields["reply_by"] = time.time() + within
        fields.setdefault("conversation_id", context.label())
        names = dict.fromkeys([names] if isinstance(names, str) else names)
        asked = {AWAITED + context.label(): name for name in names}
        for label, name in asked.items():
            context.post(
                Message(performative, self.name, name, content, reply_with=label, **fields)
            )
        if asked:
            context.waiting.expect(asked, method)
        else:
            context.waiting.call_with_nothing(context.number(), method)

    def background(
        self, function: Callable[..., Any], *args: Any, then: Callable[[Any], Any]
    ) -> None:
        """Runs a blocking or async function beside the hooks, and calls the method `then`.

        That gets the result or the exception. In a new process, an unfinished job runs again.
        """
        context = self.__context
        context.check_open()
        method = context.waiting.callbacks.name_of_method(then)
        context.waiting.submit(context.number(), method, function, args)

    def advertise(self, service: str, is_offered: bool = True) -> None:
        """Lists this agent in the yellow pages, which `peers(service=…)` reads."""
        self.__context.subscribe(SERVICE + service, is_offered)

    def spawn(self, name: str, kind: type[Agent], /, **settings: Any) -> None:
        """Starts another agent, whose mail is kept from now on. If it cannot start, this one gets
        a `failure`."""
        self.__context.post(spawn_request(self, name, kind, settings))

    def leave(self) -> None:
        """Once this hook has returned, the agent is no longer part of the run. `on_stop` runs."""
        self.__context.check_open()
        self.__context.when_leaving()

    def subscribe(self, topic: str) -> None:
        """That topic's publications come to `on_inform` from now on."""
        self.__context.subscribe(topic, True)

    def unsubscribe(self, topic: str) -> None:
        self.__context.subscribe(topic, False)

    def after(self, seconds: float, content: Any = None) -> int:
        """Sets a timer. `after(0)` queues behind waiting messages, to drive a loop."""
        return self.__context.set_timer(seconds, content)

    def cancel(self, timer: int) -> None:
        """Takes back a timer, by the number that `after` returned."""
        self.__context.timers.pop(timer, None)

    def log(self, **metrics: Any) -> None:
        """Adds a row to `metrics.jsonl`. The last value of each key enters the summary."""
        row = json.dumps(_plain(metrics), ensure_ascii=False).encode(errors="replace")
        self.__context.report(MetricsRow(row))

    def save_policy(self, net: Any, actions: policy.Actions | None = None) -> None:
        """Writes the weights of a torch module into the run folder, and how it is to act."""
        card = {"policy": self.policy_name, "net": policy.path_to(net, self), "names": self.peers()}
        card |= {"actions": actions} if actions else {}
        self.__context.report(PolicyFile(*policy.export(net), card))

    def finish(self) -> None:
        """Cancels this agent's timers. It still answers messages."""
        self.__context.timers.clear()
        self.__context.finished = True

    def peers(self, pattern: str = "*", service: str | None = None) -> list[str]:
        """The agents that match a glob, this one included, with `x-2` before `x-10`."""
        context = self.__context
        return fnmatch.filter(
            context.names if service is None else context.offering(service), pattern
        )

    @property
    def run_seconds(self) -> float:
        """The run's clock, which `budget.seconds` is measured on."""
        return time.monotonic() - self.__context.started

    # State

    def state_dict(self) -> Any:
        """All of this agent's own attributes. Override it with `load_state_dict` to choose."""
        return own_attributes(self)

    def load_state_dict(self, saved: Any, /) -> None:
        set_attributes(self, self.__context.adopt(saved))

    def fixtures(self, **attributes: Any) -> None:
        """Sets attributes that `setup` makes anew each time, so they are no part of the state."""
        self._fixtures = getattr(self, "_fixtures", {}) | attributes
        set_attributes(self, attributes)

    # Saved policies

    @classmethod
    def as_policy(cls, agents: list[Any], nets: list[Any]) -> policy.Policy:
        """What `load_policy` returns, given the agents that saved it, rebuilt with their nets."""
        return policy.Policy(nets[0])

    @property
    def policy_name(self) -> str:
        """The name to give `load_policy`. Agents that share one are loaded together."""
        return self.name


def attach(
    agent: Agent,
    context: Context,
    settings: BaseModel,
    device: str,
    budget: Budget,
    rng: np.random.Generator,
) -> None:
    """Gives an agent all that it has before its `setup`."""
    agent.fixtures(name=context.name, settings=settings, device=device, budget=budget, rng=rng)
    agent.fixtures(**{CONTEXT: context})


def context_of(agent: Agent) -> Context:
    return agent._fixtures[CONTEXT]


def own_attributes(agent: Agent) -> dict[str, Any]:
    """All but its fixtures."""
    fixtures = agent._fixtures
    return {
        key: value
        for key, value in attributes_of(agent).items()
        if key != "_fixtures" and (key not in fixtures or value is not fixtures[key])
    }


def _plain(value: Any) -> Any:
    """As strict JSON has it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, int) and abs(value) >= 2**63:
        return float(value)
    if not isinstance(value, float | int | str | None):
        raise TypeError(f"cannot log a {type(value).__name__}: use numbers, text, lists or dicts")
    return None if isinstance(value, float) and not math.isfinite(value) else value
