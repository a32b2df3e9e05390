"""`EmpowermentReward`: an intrinsic reward for any Gymnasium environment and any learner."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from toolscape.agents.envs.describing import entity_reader
from toolscape.agents.envs.locating import Namer
from toolscape.agents.rewards import tracking
from toolscape.agents.rewards.base import (
    Context,
    IntrinsicReward,
    Transitions,
    check_weight,
    pay,
    to_unit,
)
from toolscape.agents.rewards.chained import OnChain
from toolscape.agents.rewards.course import Course
from toolscape.agents.rewards.learned import Frontier
from toolscape.agents.rewards.progress import Progress
from toolscape.agents.rewards.registry import make_reward, no_effect, unread
from toolscape.agents.rewards.selecting import with_best_tool, with_stored_selection
from toolscape.agents.rewards.stored import Known, open_given
from toolscape.empowerment.common.arrays import Floats, as_list
from toolscape.empowerment.errors import EstimateWarning, ToolscapeError
from toolscape.empowerment.graph import BODY, StateGraph
from toolscape.empowerment.inputs.tools import ALL
from toolscape.graph_builder.common.wrappers import (
    AutoresetWatch,
    Describe,
    Env,
    Owner,
    is_minigrid,
)
from toolscape.graph_builder.sources import build_graph, has_continuous_actions

if TYPE_CHECKING:
    from toolscape.kg.store import Location


class EmpowermentReward(
    gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """Add a bonus for progress towards an object, or for control over it, to each reward.

    Each `info` holds `extrinsic_reward`, `intrinsic_reward` and `intrinsic_known`, and an episode's
    last also `extrinsic_return` and `intrinsic_return`. A state that the graph lacks brings a
    warning, and so does an argument that can have no effect. Visit counts and learned models last
    across resets. It may stand inside or outside `Autoreset`.

    Args:
        env: One environment. Wrap each part of a vector environment.
        object: The entities that matter. `progress` also takes `NAME=VALUE`, and `goal`, which is
            its default; that of the others is the world's objects. With continuous actions,
            entities of a built-in world or dimensions of the observation.
        tool: The tool or tools whose actions count beside the agent's own, or `all`. By default
            those that are selected; `progress` uses all.
        reward: An `IntrinsicReward`, or the name of one: `progress` (the default), `potential`,
            `object`, `full`, `count`, `object+count` or `none`; with continuous actions `frontier`
            (the default), `baerle` or `curiosity`.
        gamma: The learner's discount, which matters only to `potential`.
        horizon: The number of actions over which empowerment is measured and the tool selected.
        held_horizon: The horizon once the tool is held; by default the same.
        beta: The bonus's weight. For `progress` and `potential`, the size of the task's returns.
        count_beta: The count's weight in `object+count`.
        world: A graph, or the name of a stored one, to use instead of exploring `env`. Given the
            name of a world from `explore`, or several, `progress` follows its chain on any layout.
        store: The folder or `bolt://` URI that holds `world`.
        warmup: Explore nothing, and measure the wrapper's own experience after so many steps.
        entities: A function from the environment to each entity's value, as in `build_graph`.
        tool_of: A function from those values and an action to the tool used, as in `build_graph`.
        bonus: Other settings of the reward, by name.

    Returns:
        The wrapped environment. Its `intrinsic` is the reward, with all its settings, and
        `is_estimate` says whether its values are estimated at each step, and not read from a graph.

    Example:
        >>> import gymnasium, toolscape
        >>> env = toolscape.EmpowermentReward(gymnasium.make("toolscape/corridor-v0"), "can")
        >>> _ = env.reset(seed=0)
        >>> _, reward, _, _, info = env.step(0)
        >>> reward == info["extrinsic_reward"] + info["intrinsic_reward"]
        True
    """

    def __init__(
        self,
        env: Env,
        object: str | int | Sequence[str | int] | None = None,
        tool: str | Sequence[str] | None = None,
        reward: str | IntrinsicReward | None = None,
        gamma: float = 0.99,
        *,
        horizon: int | None = None,
        held_horizon: int | None = None,
        beta: float | None = None,
        count_beta: float | None = None,
        world: Known | Sequence[Known] | None = None,
        store: Location = None,
        warmup: int | None = None,
        entities: Describe | None = None,
        tool_of: Owner | None = None,
        bonus: Mapping[str, Any] | None = None,
    ) -> None:
        given = {k: v for k, v in locals().items() if k not in ("self", "env", "__class__")}
        gymnasium.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **given)
        if not isinstance(env, gymnasium.Env):
            raise ToolscapeError(
                f"EmpowermentReward wraps one environment, not a {type(env).__name__}. Wrap each "
                "part of a vector environment, as with make_vec_env(..., wrapper_class=...)."
            )
        super().__init__(env)
        if not 0 < gamma <= 1:
            raise ToolscapeError(f"gamma must be above 0 and at most 1, not {gamma}.")
        if warmup is not None and (warmup < 1 or world is not None):
            raise ToolscapeError("warmup is a number of steps, at least 1, and replaces world.")
        if reward is None:
            reward = (Frontier if world is None and has_continuous_actions(env) else Progress).name
        options = {k: given[k] for k in ("horizon", "held_horizon", "beta", "count_beta", "warmup")}
        options = {k: v for k, v in options.items() if v is not None} | dict(bonus or {})
        self.intrinsic = make_reward(reward, objects=as_list(object) or None, tool=tool, **options)
        self._gamma, self._horizon, self._scale = float(gamma), horizon, 1.0
        self._is_recording = warmup is not None
        self._unused = {*unread([self.intrinsic], options)}
        self._unused |= {k for k in ("world", "store", "entities", "tool_of") if given[k]}
        self._is_progress, self._has_scale = isinstance(self.intrinsic, Progress), beta is not None
        self._has_values = self.intrinsic.reads_graph or self._is_progress
        if beta is not None and self.intrinsic.scales_with_returns and "beta" in self._unused:
            self._scale = check_weight(beta)
            self._unused.remove("beta")

        self._tracker: tracking.Tracker | None = None
        if self._has_values:
            if self.intrinsic.tool is None and not (warmup or self._is_progress):
                self._unused.discard("horizon")
            self._tracker = self._track_values(world, store, warmup, entities, tool_of)
        elif self.intrinsic.counts_visits:
            self._unused.discard("entities")
            is_grid = entities is None and is_minigrid(env)
            namer = Namer(env, entities)
            self._tracker = (
                tracking.Layouts(env, self._measure) if is_grid else tracking.ByName(namer)
            )
        self.is_estimate = isinstance(self._tracker, (tracking.Estimated, OnChain))
        if self._tracker and self._is_progress and not self.is_estimate:
            self._tracker = tracking.OnCourse(self._tracker)
        self._unused |= {k for k in self.intrinsic.ignores if given[k] is not None}
        self.intrinsic = self.intrinsic.with_defaults(step_cost=False)
        self._start_bonus(0)
        if self._unused:
            warnings.warn(no_effect(sorted(self._unused), [self.intrinsic]), stacklevel=2)

        space = env.action_space
        self._is_box, self._action_type = (
            isinstance(space, gymnasium.spaces.Box),
            space.dtype or np.object_,
        )
        self._is_bounded = isinstance(space, gymnasium.spaces.Box) and space.is_bounded()
        self._autoreset, self._visits = AutoresetWatch(env), Counter[Hashable]()
        self._seen: Any = None
        self._returns = 0.0, 0.0
        self._value, self._has_warned, self._has_reset = 0.0, False, False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed and not self._has_reset:  # The first episode's seed also seeds any models.
            self._start_bonus(seed)
        self._has_reset = True
        return observation, self._begin(observation, info)

    def step(self, action: Any) -> Any:
        is_reset = self._autoreset.is_due()
        observation, reward, terminated, truncated, info = self.env.step(action)
        if is_reset:
            return observation, reward, terminated, truncated, self._begin(observation, info)
        reward, before, known = float(reward), self._value, self._bonus.is_ready
        if tracker := self._tracker:
            found = tracker.step(action, observation, reward, bool(terminated), info)
            if self._has_values:
                self._value = self._instead(before) if found is None else found
                known = known and found is not None
        if type(self.intrinsic) is Progress:  # Arrays of one step would cost more than all else.
            bonus = self._value - before
        else:
            bonus = self._pay(action, observation, terminated, before)
        self._returns = self._returns[0] + reward, self._returns[1] + bonus
        info = _with_rewards(info, reward, bonus, known)
        if terminated or truncated:
            info["extrinsic_return"], info["intrinsic_return"] = self._returns
        return observation, reward + bonus, terminated, truncated, info

    def _pay(self, action: Any, observation: Any, terminated: bool, before: float) -> float:
        visits = None
        if self._tracker and self.intrinsic.counts_visits:
            self._visits[self._tracker.state] += 1
            visits = np.array([self._visits[self._tracker.state]])
        seen, self._seen = self._seen, _as_rows(observation)
        actions = _as_rows(action) if self._is_box else np.array([action], self._action_type)
        actions = to_unit(actions, self.action_space) if self._is_bounded else actions
        steps = Transitions(
            seen, actions, self._seen, np.array([terminated], bool), self._gamma,
            np.array([before]), np.array([self._value]), visits,
        )  # fmt: skip
        return pay(self._bonus, steps).item()

    def _begin(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        self._returns = 0.0, 0.0
        self._seen, known = _as_rows(observation), self._bonus.is_ready
        if self._tracker:
            found = self._tracker.start(observation, info)
            if self._has_values:
                self._value = self._instead(None) if found is None else found
                known = known and found is not None
        # Under autoreset this is a step's info, which a learner reads like any other.
        return _with_rewards(info, 0.0, 0.0, known)

    def _start_bonus(self, seed: int) -> None:
        self._bonus = self.intrinsic.start(Context(seed, np.random.default_rng(seed), self.env))

    def _track_values(
        self,
        source: Known | Sequence[Known] | None,
        store: Location,
        warmup: int | None,
        entities: Describe | None,
        tool_of: Owner | None,
    ) -> tracking.Tracker:
        """Choose where values come from, and strike off the arguments that this reads."""
        env, measure, world = self.env, self._measure, None
        if warmup is not None:
            self._unused -= {"warmup", "entities", "tool_of"}
            return tracking.Recorded(env, measure, int(warmup), entities, tool_of)
        if source is not None:
            given = open_given(source, store, self._is_progress, is_minigrid(env))
            self._unused -= {"world", "entities", *["store"] * given.is_stored}
            if (world := given.graph) is None:
                reader = entity_reader(env, entities)
                return OnChain(reader, given.books, self.intrinsic.objects, self._scale)
            if given.is_stored and not self._is_progress:
                selected = self.intrinsic, world, given.results, self._horizon
                self.intrinsic = with_stored_selection(*selected)
        # A user's own names for MiniGrid's things mean nothing to the estimate of `progress`.
        is_live = world is None and not (self._is_progress and entities)
        if is_live and (value_now := self.intrinsic.live_values(env)):
            namer, names = Namer(env, entities), self.intrinsic.counts_visits
            return tracking.Estimated(namer, value_now, self._scale, names)
        self._unused.discard("entities")
        if entities is None and is_minigrid(env):
            if world is None:
                return tracking.Layouts(env, measure)
            if "map" in world.meta:
                return tracking.OneLayout(env, tracking.ValueTable(world, measure))
        namer = Namer(env, entities)
        if world is None:
            self._unused.discard("tool_of")
            options: Any = {k: v for k, v in (("entities", entities), ("tool_of", tool_of)) if v}
            if namer.needs_no_wrapper:
                world = build_graph(env.unwrapped, **options)
            else:
                world = _explore(env, self._is_progress, options)
        return tracking.ByName(namer, tracking.ValueTable(world, measure))

    def _instead(self, before: float | None) -> float:
        """Return what stands for the value of a state that has none."""
        assert self._tracker
        if (table := self._tracker.table) is None:
            return 0.0
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"The graph lacks the state {self._tracker.state!r}. Such states "
                f"{'earn nothing' if table.course else 'get the mean value'}, and "
                "info['intrinsic_known'] is False.",
                EstimateWarning,
                stacklevel=3,
            )
        if table.course is None:
            return table.mean
        return table.course.unit * table.mean if before is None else before

    def _measure(self, graph: StateGraph) -> Floats | Course:
        if isinstance(self.intrinsic, Progress):
            course = self.intrinsic.course(graph, is_partial=self._is_recording)
            return replace(course, unit=self._scale) if self._has_scale else course
        reward = make_reward(self.intrinsic, objects=self.intrinsic.objects or graph.objects)
        if self._is_recording:
            if reward.tool not in (None, ALL, *graph.tools):  # Some have not been used yet.
                used = [tool for tool in str(reward.tool).split("+") if tool in graph.tools]
                reward = make_reward(reward, tool=used or BODY)
        elif reward.reads_graph:
            reward = with_best_tool(reward, graph, self._horizon)
        return self._scale * reward.with_defaults(step_cost=False).checked_values(graph)


def _explore(env: Env, wants_rewards: bool, options: dict[str, Any]) -> StateGraph:
    """`progress` tells a win by its reward. A bonus can do without, so the state may omit them."""
    if wants_rewards:
        try:
            return build_graph(env, **options)
        except ToolscapeError as error:
            if "with_rewards" not in str(error):
                raise
    return build_graph(env, with_rewards=False, **options)


def _as_rows(value: Any) -> Any:
    """Return a batch of one. An array is copied, since an environment may write to it again."""
    return [value] if isinstance(value, (dict, tuple, str)) else np.array(value).reshape(1, -1)


def _with_rewards(info: dict[str, Any], reward: float, bonus: float, known: bool) -> dict[str, Any]:
    return info | {"extrinsic_reward": reward, "intrinsic_reward": bonus, "intrinsic_known": known}
