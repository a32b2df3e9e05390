"""The learned bonuses, and training with them as a user would."""

import json
import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces

import toolscape
from toolscape import ToolscapeError
from toolscape.agents.continuous.config import ALGORITHMS
from toolscape.agents.rewards import Context, Transitions, make_reward
from toolscape.agents.training.episodes import EpisodeLog
from toolscape.agents.training.trainer import RunConfig
from toolscape.cli.main import main
from toolscape.empowerment.continuous.svgd import estimate_bits
from toolscape.experiments import continuous as continuous_experiment
from toolscape.experiments.job import Job

torch = pytest.importorskip("torch")
pytest.importorskip("stable_baselines3")
from toolscape.agents.continuous.trainer import ContinuousTrainer  # noqa: E402
from toolscape.agents.rewards import learned_bonuses as baerle  # noqa: E402

LIGHT = {"warmup": 64, "updates": 5, "subset": 4, "particles": 8, "svgd_steps": 1, "members": 2}
SMALL = {"n_envs": 4, "net_arch": [8], "batch_size": 32}
LEARNERS = {"ppo": SMALL | {"n_steps": 16}, "sac": SMALL | {"learning_starts": 96}}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setattr(baerle, "_GRID", 3)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Line(gymnasium.Env):
    """Five steps along a line. Actions run from 0 to 10, and above 5 they lead to the right."""

    def __init__(self, pace=0.1, actions=None, observations=None):
        self.pace = pace
        self.action_space = actions or spaces.Box(0, 10, (1, 1), np.float64)
        self.observation_space = observations or spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = np.zeros(1, np.float32), 0
        return self.place, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place += self.pace * (action.item() - 5) + 0.05 * self.np_random.normal()
        self.steps += 1
        return self.place, 1.0, False, self.steps == 5, {"is_success": self.place[0] < 0}


def halves(count, rng):
    """On the left the action moves the state by 3 deviations. On the right there is only noise."""
    states, actions = rng.uniform(-1, 1, (2, count, 2))
    left = states[:, :1] < 0
    noise = np.where(left, 0.05, 0.15) * rng.normal(size=(count, 2))
    return Transitions(states, actions, states + left * 0.15 * actions + noise)


def plane_bonus(kind, beta=1, **changes):
    env = Line(actions=spaces.Box(-1, 1, (2,)), observations=spaces.Box(-9, 9, (2,)))
    return make_reward(kind, beta=beta, **changes).start(Context(0, None, env))


def test_noise_earns_no_reward_although_it_holds_curiosity():
    ours, curious, rng = plane_bonus("baerle"), plane_bonus("curiosity"), np.random.default_rng(0)
    tried = halves(600, rng)
    left, right = (np.minimum(side * tried[0], side * tried[2])[:, 0] > 0.3 for side in (-1, 1))
    ours.observe(halves(999, rng))
    assert not ours(tried).any()
    ours.observe(halves(1, rng))
    assert ours(tried)[left].min() > 1 and not ours(tried)[right].any()
    curious.observe(halves(1000, rng))
    assert curious(tried)[right].mean() > 3 * curious(tried)[left].mean()


def test_with_more_data_the_models_agree_on_the_truth():
    def learned(count):
        bonus, rng = plane_bonus("baerle"), np.random.default_rng(0)
        bonus.ensemble.fit(*(torch.tensor(part).float() for part in halves(count, rng)[:3]), 400)
        return np.mean(bonus.empowerment(rng.uniform(-1, (-0.3, 1), (24, 2))), axis=1)

    (_, doubt), (bits, variance) = learned(500), learned(30_000)
    assert variance < doubt / 3 and bits == pytest.approx(2.54, abs=0.2)


def test_the_reward_is_the_papers_formula(monkeypatch):
    bonus = plane_bonus("baerle", 0.1, mean_weight=2, variance_weight=4, threshold=0.5)
    monkeypatch.setattr(
        bonus, "empowerment", lambda s: (1 + s[:, 0].numpy(), np.full(len(s), 0.25))
    )
    bonus.observe(halves(1000, np.random.default_rng(0)))
    reached = np.array([[-0.7, 0], [0, 0], [0.5, 0]])
    paid = bonus(Transitions(0 * reached, 0 * reached, reached))
    assert paid.tolist() == pytest.approx([0, 0.1 * (2 + 1), 0.1 * (3 + 1)], abs=0.02)


def test_the_papers_uncertainty_comes_from_the_particles_of_one_model():
    bonus = plane_bonus("baerle", uncertainty="particles", subset=4)
    bonus.observe(halves(1000, np.random.default_rng(0)))
    (model,), places = bonus.ensemble.models(), torch.tensor([[-0.7, 0], [0.7, 0]])
    found = bonus.empowerment(places)
    np.testing.assert_array_equal(found, estimate_bits(bonus.estimator, model, places, [-1, -1], 1))
    assert found.variance[0] > 5 * found.variance[1] > 0
    assert bonus.details()["variance_over"] == "particles"


def moves(bonus, *places):
    path = np.array(places, dtype=float)
    return bonus(Transitions(path[:-1], 0 * path[1:], path[1:]))


def test_frontier_pays_for_gaining_control_and_not_for_having_it():
    bonus = plane_bonus("frontier", subset=16, control_weight=1, latency_weight=0)
    bonus.observe(halves(1000, np.random.default_rng(0)))
    paid = moves(bonus, [0.6, 0], [-0.6, 0], [-0.6, 0], [-0.5, 0.9], [0.6, 0])
    assert paid[0] > 1.5 and paid[1] == pytest.approx(0, abs=1e-5)
    assert paid.sum() == pytest.approx(0, abs=1e-5)


def test_frontier_pays_for_nearing_an_object_that_is_out_of_reach():
    bonus = plane_bonus("frontier", control_weight=0, rarity_weight=0, objects=["1"], updates=100)
    states, actions = (rng := np.random.default_rng(0)).uniform(-1, 1, (2, 1000, 2))
    reach = np.column_stack([np.ones(1000), states[:, 0] > 0.5])
    noise = 0.02 * rng.normal(size=(1000, 2))
    bonus.observe(Transitions(states, actions, states + 0.15 * reach * actions + noise))
    # 0.75 is five steps, and each is worth 0.25. Within reach, none is left to save.
    paid = moves(bonus, [-0.5, 0], [0.25, 0], [0.7, 0], [0.9, 0])
    assert paid[0] == pytest.approx(1.25, abs=0.5) and paid[2] == pytest.approx(0, abs=0.2)


def test_frontier_pays_for_taking_the_object_where_it_has_seldom_been():
    bonus = plane_bonus("frontier", control_weight=0, latency_weight=0, objects=["1"])
    states = np.repeat([[0.0, 0], [0, 1]], [750, 250], axis=0)
    bonus.observe(Transitions(states, states, states))
    # The two places are 1 / (0.5 × 0.433) bandwidths apart, so their likeness is 0.045.
    rarer = math.log2((0.75 + 0.25 * 0.045) / (0.25 + 0.75 * 0.045))
    paid = moves(bonus, [0, 0], [5, 0], [5, 1], [5, 9], [5, 99])
    assert paid[:2].tolist() == pytest.approx([0, rarer], abs=0.3) and (paid[2:] > 1).all()


def test_fits_grow_rarer(monkeypatch):
    bonus, sizes = plane_bonus("frontier", warmup=100, interval=100, backoff=0.5), []
    monkeypatch.setattr(bonus, "_refresh", sizes.append)
    for _ in range(14):
        bonus.observe(halves(50, np.random.default_rng(0)))
    assert sizes == [100, 100, 100, 150, 250]


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_the_bonus_reaches_the_learner_but_not_the_log(algorithm):
    reward = make_reward("curiosity", beta=1, **LIGHT, interval=10_000)
    trainer = ContinuousTrainer(
        Line, RunConfig(reward, ALGORITHMS[algorithm].changed(LEARNERS[algorithm]), 0, 128)
    )
    trainer.train()
    states, actions, reached = trainer.bonus.state()
    # The last step of an episode leads to its last state, not to the next one's first.
    assert abs(reached - states - 0.5 * actions).max() < 0.25
    assert {row[0] for row in trainer.episodes.table} == {5} and trainer.episodes.table[-1][1] > 0
    if algorithm == "ppo":
        taken = trainer.model.env.step(np.full((4, 1), 7.0))[1]
        paid = trainer.bonus(Transitions(*(part[-4:] for part in trainer.bonus.state())))
        assert paid.all()
        np.testing.assert_allclose(taken, 1 + paid, rtol=1e-4)
    else:
        drawn = trainer.model.replay_buffer.sample(100)
        paid = trainer.bonus(
            Transitions(drawn.observations, drawn.actions, drawn.next_observations)
        )
        assert paid.all() and not drawn.dones.any()
        np.testing.assert_allclose(drawn.rewards.ravel(), 1 + paid, rtol=1e-5)


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_a_run_repeats_resumes_and_loads(algorithm, monkeypatch):
    def train(steps, **more):
        how = {"algorithm": algorithm, "learner": LEARNERS[algorithm], "bonus": LIGHT}
        return toolscape.train(env, "baerle", steps=steps, **how, **more)[0]

    env, states = Line(), (torch.get_rng_state(), np.random.get_state()[1])  # noqa: NPY002
    first = train(128)
    assert first == train(128) and first["mean_return"] == 5 and not hasattr(env, "place")
    assert torch.equal(states[0], torch.get_rng_state())
    assert np.array_equal(states[1], np.random.get_state()[1])  # noqa: NPY002
    (played,) = toolscape.evaluate(Line())
    assert played["success_rate"] == first["success_rate"] and played["mean_length"] == 5
    assert type(toolscape.load_agent(env)).__name__ == algorithm.upper()
    with pytest.raises(ToolscapeError, match="no stored world"):
        toolscape.evaluate(Line(pace=0.2))

    def interrupt(self, *_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(baerle.BaerleBonus, "details", interrupt)
        train(192, resume=True)
    assert toolscape.query("runs")[1]["status"] == "interrupted"
    assert train(192, resume=True)["steps"] == 192


def test_the_command_line_on_an_environment_without_success():
    words = ["train", "gym:Pendulum-v1", "--option", "max_episode_steps=8", "--name", "swing"]
    words += ["--reward", "baerle", "--object", "2", "--horizon", "2", "--steps", "128"]
    words += ["--learner", "n_steps=4", *(f"--bonus={key}={value}" for key, value in LIGHT.items())]
    result = CliRunner().invoke(main, [*words, "--format", "json"], catch_exceptions=False)
    (row,) = json.loads(result.stdout)
    assert (row["reward"], row["success_rate"], row["converged_steps"]) == ("baerle", None, None)
    assert toolscape.evaluate("swing", episodes=3)[0]["mean_length"] == 8
    page = Path(toolscape.report("swing", "swing.html")).read_text()
    assert "Learning curves: return" in page and "Its uncertainty" in page


def test_a_sweep_stops_at_success_and_keeps_its_runs():
    def sweep():
        how = {"learner": LEARNERS["ppo"], "bonus": LIGHT, "workers": 1, "seeds": 1}
        return toolscape.sweep(Line(), ["none", "curiosity"], **how)

    rows = sweep()
    assert [(row["converged_steps"], row["steps"]) for row in rows] == [(500, 500)] * 2
    for path in Path("toolscape-runs").iterdir():
        path.unlink()
    assert sweep() == rows and not list(Path("toolscape-runs").iterdir())


def test_success_means_ninety_of_the_last_hundred():
    episodes = [[0, 0, 1 if n >= 50 else math.nan, 0, 1, n + 1] for n in range(200)]
    whole, early = (EpisodeLog(1, column="success", windows=[100]) for _ in "ab")
    whole.extend(np.array(episodes))
    early.extend(np.array(episodes[:50]))
    assert whole.converged_steps == 140
    assert "success" in whole.curve() and "success" not in early.curve()


def test_the_experiment_tells_the_arms_of_one_reward_apart(monkeypatch):
    tiny = continuous_experiment.Trial("continuous/ridge", 16, 1, "sac", is_variant=True)
    monkeypatch.setitem(continuous_experiment.SIZES, "quick", [tiny])
    monkeypatch.setattr(ContinuousTrainer.evaluate, "__defaults__", (1, 0))
    blocks = continuous_experiment.make(Job("quick", None, Path("runs"), 1))
    shown = [(row["world"], row["reward"], row["seeds"]) for row in blocks[1].rows]
    assert shown == [("continuous/ridge, varied", arm, 1) for arm in continuous_experiment.ARMS]


def test_frontier_is_the_default():
    env = toolscape.EmpowermentReward(Line())
    (run,) = toolscape.train(Line(), steps=16, learner=LEARNERS["ppo"])
    assert env.intrinsic.name == run["reward"] == "frontier"


def test_runs_keep_the_names_that_earlier_releases_gave_them():
    job = Job("quick", None, Path("runs"), 1)
    planned = job.plan("continuous/ridge", {}, reward=["baerle", "curiosity"])
    assert [run.name for run in planned] == [
        "baerle-ppo-b0.02-seed0-95d5f8a9-upto100000",
        "curiosity-ppo-b0.02-seed0-c098e5b3-upto100000",
    ]


def test_the_wrapper_learns_as_it_goes():
    env = toolscape.EmpowermentReward(Line(), reward="baerle", bonus=LIGHT | {"updates": 25})
    env.reset(seed=0)
    env.action_space.seed(0)
    infos = []
    for _ in range(80):
        _, reward, _, truncated, info = env.step(env.action_space.sample())
        assert reward == 1 + info["intrinsic_reward"]
        infos.append(info)
        if truncated:
            env.reset()
    assert [info["intrinsic_known"] for info in infos] == [False] * 64 + [True] * 16
    assert infos[59]["intrinsic_return"] == 0 < infos[-1]["intrinsic_return"]


@pytest.mark.parametrize(
    ("world", "how", "message"),
    [
        ("gym:CartPole-v1", {}, "need continuous actions"),
        ("push-box", {}, "discrete"),
        (Line(actions=spaces.Box(-math.inf, 1, (1,))), {}, "finite bounds"),
        (Line(observations=spaces.Discrete(3)), {}, "FlattenObservation"),
        (Line(observations=spaces.Box(0, 1, (96, 96))), {}, "the limit is 512"),
        (Line(pace=math.nan), {}, "an observation that is not finite"),
        ("continuous/puck", {"objects": "pick"}, "state, hand, puck"),
        ("continuous/puck", {"bonus": {"warm": 1}}, "Did you mean 'warmup'"),
        ("continuous/puck", {"learner": {"gamma": 2}}, "gamma cannot be 2"),
        ("continuous/puck", {"beta": math.nan}, "0 or more"),
        ("continuous/puck", {"device": "abacus"}, "Cannot use the device"),
        ("continuous/puck", {"algorithm": "a2c"}, "ppo, sac"),
    ],
)
def test_bad_input(world, how, message):
    with pytest.raises(ToolscapeError, match=message):
        toolscape.train(world, "baerle", steps=10, **how)
