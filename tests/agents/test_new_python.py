"""What Python 3.14 and 3.15 changed in users' code. CI runs this file on both."""

import importlib.metadata
import os
from pathlib import Path

import numpy as np
import pytest
from harness import agentctl, fleet, metrics, needs_3_15, one_agent, report

from agentctl.agents import load_policy
from agentctl.agents.rl.external import External
from agentctl.broker import decode, encode
from agentctl.launch import BadInput, up

SECTION_BELOW = """
    from pydantic import BaseModel

    class Mine(Agent):
        class Settings(BaseModel):
            learner: {}

        def on_start(self):
            self.finish()

    class Learner(BaseModel):
        rate: float = 0.1
"""


@pytest.mark.parametrize(
    ("annotation", "value", "key"),
    [
        ("Learner", {"rat": 1}, "learner.rate"),
        ("Learner | None", {"rat": 1}, "learner.rate"),
        ("list[Learner]", [{"rat": 1}], "learner.0.rate"),
        ("dict[str, Learner]", {"a": {"rat": 1}}, "learner.a.rate"),
    ],
)
def test_an_unknown_key_is_refused_in_a_section_defined_below_the_agent(annotation, value, key):
    topology = one_agent(SECTION_BELOW.format(annotation), settings={"learner": value})
    assert f"Did you mean agents.one.settings.{key}?" in agentctl("up", topology, code=2).stderr


def test_a_misspelt_annotation_gets_one_line():
    [line] = agentctl("up", one_agent(SECTION_BELOW.format("Lerner")), code=2).stderr.splitlines()
    assert "Mine.Settings names Lerner, which is not defined. Did you mean Learner?" in line


DRAWS = """
    {}

    class Mine(Agent):
        def on_request(self, message):
            {}
            self.reply(message, [torch.rand(1).item(), torch.get_num_threads()])
"""


def draws(top, inside, swap=False, **options):
    with up(one_agent(DRAWS.format(top, inside)), seed=3, **options) as run:
        if swap:
            run.swap("one", "mine.py:Mine")
        first = run.request("one", None).content
        if swap:  # Twice, so that a process which never imports torch has to pass its state on.
            run.swap("one", "mine.py:Mine")
            run.swap("one", "mine.py:Mine")
        return first, run.request("one", None).content


def test_the_seed_reaches_torch_however_late_it_is_imported(monkeypatch):
    early = draws("import torch", "")
    assert draws("", "import torch", swap=True) == early
    assert draws("", "import torch", on="inline") == early
    monkeypatch.setenv("AGENTCTL_START", "spawn")
    assert draws("", "import torch") == early


@needs_3_15
def test_a_lazy_import_of_torch_is_seeded():
    assert draws("lazy import torch", "") == draws("import torch", "")


POLICY = """
    import torch
    {}

    class Mine(Agent):
        def setup(self):
            self.net = torch.nn.Linear(1, 1)

        def on_start(self):
            self.save_policy(self.net)
            self.finish()

        @classmethod
        def as_policy(cls, agents, nets):
            def policy():
                {}
                return neighbour.WORD

            return policy
"""


@pytest.mark.parametrize(
    "imports",
    [("", "import neighbour"), pytest.param(("lazy import neighbour", ""), marks=needs_3_15)],
)
def test_a_late_import_finds_the_version_that_was_stored_with_the_importer(imports):
    for word in ("old", "new"):
        Path("neighbour.py").write_text(f"WORD = {word!r}")
        report("up", one_agent(POLICY.format(*imports), device="cpu"), "--out", word)
    old, new = load_policy("old", "one"), load_policy("new", "one")
    assert [old(), new(), old()] == ["old", "new", "old"]


def test_inline_agents_do_not_share_their_stored_modules():
    Path("neighbour.py").write_text("CALLS = []")
    one_agent("""
        class Mine(Agent):
            def on_start(self):
                import neighbour

                neighbour.CALLS.append(self.name)
                self.log(calls=neighbour.CALLS)
                self.finish()
    """)
    report("up", fleet(a="mine.py:Mine", b="mine.py:Mine"), "--on", "inline", "--out", "run")
    assert metrics() == {"a": [{"calls": ["a"]}], "b": [{"calls": ["b"]}]}


@needs_3_15
def test_a_frozendict_travels_as_one():
    frozen = frozendict(a=1, b=frozendict(c=(2,)))  # noqa: F821
    for value in (frozen, [{"x": frozen}], {frozen: 1}, ({frozen: [frozen]},), {frozen}):
        assert repr(decode(encode(value))) == repr(value)
    large, back = decode(encode([np.arange(200_000), frozen]))
    assert (large.tolist(), repr(back)) == (list(range(200_000)), repr(frozen))


@needs_3_15
def test_a_frozendict_is_restored_as_one():
    topology = one_agent("""
        class Mine(Agent):
            def on_start(self):
                self.table = {frozendict(x=1): frozendict(y=[2])}

            def on_request(self, message):
                self.reply(message, repr(self.table))
    """)
    with up(topology) as run:
        before = run.request("one", None).content
        run.swap("one", "mine.py:Mine")
        assert run.request("one", None).content == before


def test_a_dying_agents_last_words_are_read_as_utf_8_in_any_locale():
    topology = one_agent("""
        import os

        class Mine(Agent):
            def on_start(self):
                print("na\\u00efve")
                os._exit(3)
    """)
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    failed = agentctl("up", topology, "--json", code=1, env=os.environ | ascii_locale)
    assert "code 3\\nna\\u00efve" in failed.stdout


@pytest.mark.parametrize("missing", ["pettingzoo.sisl.later_v9", "pettingzoo.later:make"])
def test_what_needs_a_newer_pettingzoo_is_refused_with_the_remedy(monkeypatch, missing):
    for version, is_old in (("1.24.3", True), ("1.28.0", False)):
        monkeypatch.setattr(importlib.metadata, "version", lambda _: version)  # noqa: B023
        with pytest.raises(BadInput, match="later") as refusal:
            External(id=missing).maker()
        assert ("Install agentctl on Python 3.14" in str(refusal.value)) == is_old
