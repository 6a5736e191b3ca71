"""The commands of `docs/tutorial.md`, as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import EXAMPLES, ROOT, summary

SECTIONS = re.split(r"^## ", (ROOT / "docs/tutorial.md").read_text(), flags=re.MULTILINE)[1:]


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
    assert "[7]" in follow(SECTIONS[0])


def test_four_learners_and_an_averager():
    follow(SECTIONS[1])
    learners = [agent for agent in summary("runs/averaging")["agents"].values() if "score" in agent]
    assert len({learner["weights_sha256"] for learner in learners}) == 1
    assert sum(learner["score"] for learner in learners) / 4 > 100  # Random play gets 22.


def test_a_task_of_your_own_on_two_machines():
    assert "The run has ended" in follow(SECTIONS[2])
    assert summary("runs/ledge")["agents"]["explorer-2"]["score"] == pytest.approx(8)
