"""Agents that keep their state as users do. Each takes a number in `step`, and shows `view`."""

import argparse
import array
import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import heapq
import itertools
import logging
import random
import re
import threading
import types
import typing
import uuid
import zoneinfo
from pathlib import Path

import gymnasium
import numpy as np
import pydantic
import torch
from torch import nn

from agentctl.agents import Agent
from agentctl.nets import Replay

HABITS = []


class Habit(Agent):
    def __init_subclass__(cls):
        HABITS.append(cls)

    def on_inform(self, message):
        self.step(message.content)

    def on_request(self, message):
        self.reply(message, repr(self.view()))

    def view(self):
        return sorted((key, repr(value)) for key, value in self.state_dict().items())


class OpenEpisode(Habit):
    def setup(self):
        self.log_book = {"games": [[]]}
        self.game = self.log_book["games"][0]

    def step(self, n):
        self.game.append(n)
        if n % 4 == 3:
            self.log_book["games"].append(game := [])
            self.game = game


class Node:
    def __init__(self, parent):
        self.parent, self.children, self.visits = parent, [], 0


class SearchTree(Habit):
    def setup(self):
        self.root = self.leaf = Node(None)

    def step(self, n):
        self.leaf.children.append(node := Node(self.leaf))
        self.leaf = node
        while node:
            node.visits, node = node.visits + 1, node.parent

    def view(self):
        return self.root.visits, self.root.children[0].visits


class Views(Habit):
    def setup(self):
        self.grid = np.zeros((4, 4))
        self.column, self.backwards = self.grid[:, 1], self.grid[::-1].T
        self.as_tensor = torch.from_numpy(self.grid)

    def on_start(self):
        self.flat = torch.zeros(12)
        self.corner, self.as_array = self.flat.view(3, 4)[1:, 2:], self.flat.numpy()[3:]
        self.locked = np.broadcast_to(self.column, (2, 4))

    def step(self, n):
        self.column += n
        self.backwards[0, 0] += 1
        self.as_tensor[2] *= 2
        self.corner += 1
        self.as_array[n] += 10

    def view(self):
        return super().view(), self.locked.flags.writeable


class Tables(Habit):
    def setup(self):
        self.nested = collections.defaultdict(lambda: collections.defaultdict(lambda: np.ones(2)))
        words = self.words = collections.defaultdict(lambda: len(words))

    def on_start(self):
        self.late = collections.defaultdict(list)
        self.rows = collections.defaultdict(functools.partial(np.zeros, 2))
        self.counts, self.recent = collections.Counter(), collections.OrderedDict()

    def step(self, n):
        self.nested[n % 2][n] += self.words[str(n)]
        self.late[n].append(n)
        self.rows[n] += n
        self.counts[n % 3] += 1
        self.recent[n % 3] = n
        self.recent.move_to_end(n % 3)

    def view(self):
        return re.sub(r"<function.*?0x\w+>", "", repr(super().view()))


class Slotted(Habit):
    __slots__ = ("gone", "total")

    def setup(self):
        self.total, self.gone, self.also_gone = 0, 1, 2

    def step(self, n):
        self.total += n
        if n == 1:
            del self.gone, self.also_gone


class ClassLevel(Habit):
    heard: typing.ClassVar = []
    totals: typing.ClassVar = {"sum": 0}
    handlers: typing.ClassVar = {"double": lambda n: 2 * n}
    calls = 0
    lock = None

    def on_start(self):
        self.alias = self.heard

    def step(self, n):
        self.alias.append(self.handlers["double"](n))
        self.totals["sum"] += n
        type(self).calls += 1
        type(self).lock = self.lock or threading.Lock()

    def view(self):
        return self.heard, self.totals, self.calls


class Colour(enum.Flag):
    RED = 1
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 1


Step = collections.namedtuple("Transition", "state reward")


@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Job:
    due: int
    tags: tuple = ()


class Order(pydantic.BaseModel, extra="allow"):
    price: int = 0
    items: list[int] = []
    _note: str = "none"


class Tally(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value + 1)


class Mood:
    pass


CALM = Mood()


class OwnTypes(Habit):
    def setup(self):
        self.heap, self.done, self.order, self.tally = [], set(), Order(other=1), Tally()
        self.mood, self.next = CALM, self.rest
        self.entry = collections.namedtuple("Entry", "n")
        self.entries = collections.deque(maxlen=4)

    def rest(self):
        self.next = self.work

    def work(self):
        self.next = self.rest

    def step(self, n):
        heapq.heappush(self.heap, Job(-n, (Colour.RED | Colour.BLUE, Level.LOW)))
        self.done.add(Job(n))
        self.order.items.append(n)
        self.order._note = str(n)
        self.tally[n] = n
        self.entries += [self.entry(n), Step(np.float32(n), 0.5)]
        self.next()

    def view(self):
        order = self.order, self.order._note, self.order.model_fields_set == {"other"}
        facts = Job(1) in self.done, self.mood is CALM, self.next.__name__
        return self.heap, order, self.tally, self.entries, facts


class Everyday(Habit):
    def on_start(self):
        self.ids, self.dice = itertools.count(5, 2), random.Random(1)
        self.old_dice, self.torch_dice = np.random.RandomState(1), torch.Generator().manual_seed(1)
        self.things = [
            datetime.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Rome")),
            *(datetime.date(2027, 1, 1), datetime.timedelta(1), decimal.Decimal("1.10")),
            *(uuid.UUID(int=5), Path("a"), fractions.Fraction(1, 3), 1j, range(3), slice(2)),
            *(re.compile("a+", re.I), array.array("i", [1]), bytearray(b"a"), np.dtype("i2")),
            *(torch.float16, torch.Size([1]), torch.device("cpu"), np.array([{}, None], object)),
            *(types.SimpleNamespace(a=1), argparse.Namespace(b=2), gymnasium.spaces.Discrete(3)),
            *(torch.eye(2).to_sparse(), torch.zeros(0, 2), np.zeros((0, 2)), np.array(1), max, Job),
        ]

    def step(self, n):
        draws = self.dice.random(), self.old_dice.rand(), torch.rand(1, generator=self.torch_dice)
        self.things.append((next(self.ids), draws))

    def view(self):
        return self.things


class Corridor(gymnasium.Env, gymnasium.utils.EzPickle):
    """What it inherits would bring it back as new."""

    def __init__(self):
        gymnasium.utils.EzPickle.__init__(self)
        self.place, self.action_space = 0, gymnasium.spaces.Discrete(2, seed=1)


class Connection:
    def __init__(self):
        self.lock, self.uses = threading.Lock(), 0

    def __getstate__(self):
        return self.uses

    def __setstate__(self, uses):
        self.lock, self.uses = threading.Lock(), uses


class PicklingHabits(Habit):
    def on_start(self):
        self.env, self.connection = Corridor(), Connection()

    def step(self, n):
        self.env.place += self.env.action_space.sample() + 1
        with self.connection.lock:
            self.connection.uses += 1

    def view(self):
        return self.env.place, self.connection.uses


class Reporter:
    def __init__(self, *sources):
        self.sources, self.lock = sources, threading.Lock()


class Ring:
    def __init__(self):
        self.rows, self.count = np.zeros(10_000), 0

    def state_dict(self):
        return self.rows[: self.count]

    def load_state_dict(self, rows):
        self.rows[:] = 0
        self.rows[: len(rows)], self.count = rows, len(rows)


class SharedWithFixtures(Habit):
    class Settings(pydantic.BaseModel):
        epsilon: float = 1.0

    def setup(self):
        self.seen, self.q, self.dice = [], np.zeros(3), np.random.default_rng(1)
        self.recent, self.ring = collections.deque(maxlen=2), Ring()
        self.fixtures(reporter=Reporter(self.seen, self.q, self.dice, self.recent, self.ring))
        self.also = self.reporter

    def step(self, n):
        seen, q, dice, recent, ring = self.also.sources
        seen.append(dice.random())
        recent.append(n)
        q += n
        ring.rows[ring.count : ring.count + 600], ring.count = n, ring.count + 600
        self.settings.epsilon *= 0.5

    def view(self):
        return self.seen, self.q, self.recent, self.ring.rows.sum(), self.settings.epsilon


def weights(*nets):
    return [tensor.tolist() for net in nets for tensor in net.state_dict().values()]


class Trainer(Habit):
    def setup(self):
        self.build()

    def build(self):
        self.net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        self.optimiser = torch.optim.Adam(self.net.parameters(), 0.1)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimiser, 2, 0.5)

    def loss(self):
        dtype = self.net[0].weight.dtype
        return self.net(torch.randn(5, 3, dtype=dtype)).square().mean()

    def step(self, n):
        self.last_loss = self.loss()
        self.last_loss.backward()
        if n % 2:
            self.optimiser.step()
            self.optimiser.zero_grad()
            self.schedule.step()

    def view(self):
        return weights(self.net), self.last_loss.item()


class LateTrainer(Trainer):
    def setup(self):
        pass

    on_start = Trainer.build


class LateOptimiser(Trainer):
    def on_start(self):
        self.optimiser = torch.optim.RMSprop(self.net.parameters())
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, 5)


class Surgery(Trainer):
    def step(self, n):
        if n == 0:
            self.net.double()
        if n == 1:
            self.net[1].eval()
            self.net[0].requires_grad_(False)
            self.net[2].p = 0.1
        if n == 2:
            self.net.append(head := nn.Linear(1, 2).double())
            self.optimiser.add_param_group({"params": head.parameters(), "initial_lr": 0.1})
            self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimiser, 0.5)
        super().step(n)


class Decaying(Trainer):
    def setup(self):
        self.build()
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimiser, lambda t: 1 / (1 + t))
        self.net.register_forward_hook(lambda _, __, out: 2 * out)
        self.peek = self.net[0].weight.detach()[0]

    def view(self):
        return super().view(), self.peek


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head, self.hidden = nn.LSTM(2, 2), nn.LazyLinear(1), None
        self.register_buffer("calls", torch.zeros(1), persistent=False)
        self.history = []

    def forward(self, x):
        out, hidden = self.cell(x, self.hidden)
        self.hidden = tuple(part.detach() for part in hidden)
        self.calls += 1
        self.history.append(len(self.history))
        return self.head(out) * self.calls


class Remembering(Habit):
    def setup(self):
        self.net, self.alpha = Recurrent(), torch.ones(1, requires_grad=True)
        self.optimiser = torch.optim.SGD([self.alpha, *self.net.cell.parameters()], 0.1, 0.9)

    def on_start(self):
        self.rivals, self.replay = [], Replay(4)

    def step(self, n):
        (self.alpha * self.net(torch.ones(1, 2))).sum().backward()
        self.optimiser.step()
        self.rivals.append(copy.deepcopy(self.net))
        self.replay.add({"action": np.array([n])})

    def view(self):
        plays = [rival(torch.ones(1, 2)).item() for rival in self.rivals]
        return plays, self.alpha, self.net.history, self.replay.state_dict()


class Pool(Habit):
    def setup(self):
        self.pool = [nn.Linear(1, 1) for _ in range(3)]
        self.rival = self.pool[0]

    def step(self, n):
        self.rival.weight.data += n
        self.rival = self.pool[n % 3]
        self.pool.reverse()

    def view(self):
        return weights(*self.pool, self.rival)


class Unregistered(nn.Module):
    """Its `state_dict` has neither the layers in its list nor its optimiser."""

    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(1, 1), lambda x: x * x]
        self.optimiser = torch.optim.Adam(self.layers[0].parameters())


class HiddenNetworks(Trainer):
    shared = nn.Linear(1, 1)

    def setup(self):
        nn.init.ones_(self.shared.weight)
        nn.init.ones_(self.shared.bias)
        self.net = Unregistered()

    def step(self, n):
        self.net.layers[1](self.net.layers[0](self.shared(torch.ones(1)))).backward()
        self.net.optimiser.step()
        self.shared.bias.data += 1

    def view(self):
        return weights(self.shared, self.net.layers[0]), self.shared.weight.grad


class Evolution(Habit):
    """Its weights begin as views of one vector, and become views of others."""

    def setup(self):
        self.net, self.twin, self.theta = nn.Linear(2, 1), nn.Linear(2, 1), torch.zeros(3)
        nn.utils.vector_to_parameters(self.theta, self.net.parameters())
        self.twin.weight.data = self.net.weight.data

    def step(self, n):
        if n in (1, 3):
            self.trial = self.theta + n
            nn.utils.vector_to_parameters(self.trial, self.net.parameters())
        if n == 4:
            self.twin.bias.data = self.net.bias.data
        self.theta += 0.5
        self.net.bias.data += 1
        self.net.weight.tag = getattr(self.net.weight, "tag", 0) + 1

    def view(self):
        return self.theta, self.trial, weights(self.net, self.twin), self.net.weight.tag


class Counting(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.1})
        self.calls = 0

    def step(self):
        self.calls += 1
        for parameter in self.param_groups[0]["params"]:
            self.state[parameter].setdefault("seen", torch.zeros((), dtype=torch.int64)).add_(1)


class OwnOptimiser(Trainer):
    def setup(self):
        self.net = nn.Linear(1, 1)
        self.optimisers = [Counting(self.net.parameters())]

    def on_start(self):
        self.optimisers.append(Counting(self.net.parameters()))
        self.schedule = torch.optim.swa_utils.SWALR(self.optimisers[1], 0.01)

    def step(self, n):
        for optimiser in self.optimisers:
            optimiser.step()
        self.schedule.step()

    def view(self):
        return [(o.calls, *o.state.values(), o.param_groups[0]["lr"]) for o in self.optimisers]


class Factories(Habit):
    def setup(self):
        dice = np.random.default_rng(3)
        makers = [random.random, np.random.rand, self.rng.random, itertools.count().__next__]
        self.tables = [collections.defaultdict(make) for make in [*makers, lambda: dice.random(2)]]

    def on_start(self):
        width = 2
        self.tables.append(collections.defaultdict(lambda: [0.0] * width))

    def step(self, n):
        for table in self.tables:
            table[n]

    def view(self):
        return list(map(dict, self.tables))


class Dotted(dict):
    __getattr__ = dict.__getitem__


class Bunch(dict):
    def __init__(self):
        self.__dict__ = self


class Holder[Item]:
    pass


class Page[Item](pydantic.BaseModel):
    item: Item


class Oddments(Habit):
    def setup(self):
        self.dotted, self.bunch, self.holder = Dotted(a=1), Bunch(), Holder[int]()
        self.rows, self.heard = np.zeros(2, [("x", "i4")]).view(np.recarray), {}
        self.logger = logging.getLogger("mine")
        self.fixtures(hear=self.heard.__setitem__)

    def on_start(self):
        self.first, self.page = self.rows[0], Page[int](item=1)

    def step(self, n):
        self.bunch.last, self.top = self.dotted.a + n, torch.arange(n + 1).max(0)
        self.first["x"] += n
        self.hear(n, self.page.item)

    def view(self):
        return self.bunch, self.rows.x, self.top, self.heard, self.logger.name
