"""The `record` call: wrappers that learn a world's graph while any agent runs."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.custom_env_names import observation_entities, value_text
from toolscape.graph_builder.spaces import action_key, is_discrete, list_actions
from toolscape.graph_builder.wrappers import Describe, Describer, Owner
from toolscape.kg.store import Location
from toolscape.recorder import Recorder


def record(
    env: Any,
    name: str,
    *,
    store: Location = None,
    entities: Describe | None = None,
    from_observation: Describe | None = None,
    tool_of: Owner | None = None,
    objects: Sequence[str] | None = None,
) -> Any:
    """Wrap a Gymnasium environment or vector environment, counting its transitions into `name`.

    A state is `entities(env)`, or `from_observation(observation)`, or else the observation itself.
    `tool_of(entities, action)` names the tool that an action uses. Counts add to those of earlier
    runs, and are saved about once a minute, on `close()`, and when the process ends.
    """
    if isinstance(env, VectorEnv):
        if entities is not None:
            raise ToolscapeError(
                "A vector environment does not show its parts. Pass from_observation instead of "
                "entities, or wrap each part with record."
            )
        return RecordVectorExperience(env, name, store, from_observation, tool_of, objects)
    if not isinstance(env, gymnasium.Env):
        raise ToolscapeError(
            f"record takes a Gymnasium environment, not a {type(env).__name__}. With "
            "stable-baselines3, wrap each part: make_vec_env(..., wrapper_class=toolscape.record, "
            "wrapper_kwargs={'name': NAME})."
        )
    return RecordExperience(env, name, store, entities, from_observation, tool_of, objects)


class _Notebook:
    """Turns raw observations and actions into names and numbers, doing so once for each."""

    def __init__(
        self,
        env: Any,
        name: str,
        store: Location,
        describe: Describe | None,
        tool_of: Owner | None,
        objects: Sequence[str] | None,
    ) -> None:
        """`env` gives the spaces of one environment; `describe` takes an observation."""
        actions = list_actions(env)
        if describe is None and not is_discrete(env.observation_space):
            raise ToolscapeError(
                f"A graph needs discrete states, but observations are {env.observation_space}."
                " Pass entities or from_observation, a function that returns a dict."
            )
        self._actions = list(actions.values())
        self._numbers = {action_key(action): n for n, action in enumerate(self._actions)}
        self._describe, self._tool_of = describe or observation_entities, tool_of
        self._names: dict[Hashable, str] = {}
        objects = [objects] if isinstance(objects, str) else objects
        self.recorder = Recorder.shared(store, name, list(actions), objects)

    def name_of(self, observation: Any) -> str:
        key = _key(observation)
        if (name := self._names.get(key)) is None:
            name = self._names[key] = self.recorder.name_of(self._describe(observation))
        return name

    def add(self, state: str, action: Any, next_state: str, reward: Any, terminated: Any) -> None:
        number, experience = self._numbers[action_key(action)], self.recorder.experience
        if self._tool_of and (state, number) not in experience.tools:
            tool = self._tool_of(self.recorder.described[state], self._actions[number])
            experience.note_tool(state, number, tool)
        experience.add(state, number, next_state, float(reward), bool(terminated))


class RecordExperience(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        name: str,
        store: Location,
        entities: Describe | None,
        from_observation: Describe | None,
        tool_of: Owner | None,
        objects: Sequence[str] | None,
    ) -> None:
        super().__init__(env)
        self._entities = Describer(env, entities) if entities else None
        describe = dict if entities else from_observation
        self._notebook = _Notebook(env, name, store, describe, tool_of, objects)
        self._state: str | None = None

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._state = self._read(result[0])
        self._notebook.recorder.experience.start(self._state)
        return result

    def step(self, action: Any) -> Any:
        result = observation, reward, terminated, truncated, _ = self.env.step(action)
        if self._state is not None:
            reached = self._read(observation)
            self._notebook.add(self._state, action, reached, reward, terminated)
            # An environment inside may reset itself on the next step, so that one is not counted.
            self._state = None if terminated or truncated else reached
            self._notebook.recorder.save_if_due()
        return result

    def close(self) -> None:
        try:
            self._notebook.recorder.close()
        finally:
            super().close()

    def _read(self, observation: Any) -> str:
        return self._notebook.name_of(self._entities() if self._entities else observation)


class RecordVectorExperience(VectorWrapper):
    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        name: str,
        store: Location,
        from_observation: Describe | None,
        tool_of: Owner | None,
        objects: Sequence[str] | None,
    ) -> None:
        super().__init__(env)
        one: Any = gymnasium.Env()
        one.action_space, one.observation_space = (
            env.single_action_space,
            env.single_observation_space,
        )
        self._notebook = _Notebook(one, name, store, from_observation, tool_of, objects)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._states: list[str | None] = [None] * env.num_envs

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        chosen = (options or {}).get("reset_mask", [True] * self.num_envs)
        result = self.env.reset(seed=seed, options=options)
        for index, observation in enumerate(iterate(self.observation_space, result[0])):
            if chosen[index]:
                self._begin(index, observation)
        return result

    def step(self, actions: Any) -> Any:
        result = observations, rewards, terminated, truncated, infos = self.env.step(actions)
        steps = zip(iterate(self.observation_space, observations), actions, strict=True)
        for index, (observation, action) in enumerate(steps):
            if (state := self._states[index]) is None:
                if self._mode == AutoresetMode.NEXT_STEP:
                    self._begin(index, observation)
                continue
            is_over = terminated[index] or truncated[index]
            was_reset = is_over and self._mode == AutoresetMode.SAME_STEP
            reached = self._notebook.name_of(
                infos["final_obs"][index] if was_reset else observation
            )
            self._notebook.add(state, action, reached, rewards[index], terminated[index])
            self._states[index] = None if is_over else reached
            if was_reset:
                self._begin(index, observation)
        self._notebook.recorder.save_if_due()
        return result

    def close(self, **arguments: Any) -> None:
        try:
            self._notebook.recorder.close()
        finally:
            super().close(**arguments)

    def _begin(self, index: int, observation: Any) -> None:
        state = self._states[index] = self._notebook.name_of(observation)
        self._notebook.recorder.experience.start(state)


def _key(value: Any) -> Hashable:
    """Return something to look a value up by, without the cost of writing it as text."""
    if isinstance(value, int | str | np.generic):
        return value
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    if isinstance(value, Mapping):
        return tuple(value), *map(_key, value.values())
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    return value_text(value)
