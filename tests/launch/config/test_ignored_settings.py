"""A setting that is accepted takes effect."""

import shutil
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest
import tomli_w
from click.testing import CliRunner
from harness import EXAMPLES, PROBED, STORED, agentctl, fleet, report

from agentctl.launch import BadInput
from agentctl.launch.cli.main import main
from agentctl.launch.config.options import assign, build_topology
from agentctl.launch.config.plan import Plan
from agentctl.launch.config.systems import all_systems

FORMAT_1 = STORED / "format-1"
POLE = {"env": "CartPole-v1", "fall": "terminated"}
PICTURE = ["dropout=0.2", "channels=[8]", "strips=true", "standardise=false", "he_uniform=true"]


def edit_config(**changes):
    tables = tomllib.loads(Path("run/config.toml").read_text())
    for key, value in changes.items():
        assign(tables, key, value)
    Path("run/config.toml").write_text(tomli_w.dumps(tables))


@pytest.mark.parametrize(
    ("system", "options", "setting"),
    [
        *(("pairs", POLE, f"network.{setting}") for setting in PICTURE),
        ("pairs", POLE, "goal.share=0.5"),
        ("pairs", {}, "network.dropout=0.2"),
        ("pairs", {}, "network.divide_by=255"),
        ("pairs", {}, "goal.score=100"),
        ("pairs", {"preset": "paper"}, "network.strips=true"),
        ("pairs", {"net": "mine:Net"}, "network.hidden=[8]"),
        ("resource", {}, "network.strips=true"),
        ("resource", {}, "play.horizon=9"),
        ("resource", {"env": "theirs"}, "network.dropout=0.1"),
        ("resource", {"env": "theirs"}, "inputs.symmetry=false"),
        ("combat", {"env": "theirs"}, "model.senses=flat"),
        ("combat", {"comm": "commnet"}, "model.heads=2"),
        ("combat", {"comm": "mine:Subclass"}, "model.heads=2"),
        ("combat", {"comm": "mine:Subclass"}, "model.keys=4"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused_by_name(system, options, setting):
    found = {"play.members": 2} | (PROBED if system == "combat" else {})
    probed = [f"{key}={value}" for key, value in found.items()]
    members = probed if options.get("env") == "theirs" else []
    with pytest.raises(BadInput, match=f"{setting.partition('=')[0]} has no effect"):
        Plan.new(system, "run", set=[setting, *members], **options)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("system", "options"),
    [
        ("pairs", POLE),
        ("pairs", {"set": ["network.channels=[8]", "network.dropout=0.1"]}),
        ("pairs", {"preset": "paper", "net": "mine:Net"}),
        ("resource", {"preset": "paper"}),
        ("combat", {"comm": "none"}),
        ("combat", {"set": ["model.heads=2"]}),
    ],
)
def test_presets_and_defaults_are_not_refused_even_from_a_runs_config(system, options):
    plan = Plan.new(system, "run", **options)
    plan.check()
    assert Plan.new("run/config.toml", "again").topology.shared == plan.topology.shared


def test_a_learner_of_your_own_may_read_any_setting():
    own = f"agents.explorer.class={EXAMPLES}/boltzmann.py:Boltzmann"
    plan = Plan.new("pairs", "run", set=[own, "network.dropout=0.3"])
    assert plan.topology.shared["network"]["dropout"] == 0.3


@pytest.mark.parametrize("system", all_systems(), ids=lambda system: system.name)
def test_a_system_declares_its_learners_own_defaults(system):
    fields = resolve_name(system.learner).Settings.model_fields
    for key, value in system.defaults.items():
        section, name = key.split(".")
        assert getattr(fields[section].default, name) == value


def test_a_sweep_takes_a_setting_only_if_some_combination_uses_it():
    sweep = ["sweep", "combat", "--set", "model.heads=2", "--out", "study", "--vary"]
    assert "model.heads has no effect" in CliRunner().invoke(main, [*sweep, "comm=none"]).output
    Path("study").touch()  # The next thing that it checks.
    assert "not an empty folder" in CliRunner().invoke(main, [*sweep, "comm=none,attention"]).output


def test_resume_takes_an_edit_to_how_a_run_is_run_and_refuses_any_other():
    topology = fleet(a={"class": "Climber", "settings": {"slope": 2}})
    agentctl("up", topology, "--steps", 2, "--out", "run")
    original = Path("run/config.toml").read_text()
    edit_config(**{"agents.a.settings.slope": 3, "agents.a.settings.note": "x", "seed": 4})
    complaint = agentctl("resume", "run", "--steps", 4, code=2).stderr
    for change in ("slope was 2, and is now 3", 'note was "", and is now "x"', "seed was 0"):
        assert change in complaint

    Path("run/config.toml").write_text(f"# A remark.\n{original}")
    edit_config(**{"run.recoveries": 9, "agents.a.threads": 2})
    plan = Plan.resume("run")
    assert (plan.topology.run.recoveries, plan.checkpoint.specs["a"].threads) == (9, 2)


@pytest.mark.parametrize(
    ("key", "value"),
    [("learner.rate", 0.5), ("learner.double", True), ("seed", 3), ("agents.explorer.count", 2)],
)
def test_an_edit_to_a_stored_runs_config_is_refused_too(key, value):
    shutil.unpack_archive(FORMAT_1 / "pairs.zip", "run")
    edit_config(**{key: value})
    with pytest.raises(BadInput, match="explorer-2" if "count" in key else f"{key} was"):
        Plan.resume("run")


def test_a_run_that_was_trained_with_an_ignored_setting_goes_on():
    settings = ["network.dropout=0.3", "network.hidden=[2]"]
    Plan.create(*build_topology("pairs", pairs=1, set=settings), "pairs", "run")
    assert report("resume", "run", "--episodes", 1)["status"] == "finished"
