"""What recording adds to stock PPO's time, with the final save."""

import tempfile

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import toolscape
from timing import best_of, check

STEPS, ENVIRONMENTS = 65_536, 8


def train(env_id, store):
    def make():
        env = gymnasium.make(env_id)
        return toolscape.record(env, env_id, store=store) if store else env

    envs = DummyVecEnv([make] * ENVIRONMENTS)
    PPO("MlpPolicy", envs, seed=0, device="cpu").learn(STEPS)
    envs.close()


def main():
    torch.set_num_threads(1)
    for env_id in ("FrozenLake8x8-v1", "toolscape/broom-and-picker-v0"):
        plain, recorded = [], []
        for _ in range(2):
            with tempfile.TemporaryDirectory() as store:
                plain.append(best_of(1, lambda env_id=env_id: train(env_id, None))[0])
                recorded.append(
                    best_of(1, lambda env_id=env_id, store=store: train(env_id, store))[0]
                )
        added = min(recorded) / min(plain) - 1
        figure = f"{min(recorded):.3g} s against {min(plain):.3g} s: {added:+.1%}"
        check(f"PPO on {env_id} with recording", figure, "under 10%", added < 0.1)


if __name__ == "__main__":
    main()
