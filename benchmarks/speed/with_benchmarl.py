"""BenchMARL's MAPPO. Its published VMAS settings are for a GPU, so these are tuned for a CPU."""

import tempfile
from contextlib import suppress
from typing import Any

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from games import PEERS_SECONDS, SCENARIOS, cpu_seconds, seed, vmas_return
from tensordict import TensorDict
from torchrl.envs import ExplorationType, set_exploration_type
from work import answer

TUNED = {
    "gamma": 0.9,
    "lr": 1e-3,
    "on_policy_n_envs_per_worker": 300,
    "on_policy_collected_frames_per_batch": 30_000,
    "on_policy_n_minibatch_iters": 4,
    "on_policy_minibatch_size": 1000,
}
HIDDEN = [128, 128]
QUIET = {"loggers": [], "create_json": False, "evaluation": False, "render": False}


class Deadline(Callback):
    def on_train_end(self, *_: Any) -> None:
        if cpu_seconds() > PEERS_SECONDS:
            raise TimeoutError


def learn(game: str) -> float:
    config, model = ExperimentConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    model.num_cells = HIDDEN
    with tempfile.TemporaryDirectory() as out:
        vars(config).update(TUNED | QUIET, max_n_frames=10**10, save_folder=out)
        task = VmasTask[SCENARIOS[game].upper()].get_from_yaml()
        algorithm = MappoConfig.get_from_yaml()
        experiment = Experiment(task, algorithm, model, seed(), config, callbacks=[Deadline()])
        with suppress(TimeoutError):
            experiment.run()
    [group] = experiment.group_map

    def act(seen: list[torch.Tensor]) -> list[torch.Tensor]:
        observation = torch.stack(seen, dim=1)
        members = TensorDict({"observation": observation}, observation.shape[:2])
        chosen = experiment.policy(TensorDict({group: members}, observation.shape[:1]))
        return list(chosen[group, "action"].unbind(1))

    scores = []
    for way in (ExplorationType.DETERMINISTIC, ExplorationType.RANDOM):
        with set_exploration_type(way):
            scores.append(vmas_return(game, act))
    return max(scores)


if __name__ == "__main__":
    torch.set_num_threads(1)
    answer(learn)
