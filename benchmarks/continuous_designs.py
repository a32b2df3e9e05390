"""Why being paid for control slows PPO, and what else a learned model could pay for.

    python benchmarks/continuous_designs.py

The bonuses learn their models on the same schedule, and differ in what they pay for.
"""

from functools import partial

import numpy as np
import torch

import toolscape
from toolscape.agents.continuous.config import ALGORITHMS
from toolscape.agents.continuous.trainer import ContinuousTrainer
from toolscape.agents.rewards import Baerle, Frontier, NoReward
from toolscape.agents.training.trainer import RunConfig
from toolscape.graph_builder.continuous.env import ContinuousEnv, Plays
from toolscape.graph_builder.continuous.worlds import EPISODE_STEPS

SEEDS, BUDGET = range(10), 100_000

DESIGNS = {
    "none": NoReward(),
    "bits": Baerle(uncertainty="particles", variance_weight=0, backoff=Frontier().backoff),
    "rise in bits": Frontier(beta=0.5, control_weight=1, latency_weight=0, rarity_weight=0),
    "fall in latency": Frontier(beta=0.5, control_weight=0, rarity_weight=0),
    **{
        f"baerle, {kind}": Baerle(uncertainty=kind, backoff=Frontier().backoff)
        for kind in ("particles", "ensemble")
    },
}
CASES = {
    "continuous/puck": list(DESIGNS)[:4],
    "continuous/ridge": [name for name in DESIGNS if "latency" not in name],  # It is always 1.
}


def in_control(world, states):
    """Whether an action of 1 moves what is seen by over half as far as it can anywhere."""
    sensor, still = world.sensor(world.objects), np.zeros((len(states), world.action_size))
    inward = -np.sign(states[:, sensor])  # Walls stop the moves that lead outward.
    moved, stayed = (world.dynamics(states, a, np)[0][:, sensor] for a in (inward, still))
    return abs(moved - stayed).max(axis=1) > 0.075


def run(name, design, seed):
    """Return the steps to success, or None, and the last policy's share of steps in control."""
    make = partial(ContinuousEnv, name)
    config = RunConfig(DESIGNS[design], ALGORITHMS["ppo"], seed, BUDGET, until_converged=True)
    trainer = ContinuousTrainer(make, config)
    trainer.train()
    torch.manual_seed(0)
    world, shares = make().world, []
    plays = Plays(world, 100, np.random.default_rng(0))
    for _ in range(EPISODE_STEPS):
        plays.step(trainer.model.predict(plays.states)[0])
        shares.append(in_control(world, plays.states).mean())
    return trainer.episodes.converged_steps, float(np.mean(shares))


def summary(name, design):
    runs = [run(name, design, seed) for seed in SEEDS]
    failed = [share for steps, share in runs if steps is None]
    steps = np.mean([steps or BUDGET for steps, _ in runs])
    return name, design, len(runs) - len(failed), steps, np.mean(failed) if failed else None


if __name__ == "__main__":
    cases = [(name, design) for name, designs in CASES.items() for design in designs]
    columns = "world", "pays_for", "solved", "steps", "failures_in_control"
    print(toolscape.Rows(columns, [summary(*case) for case in cases]))
