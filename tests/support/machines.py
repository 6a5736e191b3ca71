"""Network namespaces as machines: a bridge on the first, and a veth from it to each other."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from harness import COMMAND

WIRE = Path(__file__).with_name("rough_wire.py")
PORT = 7700
LAUNCHER = f"10.77.0.1:{PORT}"
needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip"), reason="needs root, and ip from iproute2"
)


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


class Machine:
    """It has its own name and folder, and cannot see the test's."""

    def __init__(self, name, namespace):
        self.name, self.namespace, self.started = name, namespace, []
        self.folder = Path.cwd() if name == "home" else Path(tempfile.mkdtemp())
        ip(f"netns add {namespace}")
        self.ip("link set lo up")

    def ip(self, words):
        ip(f"-n {self.namespace} {words}")

    def start(self, *command):
        hide = "" if self.name == "home" else f"mount -t tmpfs none {Path.cwd()} && "
        script = f'{hide}echo {self.name} >/proc/sys/kernel/hostname && exec "$@"'
        enter = ["ip", "netns", "exec", self.namespace, "unshare", "--uts", "sh", "-c", script, "-"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = subprocess.Popen([*enter, *map(str, command)], cwd=self.folder, **pipes)
        self.started.append(process)
        return process

    def agentctl(self, *arguments):
        return self.start(*COMMAND, *arguments)

    def join(self, *arguments):
        shutil.copy("run/invite", self.folder)
        return self.agentctl("join", "invite", *arguments)

    def roughen(self, other, delay, loss):
        """Puts a bad wire, in both directions, between this machine's bridge and `other`."""
        wire = self.start(sys.executable, WIRE, delay, loss, "near", "far")
        assert wire.stdout.readline() == "ready\n"
        self.ip("link add name beyond up type bridge")
        self.ip("link set near master eth0 up")
        self.ip("link set far master beyond up")
        self.ip(f"link set {other.name} master beyond")

    def close(self):
        for process in self.started:
            process.kill()
            process.communicate()
        ip(f"netns delete {self.namespace}")


@pytest.fixture
def machines():
    """`home`, `east` and `west`, at 10.77.0.1, .2 and .3. Each has an interface `eth0`."""
    tag = uuid.uuid4().hex[:8]
    home, *others = all_three = [
        Machine(n, f"agentctl-{tag}-{n}") for n in ("home", "east", "west")
    ]
    try:
        home.ip("link add name eth0 type bridge")
        for machine in others:
            home.ip(
                f"link add name {machine.name} type veth peer name eth0 netns {machine.namespace}"
            )
            home.ip(f"link set {machine.name} master eth0 up")
        for number, machine in enumerate(all_three, 1):
            machine.ip(f"address add 10.77.0.{number}/24 dev eth0")
            machine.ip("link set eth0 up")
        yield all_three
    finally:
        for machine in all_three:
            machine.close()
