"""Graphs learned from experience."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import toolscape
from reference import outcomes
from toolscape import ToolscapeError, build_graph, empowerment_bounds, measure_empowerment


def play(env, steps, seed=0):
    env.reset(seed=seed)
    agent = np.random.default_rng([seed, 1])  # not the environment's own stream
    for action in agent.integers(env.action_space.n, size=steps).tolist():
        if any(env.step(action)[2:4]):
            env.reset()
    env.close()


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


def steps_in(graph):
    return graph.counts[~graph.terminal[graph.outcome_pairs() // graph.n_actions]].sum()


def cells(graph):
    return np.array(graph.entities["observation"].column().to_pylist(), dtype=int)


def assert_only_real_edges(graph):
    exact, cell = build_graph("gym:FrozenLake-v1"), cells(graph)
    for pair, target in zip(graph.outcome_pairs(), graph.targets, strict=True):
        assert cell[target] in outcomes(exact, cell[pair // 4], pair % 4, None)
    assert graph.terminal.tolist() == exact.terminal[cell].tolist()
    assert cell[graph.starts].tolist() == [0]


def test_runs_add_up_and_no_edge_crosses_a_reset(store):
    for seed in (0, 1):
        play(toolscape.record(lake(max_episode_steps=5), "lake", store=store), 3000, seed)
    graph = toolscape.load_graph("lake", store=store)
    assert steps_in(graph) == 6000
    assert_only_real_edges(graph)
    (row,) = toolscape.analyze("lake", 2, store=store)
    assert row["estimate"]
    assert row["completeness"] == graph.completeness < 1


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_vector_environments(tmp_path, mode):
    envs = gymnasium.vector.SyncVectorEnv(
        [lambda: lake(max_episode_steps=6)] * 4, autoreset_mode=mode
    )
    envs = toolscape.record(envs, "lake", store=tmp_path)
    envs.reset(seed=0)
    resets = 0
    for actions in np.random.default_rng(0).integers(4, size=(500, 4)):
        resets += (over := np.logical_or(*envs.step(actions)[2:4])).sum()
        if mode == AutoresetMode.DISABLED and over.any():
            envs.reset(options={"reset_mask": over})
    envs.close()
    graph = toolscape.load_graph("lake", store=tmp_path)
    assert_only_real_edges(graph)
    assert steps_in(graph) == 2000 - (resets - over.sum()) * (mode == AutoresetMode.NEXT_STEP)


def test_worker_processes_save_when_they_end(tmp_path):
    script = f"""
import gymnasium, multiprocessing, toolscape

def work(seed):
    env = toolscape.record(gymnasium.make("CliffWalking-v1"), "cliff", store={str(tmp_path)!r})
    env.reset(seed=seed)
    for _ in range(10):
        env.step(0)

workers = [multiprocessing.get_context("fork").Process(target=work, args=(n,)) for n in range(2)]
[worker.start() for worker in workers]
[worker.join() for worker in workers]
work(2)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert steps_in(toolscape.load_graph("cliff", store=tmp_path)) == 30


def test_learned_values_approach_the_exact_ones(tmp_path):
    exact, errors = measure_empowerment(build_graph("gym:FrozenLake-v1"), 2), []
    for seed, steps in enumerate((2000, 150_000)):
        play(toolscape.record(lake(), "lake", store=tmp_path), steps, seed)
        graph = toolscape.load_graph("lake", store=tmp_path)
        errors.append(np.abs(empowerment_bounds(graph, 2).value - exact[cells(graph)]).mean())
    assert errors[1] < min(0.05, errors[0] / 3)


class Switches(gymnasium.Env):
    """A stick works a lamp; a coin falls as it will."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(0, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lamp, self.coin = False, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.lamp, self.coin = self.lamp ^ (action == 1), self.np_random.integers(2)
        return np.zeros(1, np.float32), 0, False, False, {}


def test_sampling_noise_is_not_control(tmp_path):
    env = toolscape.record(
        gymnasium.wrappers.TimeLimit(Switches(), 20),
        "switches",
        store=tmp_path,
        entities=lambda env: {"lamp": env.lamp, "coin": env.coin},
        tool_of=lambda _, action: "stick" if action == 1 else None,
    )
    play(env, 4000)
    rows = toolscape.analyze("switches", 2, store=tmp_path)
    assert {(r["tool"], r["object"]): (round(r["empowerment"], 3), r["latency"]) for r in rows} == {
        ("stick", "lamp"): (1, 1),
        ("body", "lamp"): (0, None),
        ("stick", "coin"): (0, None),
        ("body", "coin"): (0, None),
    }


def test_only_delete_removes_experience(tmp_path):
    play(toolscape.record(lake(), "lake", store=tmp_path), 50)
    with pytest.raises(ToolscapeError, match="recorded experience"):
        toolscape.build("push-box", name="lake", replace=True, store=tmp_path)
    with pytest.raises(ToolscapeError, match="earlier experience has actions"):
        toolscape.record(gymnasium.make("Blackjack-v1"), "lake", store=tmp_path).reset()
    toolscape.delete("lake", store=tmp_path)
    toolscape.build("klyubin-maze", name="lake", store=tmp_path)
    with pytest.raises(ToolscapeError, match="experience cannot be added"):
        toolscape.record(lake(), "lake", store=tmp_path).reset()


def test_continuous_spaces_are_refused():
    with pytest.raises(ToolscapeError, match="discrete states"):
        toolscape.record(Switches(), "switches")
    with pytest.raises(ToolscapeError, match="baerle"):
        toolscape.record(gymnasium.make("Pendulum-v1"), "pendulum")
