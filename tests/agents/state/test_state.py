"""What is restored behaves as what was saved, or it was never saved."""

import collections
import dataclasses
import os
import pickle
import random
import runpy
import sys
import threading
import types
from pathlib import Path

import gymnasium
import habits
import numpy as np
import pytest
import torch
from bench import Bench
from pydantic import BaseModel
from torch import nn

from agentctl.agents import Agent
from agentctl.agents.state import archive
from agentctl.agents.state.pickling.rebuild import Rebuild
from agentctl.launch import BadInput


def saved(bench):
    return b"".join(bench.runner.save())


def restored(bench, kind=None, **options):
    new = Bench(kind or type(bench.agent), **options)
    new.account = new.runner.restore(saved(bench), fresh=False, may_drop=True)
    return new


def fresh_copy(name, monkeypatch):
    """The class as a new process would have it."""
    module = types.ModuleType("habits")
    monkeypatch.setitem(sys.modules, "habits", module)
    exec(compile(Path(habits.__file__).read_text(), habits.__file__, "exec"), vars(module))
    return getattr(module, name)


@pytest.mark.parametrize("name", [kind.__name__ for kind in habits.HABITS])
def test_restoring_after_every_hook_changes_nothing(name, monkeypatch):
    def outcome(is_disturbed):
        bench = Bench(fresh_copy(name, monkeypatch))
        bench.start()
        for n in range(6):
            if is_disturbed:
                state = saved(bench)
                bench = Bench(fresh_copy(name, monkeypatch))
                bench.runner.restore(state, fresh=False)
            bench.agent.step(n)
        return repr(bench.agent.view())

    assert outcome(True) == outcome(False)


class Box:
    pass


@dataclasses.dataclass
class Pair:
    left: object = None
    right: object = None


Link = collections.namedtuple("Link", "to")


def grow(rng, made):
    """Adds random objects to `made`, and random links among all of them."""
    for _ in range(12):
        arrays = [x for x in made if isinstance(x, np.ndarray | torch.Tensor) and len(x) > 1]
        makers = [list, dict, Box, Pair, collections.deque, lambda: collections.defaultdict(list)]
        makers += [lambda: np.arange(8.0), lambda: torch.arange(8.0), lambda: nn.Linear(1, 1)]
        makers += [lambda: (rng.choice(made),), lambda: Link(rng.choice(made))] * bool(made)
        if arrays:
            base = rng.choice(arrays)
            makers += [lambda: base[rng.randrange(2) :: rng.randint(1, 2)]] * 2  # noqa: B023
            makers += [lambda: (torch.as_tensor if rng.random() < 0.5 else np.asarray)(base)]  # noqa: B023
        made.append(rng.choice(makers)())
    for number in range(25):
        holder, target = rng.choice(made), rng.choice([*made, number])
        if isinstance(holder, list | collections.deque):
            holder.append(target)
        elif isinstance(holder, dict):
            holder[rng.choice(["a", (1, 2), number])] = target
        elif isinstance(holder, Box | Pair):
            setattr(holder, rng.choice(["left", "right"]), target)


def outline(root):
    """Every type, value and link, and which arrays see a write to which."""
    found, lines, arrays = {id(root): 0}, [], []
    for value in (queue := [root]):
        if isinstance(value, np.ndarray | torch.Tensor):
            arrays.append(value)
        parts = vars(value) if isinstance(value, Box | Pair) else value
        parts = (
            dict(enumerate(parts)) if isinstance(parts, list | tuple | collections.deque) else parts
        )
        lines.append((type(value), habits.weights(value) if type(value) is nn.Linear else None))
        for key, part in parts.items() if isinstance(parts, dict) else ():
            if type(part) is not int and id(part) not in found:
                found[id(part)] = len(queue)
                queue.append(part)
            lines.append((key, part if type(part) is int else [found[id(part)]]))
    for number, array in enumerate(arrays):
        array += number + 1
    return lines, [array.tolist() for array in arrays]


@pytest.mark.parametrize("first_seed", [0, 100])
def test_random_graphs_come_back_as_they_were(first_seed):
    for seed in range(first_seed, first_seed + 100):

        class Grower(Agent):
            rng_seed = seed

            def setup(self):
                self.dice, self.made = random.Random(self.rng_seed), []
                grow(self.dice, self.made)
                self.fixtures(watcher=habits.Reporter(*self.dice.sample(self.made, 3)))

        old = Bench(Grower)
        grow(old.agent.dice, old.agent.made)
        old.agent.dice.shuffle(old.agent.made)
        new = restored(old)
        assert outline(new.agent.made) == outline(old.agent.made), seed


class Empty(Agent):
    pass


class Knot:
    def __init__(self):
        self.key, self.friends = [1], set()
        self.friends.add(self)

    def __hash__(self):
        return hash(tuple(self.key))


def with_gradient_hook():
    (tensor := torch.ones(1, requires_grad=True)).register_hook(abs)
    return tensor


def chain(length):
    node = None
    for _ in range(length):
        node = Pair(node)
    return node


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: [{"a": torch.ones(1, requires_grad=True) ** 2}], r"self.x\[0\]\['a'\] .*detach"),
        (lambda: Pair(right=threading.Thread()), "self.x.right .*threading.Thread.*fixtures"),
        (lambda: {"f": lambda: 1}, r"self.x\['f'\] .*a lambda"),
        (with_gradient_hook, "self.x .*a hook that setup did not register"),
        (lambda: gymnasium.make("CartPole-v1"), "self.x .*TimeLimit"),
        (lambda: (n for n in "ab"), "self.x .*generator"),
        (lambda: [os.system], r"self.x\[0\] .*not in your code"),
        (lambda: np.ma.zeros(1), "self.x .*MaskedArray"),
        (lambda: type("Local", (), {})(), "self.x .*local class"),
        (lambda: chain(200_000), "self.x .*nested"),
        (habits.Mood, "self.x .*not stored with the run.*--code"),
        (Knot, "could not be loaded again.*__hash__"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_its_path(make, complaint):
    bench = Bench(Empty)
    bench.agent.x = make()
    with pytest.raises(BadInput, match=complaint):
        saved(bench)


def touch():
    Path("touched").touch()


class Sly:
    def __reduce__(self):
        return touch, ()


def test_a_class_of_the_users_cannot_choose_what_loading_calls():
    bench = Bench(Empty)
    bench.agent.sly, bench.agent.function = Sly(), touch
    new = restored(bench).agent
    assert (type(new.sly), new.function, Path("touched").exists()) == (Sly, touch, False)


class Call:
    """Pickles as a call."""

    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __call__(self):
        raise AssertionError

    def __reduce__(self):
        return self.reduced


def named(name):
    return Call(Rebuild.named, name, None)


@pytest.mark.parametrize(
    "forgery",
    [
        Call(os.system, "touch touched"),
        Call(runpy.run_path, "script.py"),
        Call(named(f"{__name__}:touch")),
        Call(Call(Rebuild.partial, named(f"{__name__}:touch"), (), {})),
        named("os:system"),
        named(f"{__name__}:os.system"),
        named(f"{__name__}:Path"),
        named("torch.optim.optimizer:torch.load"),
        named("agentctl.agents.rl.external:External"),
        Call(Rebuild.method, Call(Rebuild.made, "self"), "save_policy"),
        Call(Rebuild.fill, Call(Rebuild.made, "self.settings"), ((), None, {"a": 1}, (), False)),
        Call(Rebuild.small_array, bytes(8), Call(Rebuild.dtype, "|O"), (1,)),
        Call(Rebuild.number, bytes(8), Call(Rebuild.dtype, "|O")),
        Call(Rebuild.simple, "eval", "1"),
        Call(Rebuild.__init__, 1),
    ],
    ids=lambda call: call.reduced[0].__name__ if hasattr(call.reduced[0], "__name__") else "call",
)
def test_forged_state_can_call_nothing_outside_the_list(forgery):
    Path("script.py").write_text("open('touched', 'w')")
    header, _, _ = archive.opened(saved(Bench(Empty)))
    header["agent"] |= {"names": ["x"], "count": 1}

    def forged(value):
        return b"".join(archive.compressed(header, pickle.dumps(("rest", {"x": value}), 5), ()))

    (honest := Bench(Empty)).runner.restore(forged(named(f"{__name__}:touch")), fresh=False)
    assert honest.agent.x is touch
    with pytest.raises(ValueError, match="cannot restore its state"):
        Bench(Empty).runner.restore(forged(forgery), fresh=False)
    assert not Path("touched").exists()


def test_a_damaged_state_is_refused_before_any_of_it_is_rebuilt():
    bench, rng = Bench(habits.OwnTypes), random.Random(0)
    bench.agent.step(1)
    whole = saved(bench)
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(archive.MARK) + 8, len(whole))] ^= rng.randrange(1, 256)
        with pytest.raises(ValueError, match="cannot restore its state"):
            (new := Bench(habits.OwnTypes)).runner.restore(bytes(damaged), fresh=False)
        assert not new.agent.heap


class Before(Agent):
    class Settings(BaseModel):
        lr: float = 0.1

    def setup(self):
        self.net = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5), nn.ReLU())
        self.optimiser = torch.optim.Adam(self.net.parameters(), self.settings.lr)
        self.critic, self.epsilon, self.seen, self.node = (
            nn.Linear(1, 1),
            1.0,
            [],
            Box(),
        )


class After(Before):
    def setup(self):
        self.net = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.25), nn.Tanh())
        self.optimiser = torch.optim.Adam(self.net.parameters(), self.settings.lr)
        self.epsilon, self.seen, self.best, self.node = 0.5, [], None, Box()
        self.node.value = 7


def test_a_new_class_keeps_its_own_layers_and_is_told_what_became_of_each_attribute():
    old = Bench(Before)
    old.agent.net[0].bias.data += 1
    old.agent.seen.append(1)
    new = restored(old, After, settings=After.Settings(lr=0.3))
    assert new.account == {
        "kept": ["net", "optimiser", "epsilon", "seen", "node"],
        "new": ["best"],
        "dropped": ["critic"],
        "overriding": ["epsilon", "node"],
        "notes": ["self.optimiser now has lr = 0.3"],
    }
    net = new.agent.net
    assert (net[1].p, type(net[2]), new.agent.node.value) == (0.25, nn.Tanh, 7)
    assert habits.weights(net) == habits.weights(old.agent.net)
    assert new.agent.optimiser.param_groups[0]["lr"] == 0.3
    assert restored(new, settings=After.Settings(lr=0.3)).account["notes"] == []


def test_only_a_swap_may_drop_a_network_and_only_one_that_nothing_kept_holds():
    old = Bench(Before)
    with pytest.raises(ValueError, match=r"self\.critic.*setup no longer makes"):
        Bench(After).runner.restore(saved(old), fresh=False)
    old.agent.seen.append(old.agent.critic)
    with pytest.raises(ValueError, match=r"self\.seen: it holds self\.critic"):
        restored(old, After)


class Scheduled(Before):
    def setup(self):
        super().setup()
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimiser, 10)


class Late(Before):
    def on_start(self):
        self.second = torch.optim.SGD(self.critic.parameters(), self.settings.lr)


@pytest.mark.parametrize(
    ("kind", "note"),
    [(Scheduled, "lr = 0.3 has not taken effect"), (Late, "made after setup keeps lr = 0.1")],
)
def test_a_rate_that_cannot_take_effect_is_said_not_to(kind, note):
    (old := Bench(kind)).start()
    assert note in restored(old, settings=kind.Settings(lr=0.3)).account["notes"][-1]


def test_an_override_may_leave_a_network_out_before_it_calls_the_default():
    class Wider(Before):
        def setup(self):
            super().setup()
            self.critic = nn.Linear(1, 5)

    class Careful(Wider):
        def load_state_dict(self, state):
            super().load_state_dict({key: state[key] for key in state if key != "critic"})

    with pytest.raises(ValueError, match=r"cannot restore self\.critic.*\n.*size mismatch"):
        restored(Bench(Before), Wider)
    assert restored(Bench(Before), Careful).account["dropped"] == ["critic"]


def test_a_gradient_hook_from_after_setup_is_refused_and_one_from_setup_is_not():
    class Clipper(Agent):
        def setup(self):
            self.net = nn.Linear(1, 1)
            self.net.bias.register_hook(abs)

    bench = restored(Bench(Clipper))
    bench.agent.net.weight.register_hook(abs)
    with pytest.raises(BadInput, match=r"self\.net\.weight cannot be saved: it has a hook"):
        saved(bench)
