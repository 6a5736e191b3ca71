"""A process that imports the libraries once, then forks a child for each job on its stdin.

It reports on its children on stdout. When stdin closes, because the launcher has ended in any way
at all, it kills them. It starts no thread and makes no socket, so forking it is safe.
"""

import atexit
import contextlib
import gc
import importlib
import io
import os
import select
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from typing import NoReturn

import msgpack

from ...broker.protocol.frames import Frame, Row

_POLL_SECONDS = 0.05


class Order(Frame):
    """To a fork server."""


class Configure(Order, kind="configure"):
    """The first order: paths of the run that it serves."""

    sockets: bytes
    log: bytes


class Fork(Order, kind="fork"):
    address: bytes
    log: bytes
    job: Row
    """A `Job`."""


class Event(Frame):
    """From a fork server, about one of its children."""


class Started(Event, kind="started"):
    address: bytes
    pid: int


class Frozen(Event, kind="frozen"):
    address: bytes
    is_frozen: bool


class Exited(Event, kind="exited"):
    address: bytes
    code: int


class Server:
    def __init__(self, spawn: bool) -> None:
        self._spawn = spawn
        self._children: dict[int, bytes] = {}
        self._stopped: set[int] = set()
        self._jobs, self._events = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # A library that prints on import must not garble the events.
        self._server_pipe, self._server_pipe_end = os.pipe()
        self._wakeup, self._wakeup_end = os.pipe()
        self._unread = msgpack.Unpacker()

    def configure(self) -> bytes:
        """Returns the folder of the sockets."""
        while not (row := next(self._unread, None)):
            if not self._read():
                os._exit(0)
        order = Configure.read(row)
        _write_to(order.log)
        return order.sockets

    def serve(self) -> None:
        os.set_blocking(self._wakeup_end, False)
        signal.set_wakeup_fd(self._wakeup_end, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            for row in self._unread:
                self._fork(Fork.read(row))
            # macOS sends no SIGCHLD when a child continues.
            timeout = _POLL_SECONDS if self._stopped else None
            readable, _, _ = select.select([self._jobs, self._wakeup], [], [], timeout)
            if self._wakeup in readable:
                os.read(self._wakeup, 4096)
            self._reap()
            if self._jobs in readable and not self._read():
                return

    def kill_children(self) -> None:
        for pid in self._children:
            kill_group(pid, signal.SIGKILL)
        for pid in self._children:
            os.waitpid(pid, 0)

    def _read(self) -> bool:
        self._unread.feed(data := os.read(self._jobs, 1 << 16))
        return bool(data)

    def _fork(self, order: Fork) -> None:
        if pid := os.fork():
            with contextlib.suppress(OSError):  # The child does this too, and either may be first.
                os.setpgid(pid, pid)
            self._children[pid] = order.address
            self._report(Started(order.address, pid))
            return
        try:
            self._run_child(order)
        finally:
            os._exit(1)

    def _run_child(self, order: Fork) -> NoReturn:
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for fd in (self._jobs, self._events, self._server_pipe_end, self._wakeup, self._wakeup_end):
            os.close(fd)
        _write_to(order.log)
        if not self._spawn:
            run(order.job, self._server_pipe)
        with tempfile.TemporaryFile() as file:
            file.write(msgpack.packb(order.job))
            file.seek(0)
            os.dup2(file.fileno(), 0)
        os.set_inheritable(self._server_pipe, True)
        command = [sys.executable, "-P", "-m", __spec__.name, "child", str(self._server_pipe)]
        os.execv(sys.executable, command)

    def _reap(self) -> None:
        while self._children:
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if not pid:
                return
            (self._stopped.add if os.WIFSTOPPED(status) else self._stopped.discard)(pid)
            if os.WIFSTOPPED(status) or os.WIFCONTINUED(status):
                self._report(Frozen(self._children[pid], os.WIFSTOPPED(status)))
            else:
                kill_group(pid, signal.SIGKILL)  # Whatever the agent itself started.
                self._report(Exited(self._children.pop(pid), os.waitstatus_to_exitcode(status)))

    def _report(self, event: Event) -> None:
        os.write(self._events, msgpack.packb(event))


def _write_to(path: bytes) -> None:
    log = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def kill_group(pid: int, how: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, how)


def run(job: Row, server_pipe: int) -> NoReturn:
    threading.Thread(target=_die_with_server, args=(server_pipe,), daemon=True).start()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, encoding="utf-8", errors="replace")  # pyright: ignore[reportAttributeAccessIssue]
    code = 1
    try:
        importlib.import_module(job[0]).main(job)
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        _exit(code)


def _exit(code: int) -> NoReturn:
    """Runs exit handlers and flushes files, but skips the slow unloading of every module."""
    atexit._run_exitfuncs()  # As `multiprocessing` does in its forks.
    buffered = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for file in (sys.stdout, *(o for o in gc.get_objects() if type(o) in buffered)):
        with contextlib.suppress(OSError, ValueError):
            file.flush()
    os._exit(code)


def _die_with_server(server_pipe: int) -> None:
    os.read(server_pipe, 1)
    os.killpg(0, signal.SIGKILL)


def main(mode: str, *arguments: str) -> None:
    if mode == "child":
        run(msgpack.unpackb(sys.stdin.buffer.read()), int(arguments[0]))
    server = Server(spawn=mode == "spawn")
    gc.disable()
    try:
        for module in arguments if mode == "fork" else ():
            importlib.import_module(module)
    finally:
        sockets = server.configure()  # An import's traceback belongs in the log.
    gc.freeze()  # Otherwise each child's collector would touch, and so copy, these pages.
    gc.enable()
    with contextlib.suppress(BrokenPipeError):
        try:
            server.serve()
        finally:
            server.kill_children()
    shutil.rmtree(sockets, ignore_errors=True)  # A killed launcher leaves them.
    os._exit(0)  # Unloading torch takes a noticeable time.


if __name__ == "__main__":
    arguments, sys.argv[1:] = sys.argv[1:], []  # Users' code may parse flags of its own.
    main(*arguments)
