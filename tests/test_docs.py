"""The guides' commands, as they are written there, and the pages that are made from the code."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from harness import EXAMPLES, ROOT, report, summary

DOCS = ROOT / "docs"
SECTIONS = re.split(r"^## ", (DOCS / "guide-agents.md").read_text(), flags=re.MULTILINE)[1:]


def follow(section):
    """Runs its shell and Python blocks in order, and returns what they printed."""
    Path("examples").symlink_to(EXAMPLES)
    script = ["set -e"]
    for language, text in re.findall(r"^```(sh|python)\n(.*?)^```", section, re.DOTALL | re.M):
        if language == "python" and "class " in text:
            assert any(text in path.read_text() for path in EXAMPLES.glob("*.py"))
        else:
            script.append(text if language == "sh" else f"python - <<'END'\n{text}END")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_first_agent():
    assert "[7]" in follow(SECTIONS[0] + SECTIONS[1])


def test_four_learners_and_an_averager():
    follow(SECTIONS[2])
    learners = [agent for agent in summary("runs/averaging")["agents"].values() if "score" in agent]
    assert len({learner["weights_sha256"] for learner in learners}) == 1
    assert sum(learner["score"] for learner in learners) / 4 > 100  # Random play gets 22.


def test_a_task_of_your_own_on_two_machines():
    assert "The run has ended" in follow(SECTIONS[3])
    assert summary("runs/ledge")["agents"]["explorer-2"]["score"] == pytest.approx(8)


def test_a_team_is_trained_and_compared_with_a_baseline():
    follow((DOCS / "guide-team.md").read_text())
    assert summary("runs/walkers")["agents"]["trainer"]["score"] > 0.8
    assert Path("runs/baselines/curves.pdf").read_bytes().startswith(b"%PDF")


def test_a_model_of_talk_is_invented_and_tested_on_bad_links():
    words = re.findall(r"^[0-3] \[(.*)\]$", follow((DOCS / "guide-talk.md").read_text()), re.M)
    assert len(set(words)) == 4
    talking, *_, silent = report("report", "runs/doors", "--y", "score")["runs"]
    assert talking["score at loss=0.0"] > 0.9 > talking["score at loss=0.5"] > 0.65
    assert silent["score"] == pytest.approx(0.5, abs=0.07)
    assert "<!-- No talk -->" in Path("runs/doors/loss.svg").read_text()


def test_the_reference_is_that_of_todays_code():
    for name, text in runpy.run_path(DOCS / "make_reference.py")["pages"]().items():
        assert (DOCS / name).read_text() == text, "run: python docs/make_reference.py"


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *DOCS.glob("*.md")], ids=lambda p: p.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
