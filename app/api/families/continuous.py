"""PPO and SAC on an environment with continuous actions."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from toolscape.agents.continuous.config import ALGORITHMS
from toolscape.agents.rewards.base import CONTINUOUS, DISCRETE, NoReward
from toolscape.agents.rewards.registry import reward_class
from toolscape.agents.training.runs import digest
from toolscape.agents.training.trainer import Outcome, RunConfig, Trainer
from toolscape.api.families.base import FOR_REWARDS, Family, restored
from toolscape.api.request import Request
from toolscape.empowerment.common.extras import require
from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.sources import has_continuous_actions
from toolscape.kg.backend import Row
from toolscape.kg.schema import FROM_PYTHON
from toolscape.stored.opening import OpenWorld, is_sampled

STEPS = 100_000
_UNSTATED = (("backoff", 0), ("uncertainty", "ensemble"))
"""Settings that runs of release 0.3.0 had but did not state. Stating them would rename those."""


class ContinuousFamily(Family):
    name, about = "continuous", "agents with continuous actions"
    options = (*FOR_REWARDS, "device")

    @staticmethod
    def is_called_for(opened: OpenWorld, world: Any, request: Request) -> bool:
        """Nothing is built to find out."""
        kinds = (reward_class(reward).action_kinds for reward in request.reward)
        if request.algorithm == "sac" or any(DISCRETE not in each for each in kinds):
            return True
        if not isinstance(world, str):
            return has_continuous_actions(world)
        if (source := opened.playable) is None or source.make is None:
            return False
        if (stored := opened.found()) and stored.has_graph:
            return is_sampled(stored)
        with closing(source.make()) as env:
            return has_continuous_actions(env)

    def configs(self, opened: OpenWorld) -> list[RunConfig]:
        if self.request.resume:
            self._follow_stored(opened.store.runs(opened.named.name), ["frontier", "baerle"])
        request, learner = self.request, self._learner(ALGORITHMS)
        if any(held is not None for _, held in request.horizons):
            raise ToolscapeError("No tool is held with continuous actions, so give one horizon.")
        rewards = request.rewards(
            ["none", "frontier", "baerle", "curiosity"] if request.is_sweep else ["frontier"]
        )
        for reward in rewards:
            if not reward.suits(CONTINUOUS):
                raise ToolscapeError(
                    f"The reward {reward.name} needs discrete states and actions. With continuous "
                    "actions use frontier, baerle, curiosity or none."
                )
        self._open(opened)
        # These load Gymnasium and torch.
        from toolscape.agents.envs.sensors import read_objects, task_of
        from toolscape.empowerment.continuous.devices import read_device

        read_device(request.device)
        with closing(self._make()) as env:
            self._task = task_of(env)
            self._sensors = {each.objects: read_objects(env, each.objects) for each in rewards}
        request.warn_unread(rewards)
        self.world = opened.named
        return self._for_each_seed(rewards, learner, STEPS)

    def describe(self, config: RunConfig) -> Row:
        reward, world = config.reward, self.world
        own = dict(setting for setting in reward if setting not in _UNSTATED)
        names, sensor = ([], ()) if isinstance(reward, NoReward) else self._sensors[reward.objects]
        beta, horizon = own.pop("beta", None), own.pop("horizon", None)
        del own["objects"], own["tool"]
        bonus = {
            "reward": reward.name,
            "beta": beta if beta is None else float(beta),
            "horizon": horizon,
        }
        settings = {
            "family": self.name,
            "world": [world.fingerprint, world.options],
            "bonus": bonus | {"sensor": sensor, "settings": own or None},
            "algorithm": config.learner.algorithm,
            "learner": dict(config.learner),
        }
        words = [reward.name, config.learner.algorithm, *[f"h{horizon}"] * ((horizon or 1) > 1)]
        label = "-".join(words + ([] if beta is None else [f"b{beta:g}"]))
        mark = digest([world.name, settings])
        return self._run(
            config, label, mark, settings, object="+".join(names) or None, goal=self._task
        )

    def maker(self, config: RunConfig) -> Callable[[], Trainer]:
        from toolscape.agents.continuous.trainer import ContinuousTrainer

        return partial(ContinuousTrainer, self._make, config)

    def loader(self, opened: OpenWorld, run: Row, with_bonus: bool) -> Callable[[], Trainer]:
        """A bonus would have to learn its models again, so there is none."""
        self._open(opened)
        learner = ALGORITHMS[run["algorithm"]].changed(json.loads(run["settings"])["learner"])
        config = RunConfig(NoReward(), learner, run["seed"], run["steps"])
        return lambda: restored(self.maker(config), run)

    def notes(self, config: RunConfig, outcome: Outcome) -> list[str]:
        """Say so if a bonus never began, or could not tell states apart."""
        notes = []
        if config.steps <= (warmup := getattr(config.reward, "warmup", 0)):
            notes.append(f"The run ended within the {warmup:,} steps of warm-up.")
        if (share := outcome.details.get("saturated", 0)) > 0.5:
            notes.append(
                f"{share:.0%} of the last estimates were near log2(particles), so they hardly "
                "told states apart. Raise it with --bonus particles=N, or choose what is seen with "
                "--object."
            )
        return notes

    def to_model(self, trainer: Any) -> Any:
        return trainer.model

    def columns(self, run: Row) -> dict[str, Any]:
        return super().columns(run) | {"mean_return": json.loads(run["details"]).get("mean_return")}

    def _open(self, opened: OpenWorld) -> None:
        require("stable_baselines3", "agents", "Training on continuous actions")
        from toolscape.graph_builder.continuous.env import check_spaces

        if (source := opened.playable) is None or source.make is None:
            stored = opened.store.world(opened.name) if opened.source is None else None
            if stored and stored.source == FROM_PYTHON and not stored.has_graph:
                raise ToolscapeError(f"{stored.name} came from Python. Pass its environment again.")
            raise ToolscapeError(
                "frontier, baerle, curiosity and sac need a Gymnasium environment with continuous "
                "actions (a Box), such as gym:Pendulum-v1 or continuous/puck. This world's are "
                "discrete: use the reward progress, and ppo."
            )
        self._make = source.make
        with closing(self._make()) as env:
            check_spaces(env)
