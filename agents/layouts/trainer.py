"""One run of PPO across the layouts of a MiniGrid task."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from toolscape.agents.layouts.envs import OwnView, Split, Views
from toolscape.agents.ppo.learner import Learner
from toolscape.agents.rewards.base import NoReward
from toolscape.agents.rewards.wrapper import EmpowermentReward
from toolscape.agents.training.episodes import COLUMNS, WINDOWS, EpisodeLog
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

MEANS = {"success_rate": "success", "mean_return": "extrinsic", "mean_length": "length"}


class LayoutsTrainer(Trainer):
    """It has converged once 90 of the last 100 episodes are won."""

    def __init__(self, make: Callable[[], Env], config: RunConfig) -> None:
        self._make, self.config, settings = make, config, config.learner
        with closing(self.make_env(is_held_out=True)) as env:
            env.reset(seed=0)  # A task with too few layouts is refused before it is trained on.
            spaces: Any = env.observation_space, env.action_space
        sizes, n_actions = spaces[0].nvec, int(spaces[1].n)
        self._ones = np.zeros((2 * settings.n_steps * settings.n_envs, len(sizes)), dtype=np.int32)
        rng = np.random.default_rng(config.seed)
        with threadpool_limits(1, "blas"):
            self.learner = Learner(self._ones, int(sizes.sum()), n_actions, settings, rng)
        self.episodes, self.steps = EpisodeLog(settings.n_envs, 1, "success", WINDOWS[:1]), 0

    def make_env(self, is_held_out: bool = False) -> Env:
        """Return an environment to train in, with the bonus, or one to test in, without."""
        env: Env = Split(self._make(), is_held_out)
        if not is_held_out and not isinstance(self.config.reward, NoReward):
            env = EmpowermentReward(env, reward=self.config.reward)
        return OwnView(env)

    def train(self, callback: Callback = lambda _: None) -> None:
        settings = self.config.learner
        rng = np.random.default_rng([self.config.seed, self.steps, 1])
        envs = Views(self.make_env, settings.n_envs, self._ones, rng)
        with closing(envs), threadpool_limits(1, "blas"):
            while not self.is_finished:
                rollout, bonuses = envs.collect(self.learner.act, settings.n_steps)
                steps, held = rollout.steps, np.full(bonuses.shape, np.nan)
                self.learner.update(rollout, steps.rewards + bonuses)
                self.episodes.add(steps.rewards, bonuses, steps.won, held, steps.done, self.steps)
                self.steps += bonuses.size
                callback(self)

    def evaluate(self, episodes: int = EVALUATION_EPISODES, seed: int = 0) -> list[dict[str, Any]]:
        """Play layouts that training never draws."""
        wanted, layouts = share_out(episodes, self.config.learner.n_envs), set[int]()
        make, rng = partial(self.make_env, is_held_out=True), np.random.default_rng(seed)
        log, kept = EpisodeLog(len(wanted)), []
        with closing(Views(make, len(wanted), self._ones, rng)) as envs:
            while wanted.any():
                layouts.update(envs.layouts[number] for number in np.flatnonzero(wanted))
                ((steps, _, _), none), first = envs.collect(self.learner.act, 1), log.count
                log.add(steps.rewards, none, steps.won, none, steps.done, 0)
                kept.append(log.table[first:][wanted[steps.done[0]] > 0])
                wanted -= steps.done[0] & (wanted > 0)
        means = dict(zip(COLUMNS, np.concatenate(kept).mean(axis=0).tolist(), strict=True))
        played = {name: means[column] for name, column in MEANS.items()}
        return [{"episodes": episodes, **played, "unseen_layouts": len(layouts)}]

    def conclude(self, hurried: bool = False) -> Outcome:
        """If `hurried`, it is not tested."""
        log, details = self.episodes, {} if hurried else self.evaluate()[0]
        rate, saved = details.get("success_rate"), self.checkpoint()
        return Outcome(
            self.steps, log.count, log.converged_steps, rate, log.curve(), details, saved
        )

    def checkpoint(self) -> bytes:
        return to_npz(*self.learner.state(), steps=self.steps, episodes=self.episodes.table)

    def restore(self, checkpoint: bytes) -> None:
        with reading_checkpoint():
            saved = from_npz(checkpoint)
            self.learner.restore([saved[f"arr_{n}"] for n in range(len(self.learner.state()))])
            self.steps = int(saved["steps"])
            self.episodes.extend(saved["episodes"])

    def close(self) -> None:
        """Environments are open only while they are played."""
