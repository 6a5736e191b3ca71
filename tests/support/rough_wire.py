"""Carries packets between two TAP devices, late or not at all. Not every kernel has `netem`.

Usage: rough_wire.py SECONDS LOSS DEVICE DEVICE
"""

import fcntl
import os
import random
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


def tap(name):
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), TAP_WITHOUT_HEADER))
    return device


delay, loss = map(float, sys.argv[1:3])
ends, rng, under_way = list(map(tap, sys.argv[3:])), random.Random(0), deque()
print("ready", flush=True)
while True:
    patience = max(under_way[0][0] - time.monotonic(), 0) if under_way else None
    for end in select.select(ends, [], [], patience)[0]:
        packet = os.read(end, 1 << 16)
        if rng.random() >= loss:
            under_way.append((time.monotonic() + delay, sum(ends) - end, packet))
    while under_way and under_way[0][0] <= time.monotonic():
        try:
            os.write(*under_way.popleft()[1:])
        except OSError:  # That end is not up yet.
            continue
