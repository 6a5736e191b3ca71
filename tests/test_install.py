"""`install.py`, with a pip that only notes that it was called."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT


def install(*arguments, pip="open('calls', 'a').write('x')"):
    Path("pip.py").write_text(pip)  # `python -m pip` finds it first.
    Path("setup.cfg").exists() or Path("setup.cfg").touch()
    command = [sys.executable, ROOT / "install.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_venv_of_an_older_python_is_made_again_and_then_left_alone():
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/bin/python").write_text("#!/bin/sh\necho 3 11")
    Path(".venv/bin/python").chmod(0o755)
    Path("setup.cfg").touch()
    Path(".venv/installed").touch()
    failed = install("--keep", pip="raise SystemExit(1)")
    assert (failed.returncode, "Making .venv" in failed.stdout) == (1, True)
    assert "Making .venv" not in install("--keep").stdout
    assert (install().stdout, Path("calls").read_text()) == ("", "x")


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        (("Darwin", "x86_64", "15.1"), "Intel Macs"),
        (("Darwin", "arm64", "13.6"), "macOS 14 or later"),
        (("Darwin", "arm64", "14.0"), ""),
        (("Linux", "x86_64", ""), ""),
    ],
)
def test_a_machine_with_no_build_of_torch_is_told_so(machine, reason):
    said = runpy.run_path(str(ROOT / "install.py"))["why_torch_is_missing"](*machine)
    assert reason in said if reason else not said
