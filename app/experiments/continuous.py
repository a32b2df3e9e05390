"""The `reproduce` experiment that compares the bonuses for continuous actions with no bonus."""

from __future__ import annotations

from typing import Any, NamedTuple

from toolscape.agents.training.runs import Group, grouped
from toolscape.empowerment.errors import ToolscapeError
from toolscape.experiments.job import Experiment, Job
from toolscape.output.rows import Rows
from toolscape.reports.blocks import Block, Table
from toolscape.reports.chapters.continuous import COMPARISON_CAPTION, comparison, learning_curves

BUILT_IN = ("continuous/puck", "continuous/ridge", "continuous/tools")
CAR = "gym:MountainCarContinuous-v0"
VARIANTS: dict[str, dict[str, Any]] = {
    "continuous/puck": {"goal": [0.2, -0.8], "noise": 1.5},
    "continuous/ridge": {"bend": -0.6},
}
"""The options of tasks that no setting was chosen on."""

_NO_MODEL = {"control_weight": 0, "latency_weight": 0}
_FITTED_ALIKE = {"backoff": 0.5}
ARMS: dict[str, tuple[str, dict[str, Any] | None]] = {
    "none": ("none", None),
    "frontier": ("frontier", None),
    "rarity alone": ("frontier", _NO_MODEL),
    "rarity, doubled": ("frontier", _NO_MODEL | {"rarity_weight": 2}),
    "baerle": ("baerle", _FITTED_ALIKE),
    "curiosity": ("curiosity", _FITTED_ALIKE),
}
"""Each one's reward, and its settings that are not the defaults."""


class Trial(NamedTuple):
    world: str
    budget: int
    seeds: int
    algorithm: str = "ppo"
    is_variant: bool = False


SIZES = {
    "quick": [Trial(world, 40_000, 2) for world in BUILT_IN[:2]],
    "full": [
        *(Trial(world, 100_000, 10) for world in BUILT_IN[:2]),
        Trial(BUILT_IN[2], 100_000, 20),  # Its differences are small.
        Trial(CAR, 300_000, 3),
        *(Trial(world, 100_000, 5, is_variant=True) for world in VARIANTS),
        *(Trial(world, 40_000, 5, "sac") for world in BUILT_IN[:2]),
    ],
}


def _train(job: Job, trial: Trial) -> list[Group]:
    """Return the runs of each arm."""
    how = {"algorithm": trial.algorithm, "steps": trial.budget, "device": job.device}
    where = {"options": VARIANTS[trial.world]} if trial.is_variant else {}
    arms = [
        job.plan(trial.world, where, reward=reward, bonus=bonus, seed=[*range(trial.seeds)], **how)
        for reward, bonus in ARMS.values()
    ]
    runs = {run["name"]: run for run in job.train([run for arm in arms for run in arm])}
    if failed := [name for name, run in runs.items() if not run["curve"]]:
        raise ToolscapeError(f"{len(failed)} runs failed, such as {failed[0]}. Run this again.")
    return [grouped(runs[run.name] for run in arm)[0] for arm in arms]


def make(job: Job) -> list[Block]:
    rows, figures, claims = [], [], []
    for trial in SIZES[job.size]:
        groups, names = _train(job, trial), list(ARMS)
        task = trial.world + ", varied" * trial.is_variant
        title = f"{task} with {trial.algorithm.upper()}"
        found = comparison(groups, names)
        for row, group in zip(found, groups, strict=True):
            rows.append((task, trial.algorithm, *row.values(), group.final_return))
        figures.append(learning_curves(groups, names, "success", title))
        claims.append(f"{title} {found[1]['speedup']:.2f}×")
    table = Rows(("world", "algorithm", *found.columns, "mean_return"), rows)
    return [
        f"Speed-ups of frontier over no bonus: {'; '.join(claims)}.",
        Table("Steps to success", table, COMPARISON_CAPTION),
        *figures,
    ]


EXPERIMENTS = {
    "baerle": Experiment(
        "Steps to success on continuous actions with frontier, BAERLE, curiosity or no bonus",
        ", ".join([*BUILT_IN, CAR]),
        make,
    )
}
