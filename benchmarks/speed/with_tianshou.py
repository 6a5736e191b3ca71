"""Tianshou's DQN on CartPole, in the plainest loop that it allows."""

import time

import gymnasium
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step
from work import CARTPOLE_STEPS, answer


def cartpole(_: str) -> float:
    envs = DummyVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 8)
    net = Net(state_shape=4, action_shape=2, hidden_sizes=[64, 64])
    policy = DiscreteQLearningPolicy(model=net, action_space=envs.action_space[0], eps_training=0.1)
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory(), target_update_freq=50, is_double=False)
    collector = Collector(dqn, envs, VectorReplayBuffer(100_000, 8), exploration_noise=True)
    collector.reset()
    with policy_within_training_step(policy):
        for _ in range(CARTPOLE_STEPS // 8):
            collector.collect(n_step=8)
            dqn.update(collector.buffer, 64)
    return CARTPOLE_STEPS / time.process_time()


if __name__ == "__main__":
    torch.set_num_threads(1)
    answer(cartpole)
