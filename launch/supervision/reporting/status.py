"""A run's status: the summary on disk, and the fuller answer that a live launcher gives."""

import os
import platform
import sys
import time
from collections import Counter
from contextlib import suppress
from importlib import metadata
from typing import Any

from ...backends.processes import Process
from ...config.plan import Plan
from ...storage.metrics import apart_from_facts
from ...storage.recorder import Recorder
from ..fleet.fleet import Fleet
from ..fleet.member import Member
from .waits import STUCK_SECONDS


def summarise(
    plan: Plan, fleet: Fleet, recorder: Recorder, status: str, cpu_seconds: float
) -> dict[str, Any]:
    recoveries = sum(event["kind"] == "recovery" for event in recorder.events)
    restarts = recoveries + sum(event["kind"] == "rollback" for event in recorder.events)
    sent, members = recorder.traffic.sent_by(), fleet.members
    agents = {}
    alone = Counter(n for e in recorder.events if e["kind"] == "restart" for n in e["agents"])
    for name, spec in fleet.specs.items():
        member = members.get(name)
        facts = {
            "pid": member and member.process.pid,
            "host": member and member.process.host,
            "device": member and member.device,
            "class": (member.spec if member else spec).class_name,
            "restarts": restarts + alone[name],
            "messages_sent": sent[name],
        }
        agents[name] = facts | apart_from_facts(recorder.metrics.values[name])
    left = {
        name: own for name, own in recorder.metrics.values.items() if own and name not in agents
    }
    more: dict[str, Any] = {"left": left} if left else {}
    more |= {"lost_messages": recorder.traffic.lost} if recorder.traffic.lost else {}
    if status != "running":
        more |= {"links": recorder.traffic.links(), "versions": _versions()}
    return {
        "system": plan.topology.system,
        "title": plan.topology.title,
        "status": status,
        "seed": plan.topology.seed,
        "run": str(plan.folder.path),
        "wall_seconds": recorder.wall_seconds,
        "cpu_seconds": round(recorder.earlier_cpu + cpu_seconds, 2),
        "messages": {"inform": 0, "request": 0, **+recorder.traffic.performatives},
        "recoveries": recoveries,
        "events": recorder.events,
        "agents": agents,
    } | more


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "system": f"{sys.platform} {platform.machine()}"}
    for package in ("agentctl", "torch", "numpy", "gymnasium", "pettingzoo", "pyzmq"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


class Gauge:
    """Each process's CPU share and memory, measured only when asked and at most once a second."""

    def __init__(self) -> None:
        self._readings: dict[bytes, tuple[float, float, float | None, int]] = {}

    def read(self, process: Process) -> dict[str, Any]:
        now = time.monotonic()
        then, spent, share, memory = self._readings.get(process.address, (process.born, 0, None, 0))
        if share is None or now - then >= 1:
            total, memory = process.usage()
            share = max(total - spent, 0) / max(now - then, 1e-3)
            self._readings[process.address] = (now, total, share, memory)
        return {"pid": process.pid, "cpu": round(share, 3), "memory": memory}


def describe(plan: Plan, fleet: Fleet, recorder: Recorder, gauge: Gauge) -> dict[str, Any]:
    sent = recorder.traffic.sent_by()
    members = {
        name: fleet.members.get(name) or Member(spec, Process(name, b"", "", "-"), "waiting")
        for name, spec in fleet.specs.items()
    }
    agents = {
        name: gauge.read(member.process)
        | {
            "host": member.process.host,
            "state": _state(member, fleet),
            "hook": member.hook and member.hook.describe(),
            "class": member.spec.class_name,
            "device": member.device,
            "mailbox": fleet.directory.get(name, {}).get("mailbox", 0),
            "messages_sent": sent[name],
            "metrics": recorder.metrics.values[name],
            "trend": recorder.metrics.trend(name),
        }
        for name, member in members.items()
    }
    return {
        "system": plan.topology.system,
        "title": plan.topology.title,
        "run": str(plan.folder.path),
        "wall_seconds": recorder.wall_seconds,
        "messages": dict(+recorder.traffic.performatives),
        "agents": agents,
        "broker": gauge.read(fleet.broker),
        "launcher": {"pid": os.getpid()},
        "events": recorder.events[-10:],
    }


def _state(member: Member, fleet: Fleet) -> str:
    if member.process.frozen_since:
        return "frozen"
    if member.stage == "waiting":
        return "waiting"
    if member.stage in ("starting", "loaded", "ready"):
        return "starting"
    if member.hook and member.hook.seconds > STUCK_SECONDS:
        return "busy"
    return fleet.directory.get(member.spec.name, {}).get("state", "running")
