import numpy as np

from agentctl.envs.adapters.vmas import Vmas


def test_games_start_differently_though_the_scenario_draws_one_start_for_a_batch():
    seen = Vmas(4, np.random.default_rng(0), "give_way").reset(np.ones(4, bool)).observation
    assert len(seen[0].unique(dim=0)) == 4
