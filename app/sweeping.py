"""The `sweep` call: every combination of rewards, horizons, weights and seeds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, Unpack

from toolscape.agents.guidance import Guidance
from toolscape.agents.outcome import run
from toolscape.agents.pools import run_locally, run_on_ray
from toolscape.agents.session import Plan
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.progress import progress
from toolscape.empowerment.threads import THREADS
from toolscape.families import AgentOptions, in_any_family
from toolscape.files import FilePath, make_folder
from toolscape.kg.backend import Row
from toolscape.opening import log, open_world
from toolscape.rows import Rows
from toolscape.runs import FINISHED, run_rows
from toolscape.training_setup import (
    CHECKPOINTS,
    STEPS,
    Setup,
    check_count,
    read_hyper,
    world_options,
)

if TYPE_CHECKING:
    from toolscape.graph_builder.sources import World

Horizon = int | tuple[int, int] | None


@in_any_family
def sweep(
    world: World,
    rewards: str | Sequence[str] = ("none", "object", "potential"),
    *,
    horizons: Sequence[Horizon] = (),
    betas: Sequence[float] = (),
    seeds: int | Sequence[int] = 5,
    goal: str | Sequence[str] | None = None,
    objects: str | Sequence[str] | None = None,
    tool: str | None = None,
    select_by: str = "empowerment",
    policy: FilePath | None = None,
    step_cost: bool | None = None,
    algorithm: str = "ppo",
    learner: Mapping[str, Any] | None = None,
    steps: int = STEPS,
    until_converged: bool = True,
    workers: int | None = None,
    ray: str | None = None,
    checkpoints: FilePath = CHECKPOINTS,
    **settings: Unpack[AgentOptions],
) -> Rows:
    """Train every combination that the store does not have yet, and return a row for each.

    A horizon is a number, or a pair for before and after the tool is held. Rewards without a
    horizon or a weight are trained once for each seed. `ray` is a cluster's address, `auto` or
    `local`. A run that fails gets that status, and is tried again by the next sweep.
    """
    seeds = range(seeds) if isinstance(seeds, int) else seeds
    rewards = [rewards] if isinstance(rewards, str) else rewards
    if not len(seeds) or not rewards:
        raise ToolscapeError("A sweep needs at least one reward and one seed.")
    for seed in seeds:
        check_count("A seed", seed, 0)
    check_count("steps", steps)
    check_count("workers", workers := THREADS if workers is None else workers)
    hyper = read_hyper(algorithm, learner)
    pairs = [h if isinstance(h, tuple | list) else (h, None) for h in horizons or [None]]
    weights: Sequence[float | None] = betas or [None]
    wanted = [
        Guidance(r, (), tool, h, held, b) for r, (h, held), b in product(rewards, pairs, weights)
    ]
    with open_world(world, **world_options(settings)) as opened:
        setup = Setup(opened, settings.get("store"), goal, objects, step_cost)
        guidances = dict.fromkeys(setup.select(opened, wanted, select_by, policy))
        done = {r["name"]: r for r in opened.store.runs(opened.name) if r["status"] == FINISHED}
    plans = [Plan(g, None, hyper, s, steps, until_converged) for g, s in product(guidances, seeds)]
    rows = {row["name"]: (row, plan) for plan in plans if (row := setup.row(plan))}
    missing = [rows[name] for name in rows if name not in done]
    if len(missing) < len(rows):
        log.info("%d of %d runs are already stored.", len(rows) - len(missing), len(rows))
    if not missing:
        return run_rows(done[name] for name in rows)
    folder = make_folder(checkpoints)
    setup.task.optimum  # noqa: B018 - found once here, not in each worker

    with progress("Training", len(missing), "runs") as bar:

        def keep(row: Row, result: Any) -> None:
            if isinstance(result, BaseException):
                log.warning("Run %s failed: %s", row["name"], result)
            done[row["name"]] = setup.save(row, result, folder)
            bar.update()

        def jobs() -> Iterator[tuple[Row, Plan]]:
            for row, plan in missing:
                try:
                    yield row, setup.with_values(plan)
                except (ToolscapeError, MemoryError) as error:
                    keep(row, error)

        task = setup.task
        done_jobs = (
            run_on_ray(task, jobs(), ray, run) if ray else run_locally(task, jobs(), workers, run)
        )
        for job in done_jobs:
            keep(*job)
    return run_rows(done[name] for name in rows)
