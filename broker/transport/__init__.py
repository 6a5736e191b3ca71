"""ZeroMQ sockets, on one machine and between machines."""
