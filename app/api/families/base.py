"""What the driver asks of a family of agents."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from toolscape.agents.config import Config
from toolscape.agents.rewards.base import IntrinsicReward
from toolscape.agents.training.runs import family_of
from toolscape.agents.training.trainer import EVALUATION_EPISODES, Outcome, RunConfig, Trainer
from toolscape.api.request import Request
from toolscape.empowerment.errors import ToolscapeError, unknown_name
from toolscape.graph_builder.sources import to_json
from toolscape.kg.backend import Row
from toolscape.kg.schema import NODES, StoredWorld
from toolscape.kg.store import Location, Store
from toolscape.output.rows import Rows
from toolscape.stored.opening import OpenWorld

_FOR_ALL = ("seed", "algorithm", "learner", "steps", "until_converged", "resume", "is_sweep")
FOR_REWARDS = ("reward", "objects", "horizon", "beta", "bonus")
MEASURES = ("reward", "seed", "success_rate", "converged_steps", "steps")


class Family(ABC):
    """A family's work on one world. Only the methods that are given the store use it."""

    name: ClassVar[str]
    about: ClassVar[str]
    options: ClassVar[Sequence[str]]
    """The fields of a `Request` that apply, beside those that always do."""
    suffix: ClassVar[str] = ".npz"
    """Of its checkpoints."""
    evaluation_episodes: ClassVar[int] = EVALUATION_EPISODES

    world: StoredWorld

    def __init__(self, location: Location, request: Request) -> None:
        self.location, self.request = location, request
        for name in request.given():
            if name not in (*_FOR_ALL, *self.options):
                raise ToolscapeError(f"The option {name} does not apply to {self.about}.")

    @staticmethod
    @abstractmethod
    def is_called_for(opened: OpenWorld, world: Any, request: Request) -> bool: ...

    @abstractmethod
    def configs(self, opened: OpenWorld) -> list[RunConfig]:
        """Prepare the world, and return the runs that the request asks for."""

    @abstractmethod
    def describe(self, config: RunConfig) -> Row:
        """Return the Run node for a config, before it has a result."""

    @abstractmethod
    def maker(self, config: RunConfig) -> Callable[[], Trainer]:
        """Return a function, fit to be sent to a worker, that makes the trainer."""

    @abstractmethod
    def loader(self, opened: OpenWorld, run: Row, with_bonus: bool) -> Callable[[], Trainer]:
        """Return a function that makes a stored run's trainer, with what it has learned."""

    def names_to_resume(self, config: RunConfig) -> list[str]:
        """Return the names of the runs that this one may go on from, whatever their budgets."""
        return [self.describe(config)["name"]]

    def keep(self, store: Store, config: RunConfig, outcome: Outcome) -> dict[str, Any]:
        """Store whatever else a run leaves, and return more details for it."""
        return {}

    def notes(self, config: RunConfig, outcome: Outcome) -> list[str]:
        """Return warnings about a finished run."""
        return []

    def to_model(self, trainer: Any) -> Any:
        """Return the agent as a stable-baselines3 model."""
        raise ToolscapeError(f"load_agent does not apply to {self.about}.")

    def columns(self, run: Row) -> dict[str, Any]:
        """Return what `train` and `sweep` show of a run."""
        shown = {name: run[name] for name in (*MEASURES, "tool", "horizon", "beta", "status")}
        return shown | {"run": run["name"]}

    def _follow_stored(self, runs: Iterable[Row], defaults: Sequence[str]) -> None:
        """Resume with the reward and algorithm of the task's stored runs, where they agree.

        `defaults` are the rewards that a run may have had without asking for one.
        """
        request, named = self.request, [reward.name for reward in self.request.rewards([])]
        alike = {
            (run["reward"], run["algorithm"])
            for run in runs
            if family_of(run) == self.name
            and [run["seed"]] == request.seed
            and json.loads(run["settings"]).get("goal", []) == request.goal
            and run["reward"] in (named or defaults)
            and request.algorithm in (None, run["algorithm"])
        }
        if len(alike) == 1:
            ((reward, algorithm),) = alike
            self.request = replace(request, reward=request.reward or [reward], algorithm=algorithm)

    def _learner(self, algorithms: Mapping[str, Config], default: str = "ppo") -> Config:
        if (algorithm := self.request.algorithm or default) not in algorithms:
            raise unknown_name(f"algorithm for {self.about}", algorithm, algorithms)
        return algorithms[algorithm].changed(self.request.learner)

    def _for_each_seed(
        self, rewards: Iterable[IntrinsicReward], learner: Config, steps: int
    ) -> list[RunConfig]:
        request = self.request
        stops = request.is_sweep if request.until_converged is None else request.until_converged
        return [
            RunConfig(reward, learner, seed, request.steps or steps, stops, request.device)
            for reward in rewards
            for seed in request.seed
        ]

    def _run(
        self, config: RunConfig, label: str, mark: str, settings: Row, **properties: Any
    ) -> Row:
        """The name ends with the budget. All before that stays the same when a run is resumed."""
        beta = getattr(config.reward, "beta", None)
        budget = f"{'upto' * config.until_converged}{config.steps}"
        return dict.fromkeys(NODES["Run"]) | {
            "world": self.world.name,
            "name": f"{label}-seed{config.seed}-{mark}-{budget}",
            "algorithm": config.learner.algorithm,
            "reward": config.reward.name,
            "seed": config.seed,
            "horizon": getattr(config.reward, "horizon", None),
            "beta": None if beta is None else float(beta),
            "settings": to_json(settings | {"budget": config.steps}),
            **properties,
        }


def to_rows(found: Sequence[Mapping[str, Any]]) -> Rows:
    return Rows(list(found[0]), [list(row.values()) for row in found])


def read_checkpoint(run: Row) -> bytes:
    path = Path(json.loads(run["details"])["checkpoint"])
    try:
        return path.read_bytes()
    except OSError as error:
        raise ToolscapeError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None


def restored(maker: Callable[[], Trainer], run: Row) -> Trainer:
    checkpoint, trainer = read_checkpoint(run), maker()
    trainer.restore(checkpoint)
    return trainer


def check_unchanged(run: Row, version: list[Any]) -> None:
    if json.loads(run["settings"])["world"] != version:
        raise ToolscapeError(f"The world has changed since {run['name']}. Train again.")
