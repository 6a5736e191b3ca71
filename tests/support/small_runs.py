"""A small run of every system and learner: the system, its settings and its options."""

import puzzles
import toy_nets
import toys

TOYS, PUZZLES = toys.__file__, puzzles.__file__
SCORING = {"evaluation.last_games": 2, "play.games": 2}
CENTRAL = SCORING | {"learner.batch": 8, "learner.replay": 1000}
TEAM = SCORING | {"play.rollout": 4, "ppo.passes": 1, "dqn.batch": 8, "dqn.replay": 1000}
COMBAT = TEAM | {"env.team": 2}
PAIRS = {"learner.batch": 8, "learner.replay": 1000, "play.games": 1}
CABINET = {
    "env": f"{TOYS}:Cabinet",
    "net": f"{toy_nets.__file__}:CabinetNet",
    "fall": f"{TOYS}:is_low",
}
CASES = {
    "pairs": ("pairs", PAIRS, {"pairs": 1}),
    "pairs-paper": ("pairs", PAIRS | {"network.channels": [2]}, {"pairs": 2, "preset": "paper"}),
    "pairs-env": ("pairs", PAIRS, {"pairs": 1} | CABINET),
    "resource": ("resource", CENTRAL, {"preset": "paper"}),
    "central-env": ("central", CENTRAL, {"env": f"{TOYS}:Relay"}),
    "combat-ppo": ("combat", COMBAT, {"loss": 0.2, "delay": 1}),
    "combat-dqn": ("combat", COMBAT, {"preset": "paper", "comm": "concat"}),
    "team-env": ("team", TEAM, {"env": f"{TOYS}:Relay", "comm": "commnet", "learner": "ippo"}),
    "team-continuous": ("team", TEAM, {"env": f"{PUZZLES}:Darts", "memory": "gru"}),
    "team-qmix": (
        "team",
        TEAM | {"model.share_parameters": False},
        {"env": f"{PUZZLES}:TwoSteps", "learner": "qmix", "memory": "gru"},
    ),
}
LEARNERS = {"pairs": "explorer-1", "resource": "agent-0", "central": "agent-0"}
