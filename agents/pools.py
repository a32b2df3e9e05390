"""Running many plans for one task, on local processes or on Ray. A failure loses only one run."""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from toolscape.agents.extras import require
from toolscape.agents.outcome import Outcome, run
from toolscape.agents.session import Plan
from toolscape.agents.task import Task
from toolscape.empowerment.errors import ToolscapeError

Key = TypeVar("Key")
_held: list[Task] = []
"""In a worker: the task, which is sent once."""


def run_locally(
    task: Task, plans: Iterable[tuple[Key, Plan]], workers: int
) -> Iterator[tuple[Key, Outcome | BaseException]]:
    """Yield each plan's key and result as it comes. Workers are forked only between yields."""
    # A fork shares the graph's memory, and does not run the user's script again.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    # One pool for each worker, since a worker that is killed takes its whole pool with it.
    idle: list[ProcessPoolExecutor] = []
    busy: dict[Future[Outcome], tuple[Key, ProcessPoolExecutor]] = {}

    def finish_some() -> Iterator[tuple[Key, Outcome | BaseException]]:
        for future in wait(busy, return_when=FIRST_COMPLETED).done:
            key, pool = busy.pop(future)
            if not isinstance(future.exception(), BrokenProcessPool):
                idle.append(pool)
            yield key, future.exception() or future.result()

    try:
        for key, plan in plans:
            pool = idle.pop() if idle else ProcessPoolExecutor(1, context, _hold, (task,))
            busy[pool.submit(_run_held, plan)] = key, pool
            if len(busy) == workers:
                yield from finish_some()
        while busy:
            yield from finish_some()
    finally:
        for pool in [*idle, *(pool for _, pool in busy.values())]:
            pool.shutdown(wait=not busy, cancel_futures=True)


def run_on_ray(
    task: Task, plans: Iterable[tuple[Key, Plan]], address: str
) -> Iterator[tuple[Key, Outcome | BaseException]]:
    """Do the same on the cluster at `address`: `auto`, `local` or `ray://HOST:PORT`."""
    require("ray", "cluster", "A sweep on Ray")
    import ray

    is_ours = not ray.is_initialized()
    if is_ours:
        local: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
        try:
            ray.init(address, **local)
        except (ConnectionError, ValueError) as error:
            raise ToolscapeError(f"Cannot reach a Ray cluster at {address}: {error}") from None
    try:
        shared, remote = ray.put(task), ray.remote(run)
        busy = {remote.remote(shared, plan): key for key, plan in plans}
        while busy:
            (ready,), _ = ray.wait(list(busy))
            result: Outcome | BaseException
            try:
                result = ray.get(ready)
            except ray.exceptions.RayError as error:
                result = getattr(error, "cause", error)
            yield busy.pop(ready), result
    finally:
        if is_ours:
            ray.shutdown()


def _hold(task: Task) -> None:
    _held.append(task)


def _run_held(plan: Plan) -> Outcome:
    return run(_held[0], plan)
