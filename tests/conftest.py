import gc
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest
from harness import marked_processes, wait_until
from hypothesis import settings

pytest_plugins = ["machines"]

os.environ["OMP_NUM_THREADS"] = "1"  # Spinning threads would slow the processes under test.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each of them would compile the source again.
os.environ["PYTHONWARNINGS"] = "error::DeprecationWarning"  # For the processes under test.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_leaks(monkeypatch, tmp_path):
    """Gives each test its own live runs, and fails it if a process or a socket outlives it."""
    mark, temporary = uuid.uuid4().hex, Path(tempfile.mkdtemp(prefix="t", dir="/tmp"))
    monkeypatch.setenv("AGENTCTL_TEST", mark)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)
    sockets = len(psutil.Process().net_connections("all"))
    yield
    try:
        wait_until(lambda: not marked_processes(mark), "every process to end", seconds=10)
        assert not list(temporary.glob("agentctl-*"))
        if len(psutil.Process().net_connections("all")) > sockets:
            gc.collect()
        assert len(psutil.Process().net_connections("all")) <= sockets
    finally:
        for process in marked_processes(mark):
            process.kill()
        shutil.rmtree(temporary)
