"""From a world with continuous actions to plans, and from their outcomes to stored runs."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from toolscape.agents.baerle_settings import Objects, Plan, Reward, read_learner, read_objects
from toolscape.agents.outcome import Outcome
from toolscape.agents.pools import run_locally, run_on_ray
from toolscape.empowerment.errors import ToolscapeError
from toolscape.empowerment.progress import progress
from toolscape.graph_builder.continuous_env import ContinuousEnv, Env, check_spaces
from toolscape.graph_builder.extras import require
from toolscape.graph_builder.sources import to_json
from toolscape.kg.backend import Row
from toolscape.kg.schema import FROM_PYTHON, NODES
from toolscape.kg.store import Location, Store
from toolscape.opening import OpenWorld, log
from toolscape.runs import FAILED, FINISHED
from toolscape.training_setup import write_checkpoint

FAMILY = "continuous"


class Setup:
    """An environment to train on. Nothing is stored until `name_world`."""

    def __init__(self, opened: OpenWorld, location: Location, objects: Objects = None) -> None:
        require("stable_baselines3", "agents", "Training on continuous actions")
        source, self._location = opened.playable, location
        if source is None or source.make is None:
            stored = opened.store.world(opened.name) if opened.source is None else None
            if stored and stored.source == FROM_PYTHON and not stored.has_graph:
                raise ToolscapeError(f"{stored.name} came from Python. Pass its environment again.")
            raise ToolscapeError(
                "baerle, curiosity and sac need a Gymnasium environment with continuous actions "
                "(a Box), such as gym:Pendulum-v1 or continuous/puck. This world's are discrete: "
                "use the reward potential or object, and ppo."
            )
        self.make: Callable[[], Env] = source.make
        with closing(self.make()) as env:
            check_spaces(env)
            self.objects, self.sensor = read_objects(env, objects)
            core = env.unwrapped
        self._task = core.world.task if isinstance(core, ContinuousEnv) else "the environment's own"

    def name_world(self, opened: OpenWorld) -> None:
        self.world = opened.named
        self.stored = {run["name"]: run for run in opened.store.runs(self.world.name)}

    def row(self, plan: Plan) -> Row:
        """Return the Run node for a plan, before it has a result.

        Its name ends with the budget of steps. All before that stays the same when it is resumed.
        """
        bonus, world = plan.bonus, self.world
        settings = {
            "family": FAMILY,
            "world": [world.fingerprint, world.options],
            "bonus": vars(bonus) | {"settings": bonus.settings and bonus.settings.model_dump()},
            "algorithm": plan.algorithm,
            "learner": plan.learner.model_dump(),
        }
        digest = hashlib.sha256(to_json([world.name, settings]).encode()).hexdigest()[:8]
        words = [bonus.reward, plan.algorithm, *[f"h{bonus.horizon}"] * ((bonus.horizon or 1) > 1)]
        words += [] if bonus.beta is None else [f"b{bonus.beta:g}"]
        words += [f"seed{plan.seed}", digest, f"{'upto' * plan.until_converged}{plan.steps}"]
        return dict.fromkeys(NODES["Run"]) | {
            "world": world.name,
            "name": "-".join(words),
            "algorithm": plan.algorithm,
            "reward": bonus.reward,
            "object": "+".join(self.objects) if bonus.sensor and self.objects else None,
            "goal": self._task,
            "seed": int(plan.seed),
            "horizon": bonus.horizon,
            "beta": bonus.beta,
            "settings": to_json(settings | {"budget": plan.steps}),
        }

    def save(
        self, row: Row, result: Outcome | BaseException, folder: Path, status: str = FINISHED
    ) -> Row:
        """Write the checkpoint, and then store the run."""
        if isinstance(result, BaseException):
            error = {"error": f"{type(result).__name__}: {result}"}
            row = row | {"status": FAILED, "details": to_json(error)}
        else:
            path = write_checkpoint(folder, row["name"], result.checkpoint)
            kept = ("steps", "episodes", "converged_steps", "success_rate")
            row = row | {name: getattr(result, name) for name in kept}
            details = to_json(result.details | {"checkpoint": str(path)})
            row |= {"status": status, "curve": to_json(result.curve), "details": details}
        with Store(self._location) as store:
            store.save_runs(self.world.name, [row])
        return row


def stored_plan(run: Row) -> Plan:
    """Return a stored run's plan, without its bonus."""
    saved = json.loads(run["settings"])
    learner = read_learner(saved["algorithm"], saved["learner"])
    return Plan(Reward(), saved["algorithm"], learner, run["seed"], run["steps"])


def finish(
    jobs: Sequence[tuple[Setup, Plan]], folder: Path, workers: int, ray: str | None = None
) -> list[Row]:
    """Return each job's run, after training those that are not stored yet."""
    rows = [setup.row(plan) for setup, plan in jobs]
    runs = [setup.stored.get(row["name"], row) for (setup, _), row in zip(jobs, rows, strict=True)]
    missing = [number for number, run in enumerate(runs) if run["status"] != FINISHED]
    if len(missing) < len(runs):
        log.info("%d of %d runs are already stored.", len(runs) - len(missing), len(runs))
    if not missing:
        return runs
    import toolscape.agents.baerle_session  # noqa: F401 - loaded once here, not in each worker

    makers = [setup.make for setup, _ in jobs]
    plans = ((number, (number, jobs[number][1])) for number in missing)
    with progress("Training", len(missing), "runs") as bar:
        pool: Any = run_on_ray if ray else run_locally
        for number, result in pool(makers, plans, ray or workers, _work):
            if isinstance(result, BaseException):
                log.warning("Run %s failed: %s", rows[number]["name"], result)
            runs[number] = jobs[number][0].save(rows[number], result, folder)
            bar.update()
    return runs


def _work(makers: Sequence[Callable[[], Env]], job: tuple[int, Plan]) -> Outcome:
    from toolscape.agents.baerle_session import run

    return run(makers[job[0]], job[1])


def note_limits(plan: Plan, details: Mapping[str, Any]) -> None:
    """Say so if a bonus never began, or could not tell states apart."""
    if (settings := plan.bonus.settings) and plan.steps <= settings.warmup:
        log.warning("The run ended within the %s steps of warm-up.", f"{settings.warmup:,}")
    if details.get("saturated", 0) > 0.5:
        log.warning(
            "%.0f%% of the last estimates were near log2(particles), so the bonus was nearly "
            "flat. Raise it with --bonus particles=N, or choose what is seen with --object.",
            100 * details["saturated"],
        )
