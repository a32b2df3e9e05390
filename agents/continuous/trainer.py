"""One run of stable-baselines3's PPO or SAC on continuous actions, with or without a bonus."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.logger import Logger

from toolscape.agents.continuous.vector import ContinuousVecEnv
from toolscape.agents.networks.torch_setup import seeded
from toolscape.agents.ppo.gaussian import GaussianLearner
from toolscape.agents.rewards.base import Bonus, Context, NoReward, Transitions
from toolscape.agents.training.episodes import COLUMNS
from toolscape.agents.training.trainer import (
    EVALUATION_EPISODES,
    Callback,
    Outcome,
    RunConfig,
    Trainer,
    from_npz,
    reading_checkpoint,
    share_out,
    to_npz,
)
from toolscape.graph_builder.common.wrappers import Env

_REPLAY = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


class Relabelling(ReplayBuffer):
    """Stores the task's rewards, and adds the bonus as it is when a sample is drawn.

    A stored bonus would be that of an earlier model, or the 0 of the warm-up.
    """

    def __init__(self, *arguments: Any, bonus: Bonus, gamma: float, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._bonus, self._gamma = bonus, gamma

    def sample(self, batch_size: int, env: Any = None) -> Any:
        drawn = super().sample(batch_size, env)
        parts = drawn.observations, drawn.actions, drawn.next_observations, drawn.dones[:, 0] > 0
        bonuses = self._bonus(Transitions(*(p.numpy() for p in parts))._replace(gamma=self._gamma))
        return drawn._replace(rewards=drawn.rewards + torch.tensor(bonuses).float()[:, None])


class ContinuousTrainer(Trainer):
    def __init__(self, make: Callable[[], Env], config: RunConfig) -> None:
        self._make, self.config, self.bonus = make, config, None
        if not isinstance(config.reward, NoReward):
            with closing(make()) as env:
                rng = np.random.default_rng(config.seed)
                self.bonus = config.reward.start(
                    Context(config.seed, rng, env, None, config.device)
                )
        settings, is_ppo = dict(config.learner), config.learner.algorithm == "ppo"
        gamma = settings["gamma"]
        self.envs = ContinuousVecEnv(make, settings.pop("n_envs"), self.bonus, is_ppo, gamma)
        self.episodes, self.steps = self.envs.episodes, 0
        if self.bonus and not is_ppo:
            settings["replay_buffer_class"] = Relabelling
            settings["replay_buffer_kwargs"] = {"bonus": self.bonus, "gamma": gamma}
        adam = {"fused": True} | ({"eps": 1e-5} if is_ppo else {})
        policy = {"net_arch": list(settings.pop("net_arch")), "optimizer_kwargs": adam}
        with _seeded(config.seed), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
            self.model = (PPO if is_ppo else SAC)(
                "MlpPolicy", self.envs, policy_kwargs=policy, device="cpu", **settings
            )
        self.model.set_logger(Logger(None, []))
        _magnify_small_inputs(self.model.policy, self.envs.observation_space)
        self._ppo = GaussianLearner(self.model) if isinstance(self.model, PPO) else None

    def train(self, callback: Callback = lambda _: None) -> None:
        config = self.config

        def go_on(*_: Any) -> bool:
            self.steps = self.envs.steps
            callback(self)
            # At the budget the learner stops by itself, once it has learned from the last rollout.
            return not (config.until_converged and self.episodes.converged)

        if self.is_finished:
            return
        with _seeded(config.seed, self.steps) as seed:
            self.envs.seed(seed)
            if self._ppo:
                self._ppo.learn(config.steps - self.steps, go_on, np.random.default_rng([seed, 1]))
            else:
                self.model.action_space.seed(seed)
                self.model.learn(config.steps - self.steps, go_on, None, reset_num_timesteps=False)

    def evaluate(self, episodes: int = EVALUATION_EPISODES, seed: int = 0) -> list[dict[str, Any]]:
        wanted, kept = share_out(episodes, self.config.learner.n_envs), []
        with _seeded(seed), closing(ContinuousVecEnv(self._make, len(wanted))) as envs:
            envs.seed(seed)
            states = envs.reset()
            while wanted.any():
                first = envs.episodes.count
                states, _, done, _ = envs.step(self.model.predict(states)[0])
                kept.append(envs.episodes.table[first:][wanted[done] > 0][::-1])
                wanted -= done & (wanted > 0)
        means = np.nan_to_num(np.concatenate(kept)).mean(axis=0).tolist()
        # Some environments speak of success only when it comes.
        has_success = envs.episodes.reports("success") or self.episodes.reports("success")
        found = {n: m for n, m in zip(COLUMNS, means, strict=True) if has_success or n != "success"}
        return [{"episodes": episodes} | _summary(found)]

    def conclude(self, hurried: bool = False) -> Outcome:
        """If `hurried`, the last episodes of training stand in for an evaluation."""
        log = self.episodes
        details = _summary(log.recent()) if hurried else self.evaluate()[0]
        details.pop("episodes", None)
        if self.bonus and not hurried:
            with _seeded(0):
                details |= self.bonus.details()
        rate, saved = details["success_rate"], self.checkpoint()
        return Outcome(
            self.steps, log.count, log.converged_steps, rate, log.curve(), details, saved
        )

    def checkpoint(self) -> bytes:
        """It holds the agent's weights, and its experience."""
        arrays = {name: weights.detach().numpy() for name, weights in self._weights().items()}
        if self.bonus:
            arrays |= {f"bonus.{n}": part for n, part in enumerate(self.bonus.state())}
        if replay := getattr(self.model, "replay_buffer", None):
            oldest_first = np.arange(replay.pos - replay.size(), replay.pos)
            arrays |= {f"replay.{name}": getattr(replay, name)[oldest_first] for name in _REPLAY}
        return to_npz(steps=self.steps, episodes=self.episodes.table, **arrays)

    def restore(self, checkpoint: bytes) -> None:
        """The bonus learns its models afresh from the experience, and Adam starts at rest."""
        with reading_checkpoint():
            saved = from_npz(checkpoint)
            for name, weights in self._weights().items():
                weights.detach().copy_(torch.from_numpy(saved[name]).reshape(weights.shape))
            self.steps = self.envs.steps = self.model.num_timesteps = int(saved["steps"])
            table = saved["episodes"].reshape(-1, len(COLUMNS))
            table[:, COLUMNS.index("holding")] = np.nan  # Release 0.2.0 kept an env's number there.
            self.episodes.extend(table)
            if replay := getattr(self.model, "replay_buffer", None):
                for name in _REPLAY:
                    part = saved[f"replay.{name}"]
                    getattr(replay, name)[: len(part)] = part
                replay.full, replay.pos = divmod(len(part), replay.buffer_size)
        if self.bonus:
            with _seeded(0):
                self.bonus.restore([saved[name] for name in saved if name.startswith("bonus.")])

    def close(self) -> None:
        self.envs.close()

    def _weights(self) -> dict[str, Any]:
        weights = {f"policy.{name}": part for name, part in self.model.policy.state_dict().items()}
        if (temperature := getattr(self.model, "log_ent_coef", None)) is not None:
            weights["log_ent_coef"] = temperature
        return weights


def _magnify_small_inputs(policy: torch.nn.Module, space: Any) -> None:
    """Start the weights larger for observations whose bounds are well within ±1.

    MountainCar's speed stays below 0.07, and a stock network takes long to notice it.
    """
    sizes = np.maximum(abs(space.low), abs(space.high))
    gains = torch.from_numpy(1 / np.where(sizes > 0, sizes.clip(max=1), 1))
    for layers in policy.modules():
        if isinstance(layers, torch.nn.Sequential) and len(layers):
            layers[0].weight.data[:, : len(gains)] *= gains


def _summary(means: dict[str, float]) -> dict[str, Any]:
    names = {"success_rate": "success", "mean_return": "extrinsic", "mean_length": "length"}
    return {name: means.get(column) for name, column in names.items()}


@contextmanager
def _seeded(*seeds: int) -> Iterator[int]:
    """Mix the seeds into one, so that a resumed run does not draw its first numbers again."""
    with seeded(seed := int(np.random.SeedSequence(seeds).generate_state(1)[0])):
        yield seed
