"""Dyna-Q, PPO and A2C on a stored world's graph."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from toolscape.agents.dyna.config import DynaConfig
from toolscape.agents.envs.task import EPISODE_STEPS, make_task
from toolscape.agents.envs.vector import GraphVectorEnv
from toolscape.agents.on_graph.trainer import GraphTrainer, MakeEnvs
from toolscape.agents.ppo.config import ALGORITHMS, PPOConfig
from toolscape.agents.rewards.base import DISCRETE, IntrinsicReward, NoReward
from toolscape.agents.rewards.progress import Progress
from toolscape.agents.rewards.registry import REWARDS, make_reward
from toolscape.agents.training.runs import (
    GRAPH,
    digest,
    has_learned,
    reward_label,
    version_of,
)
from toolscape.agents.training.trainer import Outcome, RunConfig, Trainer
from toolscape.api.choosing import Chooser
from toolscape.api.families.base import FOR_REWARDS, Family, check_unchanged, restored
from toolscape.api.request import Request
from toolscape.empowerment.analysis.horizon import default_horizon
from toolscape.empowerment.common.arrays import Floats
from toolscape.empowerment.common.extras import require
from toolscape.empowerment.errors import ToolscapeError, unknown_name
from toolscape.empowerment.results import FROM_START
from toolscape.empowerment.tools.selection import to_use
from toolscape.graph_builder.sources import to_json
from toolscape.kg.backend import Row
from toolscape.stored.analysis import Analysis, read_target
from toolscape.stored.episodes import graph_to_play
from toolscape.stored.opening import OpenWorld, log
from toolscape.stored.support import incompleteness

STEPS = 500_000
_LEARNERS = {DynaConfig.algorithm: DynaConfig(), **ALGORITHMS}
_WAYS_TO_SELECT = ("empowerment", "gnn", "planner")
_ALWAYS_STORED = dict.fromkeys(("horizon", "held_horizon", "beta", "count_beta"))


class GraphFamily(Family):
    name, about = GRAPH, "agents that are trained on a state graph"
    options = (
        *FOR_REWARDS,
        *("goal", "tool", "held_horizon", "count_beta", "select_by", "policy", "step_cost", "live"),
    )

    @staticmethod
    def is_called_for(opened: OpenWorld, world: Any, request: Request) -> bool:
        return True

    def configs(self, opened: OpenWorld) -> list[RunConfig]:
        if self.request.resume:
            self._follow_stored(opened.store.runs(opened.stored.name), ["progress", "potential"])
        request, rewards = self.request, self.request.rewards(self._default_rewards())
        learner = self._learner(_LEARNERS, self._default_algorithm(rewards))
        if request.select_by not in (None, *_WAYS_TO_SELECT):
            raise unknown_name("way to select", str(request.select_by), _WAYS_TO_SELECT)
        if request.policy is not None and request.select_by != "gnn":
            raise ToolscapeError("--policy goes only with --select-by gnn.")
        for reward in rewards:
            if not reward.suits(DISCRETE):
                raise ToolscapeError(f"The reward {reward.name} needs continuous actions.")
        self._set_task(opened, request.goal, request.step_cost)
        selects = self.task.graph.tools and any(r.reads_graph and not r.tool for r in rewards)
        request.warn_unread(rewards, (request.select_by or "empowerment") if selects else None)
        return self._for_each_seed(self._completed(opened, rewards), learner, STEPS)

    def _default_rewards(self) -> list[str]:
        """`progress` selects no tool and has no horizon, so to give one asks for `potential`."""
        request = self.request
        asking = {"tool", "select_by", "horizon", "held_horizon", *["beta"] * request.is_sweep}
        if asking.isdisjoint(request.given()):
            return ["none", "progress"] if request.is_sweep else ["progress"]
        return ["none", "object", "potential"] if request.is_sweep else ["potential"]

    def _default_algorithm(self, rewards: list[IntrinsicReward]) -> str:
        """The other rewards are weighted for PPO, and can hold a greedy learner in a loop."""
        changed = set(self.request.learner or ())
        if changed & (PPOConfig.model_fields.keys() - DynaConfig.model_fields):
            return PPOConfig.algorithm
        suits = all(isinstance(reward, Progress | NoReward) for reward in rewards)
        is_asked = changed & (DynaConfig.model_fields.keys() - PPOConfig.model_fields)
        return DynaConfig.algorithm if suits or is_asked else PPOConfig.algorithm

    def describe(self, config: RunConfig) -> Row:
        is_usual = self.task.max_steps == EPISODE_STEPS and self.task.start_odds is None
        return self._describe(config, {} if is_usual else {"max_steps": self.task.max_steps})

    def names_to_resume(self, config: RunConfig) -> list[str]:
        """A run of release 0.2.0 has no step limit in its settings."""
        return [*super().names_to_resume(config), self._describe(config, {})["name"]]

    def _describe(self, config: RunConfig, episodes: Row) -> Row:
        reward, task = config.reward, self.task
        # These keys are a stored format, and a run's name holds their digest.
        settings = {
            "world": version_of(self.world),
            "goal": self._goal,
            "step_cost": self._step_cost,
            "guidance": (stored := _stored_form(reward)),
            "hyper": dict.fromkeys(PPOConfig.model_fields) | dict(config.learner),
            "live": self.request.live,
            **episodes,
        }
        if task.graph is not task.world:
            settings["remembers"] = True
        label = reward_label(stored).translate(str.maketrans(" β/", "-b_", "="))
        return self._run(
            config, label, digest([self.world.name, settings]), settings,
            tool=reward.tool, object="+".join(reward.objects) or None, goal=task.about,
        )  # fmt: skip

    def maker(self, config: RunConfig) -> Callable[[], Trainer]:
        self.task.optimum  # noqa: B018 - found once here, not in each worker
        return partial(GraphTrainer, self.task, config, self._values(config.reward), self._envs())

    def loader(self, opened: OpenWorld, run: Row, with_bonus: bool) -> Callable[[], Trainer]:
        saved = json.loads(run["settings"])
        check_unchanged(run, version_of(opened.stored))
        self._set_task(opened, saved["goal"], saved["step_cost"], "remembers" in saved)
        reward: IntrinsicReward = NoReward()
        if with_bonus and run["reward"] in REWARDS:
            reward = make_reward(**saved["guidance"])
        elif with_bonus:
            log.warning("The reward %s is not registered, so no bonus is paid.", run["reward"])
        own = {name: value for name, value in saved["hyper"].items() if value is not None}
        config = RunConfig(
            reward, _LEARNERS[run["algorithm"]].changed(own), run["seed"], run["steps"]
        )
        return lambda: restored(self.maker(config), run)

    def notes(self, config: RunConfig, outcome: Outcome) -> list[str]:
        if has_learned(details := outcome.details):
            return []
        is_default = isinstance(config.reward, Progress) and isinstance(config.learner, DynaConfig)
        return [
            f"This run has not learned the task: its mean return is {details['mean_return']:.3g}, "
            f"and the optimum is {details['optimum']:.3g}. Go on with --resume and more --steps"
            + ("." if is_default else ", or try --reward progress --algorithm dyna.")
        ]

    def columns(self, run: Row) -> dict[str, Any]:
        details, shown = json.loads(run["details"]), super().columns(run)
        return {name: shown.pop(name) for name in ("reward", "seed", "success_rate")} | {
            "mean_return": details.get("mean_return"),
            "best_return": details.get("optimum"),
            "learned": has_learned(details) if run["curve"] else None,
            "algorithm": run["algorithm"],
            "tools_used": details.get("tool_used"),
            **shown,
        }

    def to_model(self, trainer: Any) -> Any:
        require("stable_baselines3", "agents", "load_agent")
        from toolscape.agents.on_graph.sb3 import to_model

        return to_model(trainer)

    def _set_task(
        self, opened: OpenWorld, goal: list[str], step_cost: bool | None, remembers: bool = True
    ) -> None:
        self.world, self._goal, self._step_cost = opened.stored, goal, step_cost
        self._graph, self._measured = graph_to_play(opened), dict[str, Floats]()
        self.task = make_task(self._graph, goal, step_cost, remembers)
        if incompleteness(self.world):
            log.info("The graph is incomplete: an action never observed leaves the state as it is.")

    def _completed(
        self, opened: OpenWorld, rewards: list[IntrinsicReward]
    ) -> list[IntrinsicReward]:
        """Give each reward its objects, its tool, a horizon and its defaults."""
        graph, by_objects = self._graph, dict[tuple[str, ...], list[IntrinsicReward]]()
        completed: list[IntrinsicReward] = []
        for reward in rewards:
            graph.allowed_pairs(reward.tool)
            if isinstance(reward, Progress):  # It selects nothing, and its default is the goal.
                completed.append(reward.for_training(self.task))
                continue
            objects = reward.objects or self.task.objects or graph.objects
            by_objects.setdefault(read_target(objects, [*graph.entities]), []).append(reward)
        for objects, alike in by_objects.items():
            tool, horizon = self._select(opened, objects, alike)
            for reward in alike:
                chosen: dict[str, Any] = {
                    "objects": objects,
                    "tool": reward.tool or (tool if reward.reads_graph else None),
                }
                chosen["horizon"] = getattr(reward, "horizon", None) or horizon or None
                completed.append(
                    make_reward(reward, **chosen).with_defaults(self.task.has_step_cost)
                )
        return completed

    def _select(
        self, opened: OpenWorld, objects: tuple[str, ...], rewards: list[IntrinsicReward]
    ) -> tuple[str | None, int]:
        """Return the tool and the horizon for the rewards that have none."""
        request, tool, by = self.request, None, self.request.select_by or "empowerment"
        own = [reward.horizon for reward in rewards if hasattr(reward, "horizon")]
        horizon = max(h or 0 for h in (*own, *(first for first, _ in request.horizons)))
        chooses = bool(self._graph.tools) and any(r.reads_graph and not r.tool for r in rewards)
        if chooses and by != "empowerment":
            chooser = Chooser(opened, self._goal, () if self.task.objects else objects)
            tool, chooses = chooser.for_training(by, request.policy), False
            log.info("Selected by %s: %s.", by, tool or "no tool")
        if chooses or None in own:
            analysis = Analysis(opened, estimate=True)
            if not horizon:
                stored = analysis.known("empowerment", objects)
                horizon = default_horizon(stored, [analysis.name(objects)])[0]
                log.info("Using horizon %d. Choose another with --horizon.", horizon)
            if chooses:
                tool = to_use(
                    analysis.results("empowerment", objects, horizon),
                    analysis.results(FROM_START, objects),
                )
                log.info("Selected: %s.", tool or "no tool")
            analysis.save()
        return tool, horizon

    def _values(self, reward: IntrinsicReward) -> Floats | None:
        if not reward.reads_graph:
            return None
        key = to_json([id(type(reward).values), _stored_form(reward.unweighted())])
        if key not in self._measured:
            self._measured[key] = reward.checked_values(self._graph)
        return self._measured[key]

    def _envs(self) -> MakeEnvs:
        if not self.request.live:
            return GraphVectorEnv
        from toolscape.agents.envs.live import LiveVectorEnv, make_env  # It loads Gymnasium.

        world = self.world
        make = partial(
            make_env, world.source, json.loads(world.options), world.seed, self.task.max_steps
        )
        return partial(LiveVectorEnv, make=make, seed=world.seed or 0)


def _stored_form(reward: IntrinsicReward) -> dict[str, Any]:
    return {"reward": reward.name} | _ALWAYS_STORED | dict(reward)
