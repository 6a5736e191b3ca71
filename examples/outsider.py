"""Talks to live pairs with nothing but pyzmq and msgpack. Usage: python outsider.py RUN"""

import json
import sys
from pathlib import Path

import msgpack
import zmq

sockets = json.loads(Path(sys.argv[1], "sockets.json").read_text())

with zmq.Context() as context, context.socket(zmq.REQ) as req, context.socket(zmq.SUB) as sub:
    sub.connect(sockets["publications"])
    sub.subscribe("falls")

    req.connect(sockets["requests"])
    content = msgpack.packb({"known": 0})
    req.send(msgpack.packb({"receiver": "accumulator-1", "content": content}))
    reply = msgpack.unpackb(req.recv())
    known = msgpack.unpackb(reply["content"])["known"]
    print(f"{reply['sender']} answered with {reply['performative']}: it knows {known} falls")

    falls = []
    while not falls:
        topic, frame = sub.recv_multipart()
        message = msgpack.unpackb(frame)
        falls = msgpack.unpackb(message["content"])["falls"]
    for fall in falls:
        dtype, shape, pixels = msgpack.unpackb(fall["observation"].data)
        print(f"{message['sender']} fell with action {fall['action']}, seeing a {shape} image")
