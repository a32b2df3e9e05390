"""Of a continuous environment: which dimensions a reward is about, and what its task is."""

import math
from collections.abc import Sequence

from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.common.wrappers import Env
from toolscape.graph_builder.continuous.env import ContinuousEnv


def read_objects(env: Env, objects: Sequence[str]) -> tuple[list[str], tuple[int, ...]]:
    """Return the names of what is seen, and its dimensions of the flat observation.

    An object is a dimension's number or, in a built-in world, an entity. By default the sensor
    sees such a world's objects, and otherwise everything.
    """
    size, core = math.prod(env.observation_space.shape or ()), env.unwrapped
    known: dict[str, tuple[int, ...]] = {"state": tuple(range(size))}
    default: Sequence[str] = ()
    if isinstance(core, ContinuousEnv) and core.observation_space.shape == (size,):
        known, default = known | dict(core.world.entities), core.world.objects
    names = list(objects or default)
    known |= {str(number): (number,) for number in range(size)}
    for name in names:
        if name not in known:
            words = ", ".join(key for key in known if not key.isdecimal())
            raise ToolscapeError(
                f"There is no object named {name!r}. Choose from {words}, or the numbers 0 to "
                f"{size - 1} of the observation's dimensions."
            )
    sensor = sorted({number for name in names or ["state"] for number in known[name]})
    return sorted(set(names)), tuple(sensor)


def task_of(env: Env) -> str:
    core = env.unwrapped
    return core.world.task if isinstance(core, ContinuousEnv) else "the environment's own"
