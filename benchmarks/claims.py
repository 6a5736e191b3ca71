"""What the papers claim, and a study's report does not measure.

Usage: python benchmarks/claims.py milestones|teams|tactics STUDY PART [SETTING]
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from agentctl.agents import load_policy
from agentctl.agents.rl.policies.evaluation import TaskPolicy
from agentctl.envs import TimeStep
from agentctl.envs.combat.game import ATTACK
from agentctl.envs.episodes import play
from agentctl.launch.study.results import Result, collect, estimate
from agentctl.nets.models.communication import Attention

GAMES = 2000
Figures = dict[str, float]


def milestones(run: Result) -> Figures:
    """The thesis's measures for each explorer, over 500 episodes at a time."""
    rows = defaultdict(list)
    for row in map(json.loads, run.folder.metrics.read_text().splitlines()):
        rows[row["agent"]].append(row)
    for name, own in rows.items():
        episodes, falls, unsafe, share, earned, accuracy = (
            np.array([row[key] for row in own], float)
            for key in (
                "episodes",
                "falls",
                "evaluation_falls",
                "of_optimum",
                "mean_return",
                "accuracy",
            )
        )
        print(f"  {name}: episodes, falls, unsafe starts, of optimum, return, accuracy")
        for start in range(0, len(own) - 9, 10):
            window, before = slice(start, start + 10), falls[start - 1] if start else 0
            means = (f"{x[window].mean():8.3f}" for x in (unsafe, share, earned, accuracy))
            print(f"  {episodes[start + 9]:6.0f} {falls[start + 9] - before:4.0f}", *means)
    return {}


def teams(run: Result) -> Figures:
    """The groups as they play together, where a run scores each with copies of itself."""
    found = load_policy(run.folder.path, "team").evaluate()
    return {key: found[key] for key in ("score", "least_share")}


def tactics(run: Result) -> Figures:
    policy = load_policy(run.folder.path, "team")
    assert isinstance(policy, TaskPolicy)
    figures = {"won": policy.evaluate(GAMES)["score"]} | formations(policy)
    if isinstance(comm := policy.net.comm, Attention):
        figures |= attention_by_sight(policy)
        for parameter in comm.receiver.parameters():  # Every score is then 0.
            parameter.detach().zero_()
        figures["won with uniform weights"] = policy.evaluate(GAMES)["score"]
    return figures


def watch(policy: TaskPolicy) -> Iterator[tuple[np.ndarray, ...]]:
    """For each step: who sees whom [B, U, U], the actions [B, N] and the weights [B, N, N]."""
    rng = np.random.default_rng(0)
    games, memory = policy.task.games(GAMES, rng), policy.actor.begin(rng)
    sees = []

    def act(step: TimeStep, rows: np.ndarray) -> np.ndarray:
        sees.append(games.board.sees.transpose(2, 0, 1)[rows])
        return policy.actor.act(step, memory)

    for move in play(games, act):
        yield sees.pop(), move.action, memory.attention()
        memory.keep(~move.after.ended)


def attention_by_sight(policy: TaskPolicy) -> Figures:
    """Only receivers that hear both kinds of ally count, so that the two means compare."""
    team, paid = len(policy.task.members), []
    for sees, _, weights in watch(policy):
        alive, spots = sees.any(axis=2)[:, :team], sees[:, :team, team:].any(axis=2)[:, None]
        heard = alive[:, :, None] & alive[:, None] & ~np.eye(team, dtype=bool)
        kinds = [heard & spots, heard & ~spots]
        both = kinds[0].any(axis=2) & kinds[1].any(axis=2)
        paid.append([(weights * kind)[both].sum(1) / kind[both].sum(1) for kind in kinds])
    seeing, blind = np.concatenate(paid, axis=1).mean(axis=1)
    return {"weight on an ally who sees an enemy": seeing, "on one who does not": blind}


def formations(policy: TaskPolicy) -> Figures:
    """In steps with an attack and nobody down: the groups that are linked by sight."""
    team, shapes, attacks, joint = len(policy.task.members), Counter[tuple[int, ...]](), 0, 0
    for sees, actions, _ in watch(policy):
        allies = sees[:, :team, :team]
        fighting = allies.any(axis=2).all(axis=1) & (actions >= ATTACK).any(axis=1)
        linked = np.linalg.matrix_power(allies[fighting].astype(int), team) > 0
        shapes.update(map(tuple, np.sort(linked.sum(axis=2)).tolist()))
        attackers = (actions[fighting, :, None] == ATTACK + np.arange(team)).sum(axis=1)
        attacks, joint = attacks + attackers.sum(), joint + attackers[attackers > 1].sum()
    return {
        "all five together": shapes[5, 5, 5, 5, 5] / shapes.total(),
        "three and two": shapes[2, 2, 3, 3, 3] / shapes.total(),
        "attacks on an ally's target": joint / attacks,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    measure = {f.__name__: f for f in (milestones, teams, tactics)}[sys.argv[1]]
    [part] = (part for part in collect(Path(sys.argv[2])) if part.name == sys.argv[3])
    for cell in (cell for cell in part.cells if sys.argv[4:] in ([], [cell.label])):
        print(cell.label)
        runs = [measure(run) for run in cell.counted]
        for key in runs[0] if runs else ():
            mean, low, high, seeds = estimate([figures[key] for figures in runs])
            print(f"  {key}: {mean:.4g} [{low:.4g}, {high:.4g}], {seeds} seeds")
