"""A tunnel on loopback that carries each connection at a fixed rate."""

import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def slow_link(address, bytes_a_second):
    """Yields the address to dial in place of `address`."""
    host, _, port = address.rpartition(":")

    def carry(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 14):
                time.sleep(len(data) / bytes_a_second)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        while not closing.is_set():
            with suppress(OSError):
                near = sockets.enter_context(server.accept()[0])
                far = sockets.enter_context(socket.create_connection((host, int(port))))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    closing = threading.Event()
    with ExitStack() as sockets:
        server = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(0.1)
        (acceptor := threading.Thread(target=accept)).start()
        try:
            yield f"127.0.0.1:{server.getsockname()[1]}"
        finally:
            closing.set()
            acceptor.join()
