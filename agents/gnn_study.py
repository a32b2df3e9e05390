"""The ways to train a policy, and the comparison of them all on held-out worlds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import nn

from toolscape.agents import gnn_scene, gnn_tasks
from toolscape.agents.gnn_imitation import imitate, make_lessons
from toolscape.agents.gnn_network import EdgelessNetwork, ToolNetwork
from toolscape.agents.gnn_policy import Policy, seeded
from toolscape.agents.gnn_scene import Scene
from toolscape.agents.gnn_tasks import Suite, Task

EPOCHS = 3
EPISODES_PER_TASK = 2
_REWARD_VIEW = 4, 200


@dataclass(frozen=True)
class Variant:
    teacher: str | None = "planner"
    make: Callable[[], nn.Module] = ToolNetwork
    shown: Callable[[Scene], Scene] = gnn_scene.as_it_is

    def suite(self, worlds: int, seed: int) -> Suite:
        suite = gnn_tasks.training(worlds, seed)
        # Padded observations are all as large as the largest, so the view is kept smaller.
        return (
            replace(suite, view=_REWARD_VIEW, playable=True) if self.teacher == "reward" else suite
        )

    def train(self, tasks: list[Task], seed: int) -> Policy:
        if self.teacher == "planner":
            return imitate(make_lessons(tasks, self.shown), EPOCHS, seed, self.make)
        if self.teacher == "reward":
            from toolscape.agents.gnn_reward import reinforce

            return reinforce(tasks, EPISODES_PER_TASK * len(tasks), seed)
        with seeded(seed):
            return Policy(self.make())


VARIANTS = {
    "GNN": Variant(),
    "GNN by reward": Variant("reward"),
    "GNN without effects": Variant(shown=gnn_scene.without_effects),
    "GNN without stored measures": Variant(shown=gnn_scene.without_measures),
    "GNN untrained": Variant(None),
    "MLP without edges": Variant(make=EdgelessNetwork),
}
