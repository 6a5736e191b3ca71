"""Makes `.venv` and installs agentctl into it, unless that is done already. `make` runs it.

With `--keep`, a `.venv` of any supported Python stays. Otherwise it must be of this Python.
An older Python must still be able to read this file, to say that it is too old.
"""

import platform
import subprocess
import sys
from pathlib import Path

OLDEST = (3, 14)
VENV = Path(".venv")
PYTHON, DONE = VENV / "bin" / "python", VENV / "installed"


def version_of_venv() -> tuple:
    """Empty if there is none, or if its Python has been removed."""
    if not PYTHON.exists():
        return ()
    said = subprocess.check_output([PYTHON, "-c", "import sys; print(*sys.version_info[:2])"])
    return tuple(map(int, said.split()))


def why_torch_is_missing(system: str, machine: str, release: str) -> str:
    """Empty where torch has a build."""
    if system != "Darwin":
        return ""
    if machine != "arm64":
        return "torch has no build for Intel Macs, or for a Python that runs under Rosetta"
    if int(release.partition(".")[0]) < 14:
        return f"torch needs macOS 14 or later, and this is {release}"
    return ""


def main() -> None:
    found = version_of_venv()
    if found < OLDEST or not (found == sys.version_info[:2] or "--keep" in sys.argv):
        if sys.version_info < OLDEST:
            sys.exit("agentctl needs Python 3.14 or later: make PYTHON=/path/to/python3.14")
        print(f"Making .venv with Python {platform.python_version()}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
    if DONE.exists() and DONE.stat().st_mtime >= Path("setup.cfg").stat().st_mtime:
        return
    print("Installing. With torch's CUDA libraries, that is about 6 GB.", flush=True)
    if subprocess.run([PYTHON, "-m", "pip", "install", "--editable", ".[dev]"]).returncode:
        reason = why_torch_is_missing(platform.system(), platform.machine(), platform.mac_ver()[0])
        sys.exit(f"agentctl is not installed: {reason or 'pip gives the reason above'}.")
    DONE.touch()


if __name__ == "__main__":
    main()
