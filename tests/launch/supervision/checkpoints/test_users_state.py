"""Users' state and types, through real swaps, kills and resumes."""

import os
import signal
import sys
from pathlib import Path

import habits
import pytest
from harness import agentctl, events, fleet, one_agent, report, wait_until

from agentctl.launch import RunFailed, connect, up

# Each of torch's optimisers takes seconds to import its compiler, so one stands for the rest.
NAMES = [kind.__name__ for kind in habits.HABITS if not issubclass(kind, habits.Trainer)]
NAMES[NAMES.index("Remembering")] = "Surgery"


def test_every_habit_is_the_same_after_a_swap_a_kill_and_a_resume():
    entries = {name: {"class": f"{habits.__file__}:{name}", "device": "cpu"} for name in NAMES}

    def play(run, numbers):
        for number in numbers:
            for name in NAMES:
                run.inform(name, number)
        return {name: run.request(name, None).content for name in NAMES}

    with up(fleet(**entries)) as run:
        calm = [play(run, numbers) for numbers in ([0, 1, 2], [3], [4], [5])]
    with up("fleet.toml", out="run") as run:
        assert play(run, [0, 1, 2]) == calm[0]
        for name in ("OwnTypes", "ClassLevel", "Surgery"):
            run.swap(name, entries[name]["class"])
        assert play(run, [3]) == calm[1]
        os.kill(run.status()["broker"]["pid"], signal.SIGKILL)
        wait_until(lambda: events("recovery"))
        assert play(run, [4]) == calm[2]
    agentctl("resume", "run", "--detach")
    with connect() as run:
        assert play(run, [5]) == calm[3]
    agentctl("down")
    [checkpoint] = Path("run/checkpoints").glob("*.zip")
    assert checkpoint.stat().st_mode & 0o777 == 0o600


LEARNER = """
    import dataclasses
    import pydantic
    import torch

    @dataclasses.dataclass
    class Step:
        number: int
        {field}

    class Mine(Agent):
        class Settings(pydantic.BaseModel):
            lr: float = 0.1

        def setup(self):
            self.net, self.steps, self.losses = torch.nn.Linear(1, 1), [], []
            self.optimiser = torch.optim.SGD(self.net.parameters(), self.settings.lr)
            {setup}

        def on_inform(self, message):
            self.steps.append(Step(message.content))
            self.losses = [self.net(torch.ones(1)).square()] * (message.content == "open")

        def on_request(self, message):
            self.reply(message, [self.steps, self.optimiser.param_groups[0]["lr"]])
"""


def test_a_swap_to_another_file_says_what_became_of_the_state():
    field = "notes: list = dataclasses.field(default_factory=list)"
    one_agent(LEARNER.format(field=field, setup="self.rate, self.best = 2, None"), "second")
    old = LEARNER.format(field="", setup="self.rate, self.critic = 1, torch.nn.Linear(1, 1)")
    with up(one_agent(old, "first", device="cpu")) as run:
        run.request("one", run.inform("one", "open"))
        with pytest.raises(RunFailed, match=r"swap refused: self\.losses\[0\].*autograd"):
            run.swap("one", "second.py:Mine")
        run.inform("one", 1)
        run.request("one", None)
        assert agentctl("swap", "one", "second.py:Mine", "--set", "lr=0.5").stdout.splitlines()[
            1:
        ] == [
            "  kept: net, steps, losses, optimiser, rate",
            "  new: best",
            "  dropped: critic",
            "  kept, though setup now gives another value: rate",
            "  self.optimiser now has lr = 0.5",
        ]
        steps = [{"number": "open", "notes": []}, {"number": 1, "notes": []}]
        assert report("send", "one", "--request", "null") == [steps, 0.5]


MARKET = """
import collections, dataclasses, datetime, decimal, enum, uuid
import pydantic
from agentctl.agents import Agent

Side = enum.Enum("Side", "BUY SELL")
Quote = collections.namedtuple("Quote", "price side")

@dataclasses.dataclass(frozen=True)
class Bid:
    quote: Quote
    day: datetime.date

class Deal(pydantic.BaseModel):
    id: uuid.UUID
    bids: dict[Side, Bid]
    fee: int = 1

BID = Bid(Quote(decimal.Decimal("1.10"), Side.BUY), datetime.date(2027, 1, 5))
DEAL = Deal(id=uuid.UUID(int=1), bids={Side.BUY: BID})

class Auctioneer(Agent):
    def on_request(self, message):
        self.reply(message, [message.content == DEAL, DEAL])
"""


@pytest.mark.parametrize("place", ["local", "inline"])
def test_the_runs_own_types_travel_even_through_an_agent_that_lacks_them(place, monkeypatch):
    Path("market.py").write_text(MARKET)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "market", raising=False)
    market = __import__("market")
    with up(fleet(echo="market.py:Auctioneer", relay="Relay"), on=place) as run:
        assert run.request("relay", [market.DEAL]).content == [[True, market.DEAL]]
        [_, plain] = report("send", "echo", "--request", 0)
    del sys.modules["market"]
    [bid] = plain["bids"].values()
    assert bid == {
        "quote": {"price": "1.10", "side": {"name": "BUY", "value": 1}},
        "day": "2027-01-05",
    }
