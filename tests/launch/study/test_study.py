import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from harness import EXAMPLES, agentctl, fleet, report, start, wait_until
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from agentctl.launch import BadInput
from agentctl.launch.config.options import build_topology
from agentctl.launch.study.grid import read_study
from agentctl.launch.study.results import estimate

NASTY = '=1+1</td><script>alert("$x^")</script>'


def sweep(out, *more):
    topology = fleet({"checkpoint_seconds": 0.05}, climber="Climber")
    grid = ["--seeds", 3, "--vary", "agents.climber.settings.slope=1,2", "--steps", 40]
    return ["sweep", topology, *grid, "--out", out, *more]


def table(folder):
    with Path(folder, "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_that_is_killed_and_started_again_gives_the_same_table():
    calm = report(*sweep("calm", "--reach", 50))
    with start(*sweep("killed", "--reach", 50)) as first:
        wait_until(lambda: len(list(Path("killed").glob("*/*/metrics.jsonl"))) >= 3)
        first.kill()
    assert first.returncode == -9
    again = report(*sweep("killed", "--reach", 50))
    assert again["settings"] == calm["settings"]
    gentle, steep = (cell["estimates"] for cell in calm["settings"])
    assert gentle["score"]["low"] < gentle["score"]["mean"] < gentle["score"]["high"] < 42
    assert (steep["steps_to_reach"]["mean"], steep["score"]["seeds"]) == (25, 3)
    assert "6 of 8 runs are done" in agentctl(*sweep("calm", "--seeds", 4)).stdout
    assert "other settings" in agentctl(*sweep("calm", "--steps", 41), code=2).stderr


def test_failed_seeds_are_shown_and_users_text_stays_text():
    topology = fleet(climber="Climber")
    vary = f"agents.climber.settings.note={json.dumps(NASTY)},'fail'"
    arguments = ["--seeds", 2, "--vary", vary, "--steps", 5, "--out", "study"]
    assert "0, 2 failed" in agentctl("sweep", topology, *arguments, code=1).stdout
    assert "seed 2: failed; RuntimeError: as asked" in agentctl("report", "study").stdout

    rows = table("study")
    assert [row["status"] for row in rows] == ["finished"] * 2 + ["failed"] * 2
    assert rows[0]["agents.climber.settings.note"] == rows[0]["climber.note"] == f"'{NASTY}"
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(Path("study/report.html").read_text())
    assert "script" not in dict(tags)
    assert any(NASTY in text for text in texts)
    assert {attributes["src"][:5] for tag, attributes in tags if tag == "img"} == {"data:"}
    with Image.open("study/curves.png") as image:
        assert image.width > 800
    assert Path("study/final.svg").exists()


def test_a_team_is_scored_over_a_range_of_links():
    tiny = ["play.games=8", "env.team=2", "evaluation.last_games=5", "env.horizon=5"]
    settings = [word for setting in tiny for word in ("--set", setting)]
    links = ["--eval-loss", "0,1", "--eval-delay", "0,2"]
    agentctl("sweep", "combat", "--seeds", 1, "--steps", 100, *settings, *links, "--out", "study")
    agentctl("report", "study")
    assert sum(key.startswith("score at loss=") for key in table("study")[0]) == 4
    assert Path("study/loss.png").exists() and Path("study/delay.png").exists()


def test_one_run_has_a_report_with_its_optimum_traffic_and_event_files():
    agentctl("up", "--pairs", 1, "--episodes", 10, "--tensorboard", "--out", "run")
    agentctl("resume", "run", "--episodes", 20)
    agentctl("report", "run")
    [row] = table("run")
    assert (row["episodes"], int(row["bytes"]) > 0) == ("20.0", True)
    assert "optimum, 1823.6" in Path("run/curves.svg").read_text()
    assert "<td>explorer-1</td><td>#falls</td><td>2</td>" in Path("run/report.html").read_text()
    [file] = Path("run/tensorboard").iterdir()
    tags = [v.tag for event in EventFileLoader(str(file)).Load() for v in event.summary.value]
    assert tags.count("score/explorer-1") == 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--vary", "shaer=self,falls"], "Did you mean share?"),
        (["--vary", "share=self,fals"], "Did you mean falls?"),
        (["--vary", "share"], "key=a,b"),
        (["--eval-loss", "0,2"], "less than or equal to 1"),
        (["--seeds", 10**9], "at most 10,000 runs"),
    ],
)
def test_a_mistake_in_any_combination_is_refused_before_anything_runs(arguments, complaint):
    assert complaint in agentctl("sweep", *arguments, "--out", "study", code=2).stderr
    assert not Path("study").exists()


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("study_*.toml")), ids=lambda path: path.stem)
def test_the_example_studies_describe_valid_runs(file, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    trials = read_study(str(file), {"seeds": 1}).trials
    distinct = {json.dumps(trial.options, sort_keys=True) for trial in trials}
    assert len({trial.folder for trial in trials}) == len(distinct) > 1
    for trial in trials:
        assert build_topology(**trial.options)[0].seed == 1


def test_a_study_file_with_a_stray_table_is_refused():
    Path("study.toml").write_text("[sweep]\n[parts.a]\n")
    with pytest.raises(BadInput, match=r"study\.toml.*not parts"):
        read_study("study.toml", {})


def test_the_interval_is_about_two_standard_errors_wide_on_each_side():
    values = np.random.default_rng(0).normal(size=400)
    found = estimate(values)
    assert found.high - found.mean == pytest.approx(1.96 * values.std() / 20, rel=0.1)
    assert np.isnan(estimate([1.0]).low)
