"""DQN with episodic memory: the loop's parts, and runs through the store."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch_geometric")

from dataclasses import replace

import torch

import toolscape
from toolscape.agents.dqn import agent as dqn
from toolscape.agents.dqn.config import DISCRETE, HYBRID, Start
from toolscape.agents.dqn.evaluation import Trials, play_test
from toolscape.agents.dqn.keys import TEMPERATURE, Keys
from toolscape.agents.dqn.memory import PATIENCE, Associations, LongTermMemory, Remembered
from toolscape.agents.dqn.network import HISTORY
from toolscape.agents.dqn.race import race
from toolscape.agents.dqn.trainer import DQNTrainer
from toolscape.agents.playing import open_tasks, perceive, play
from toolscape.agents.rewards import NoReward
from toolscape.agents.setle.encoder import SetEncoder
from toolscape.agents.setle.fitting import embed, embed_episodes, to_bytes
from toolscape.agents.setle.timeline import NONE
from toolscape.agents.training.trainer import RunConfig
from toolscape.empowerment.errors import ToolscapeError
from toolscape.graph_builder.tasks.batch import ActionSequence
from toolscape.kg.memory.long_term import Memory
from toolscape.kg.store import Store
from toolscape.reports.chapters.memory import chapters, with_interval
from toolscape.stored.opening import open_world

EMPTY = "gym:MiniGrid-Empty-Random-5x5-v0"
SHORT = {"options": {"max_steps": 12}}
TINY = {"n_envs": 16, "batch_size": 16, "warm_up": 2}


def trainer_of(configuration, world=EMPTY, episodes=20, steps=64, **changes):
    tasks = open_tasks(world, **({} if "physics" in world else {"max_steps": 40}))
    torch.manual_seed(0)
    stored = {str(n): episode for n, episode in enumerate(play(tasks, episodes))}
    settings = (HYBRID if tasks.coordinates else DISCRETE).changed(TINY | changes)
    return DQNTrainer(
        Start(tasks, stored, to_bytes(SetEncoder())),
        RunConfig(NoReward(), settings, 0, steps, memory=configuration),
    )


def weights_of(trainer):
    return {name: values.tobytes() for name, values in trainer.agent.arrays().items()}


def test_a_played_episode_has_the_graph_that_is_stored_for_it():
    trainer = trainer_of("selection", episodes=0, steps=320)
    trainer.train()
    kept, encoder = trainer.memory.new, trainer.agent.recaller.pathway.encoder
    assert kept
    np.testing.assert_allclose(
        embed(encoder, trainer.timeline, [each.rows for each in kept]),
        embed_episodes(encoder, [trainer.as_stored(each.origin, each.concepts) for each in kept]),
        atol=1e-5,
    )


def test_returns_stop_at_an_ending_and_bootstrap_at_a_cut():
    trainer = trainer_of("baseline")
    episodes = list(play(trainer.tasks, 20))
    for episode, each in zip(episodes, trainer.memory.episodes, strict=True):
        found = trainer.replay.look_ahead(each.rows[:-1], 3, 0.5)
        for t, (total, discount, row) in enumerate(zip(*found, strict=True)):
            paid = episode.rewards[t : t + 3]
            is_over = episode.success and t + 3 >= len(episode.rewards)
            assert total == pytest.approx(paid @ 0.5 ** np.arange(len(paid)))
            assert (discount, row) == (0 if is_over else 0.5 ** len(paid), each.rows[t + len(paid)])


def test_mackintosh_attends_to_the_concept_that_predicts_success():
    associations = Associations(3)
    for _ in range(100):
        associations.learn(np.array([True, True, False]), True)
        associations.learn(np.array([False, True, False]), False)
    assert associations.strength[0] > 0.8 and abs(associations.strength[1]) < 0.2
    np.testing.assert_allclose(associations.associability, [1, 0.05, 0.5])


def test_strength_decides_which_episodes_and_concepts_are_stored():
    trainer = trainer_of("episodic", "gym:MiniGrid-DoorKey-5x5-v0", 2)
    timeline, (success,) = trainer.timeline, [e for e in trainer.memory.episodes if e.success]
    memory = LongTermMemory(timeline, [], 1)
    present = timeline.concepts_in(success.rows[None])[0, :-1]
    assert memory.worth_storing(success.path, present) is None
    wanted = np.isin(timeline.names, ["key", "unlock"])
    for _ in range(20):
        memory.conclude(0, present, True)
        memory.conclude(0, present & ~wanted, False)
    memory.associations.strength[~wanted] -= 0.05
    strong = memory.worth_storing(success.path, present)
    episode = list(play(trainer.tasks, 2))[int(success.origin)]
    trace = trainer.tasks.replay(0, episode.seed, trainer.perception.plan(episode))
    stored = trainer.as_stored(trace, strong)
    assert (stored.objects.names, stored.interactions.names) == (("key",), ("unlock",))
    assert stored.participants.tolist() == [[0, 0]] and stored.actions == episode.actions
    memory.keep(0, Remembered(success.rows, True, trace, success.path, strong))
    assert memory.worth_storing(success.path, present) is None


def test_a_path_leaves_out_detours():
    tasks, (left, right, forward, drop) = open_tasks("gym:MiniGrid-Empty-5x5-v0"), (0, 1, 2, 4)
    actions = np.array([left, right, forward, drop, forward, *[left] * 4, right, forward, forward])
    trace = tasks.replay(0, 0, ActionSequence(actions, np.empty((len(actions), 0))))
    start = Start(tasks, {"won": perceive(tasks).episode(trace)})
    trainer = DQNTrainer(start, RunConfig(NoReward(), DISCRETE, 0, 0))
    assert trainer.memory.episodes[0].path.tolist() == [2, 4, 9, 10, 11]


def test_a_death_is_kept_once_and_votes_against_its_last_action_in_later_runs_too():
    first = trainer_of("nearest", "gym:MiniGrid-LavaGapS5-v0", 0, steps=800)
    first.train()
    kept = first.conclude(hurried=True).kept
    deaths = [each for each in kept if not each.success]
    assert 0 < len(deaths) == len({each.steps[-2].tobytes() for each in deaths})
    cut = first.tasks.replay(0, 0, ActionSequence(np.zeros(3, int), np.empty((3, 0))))
    (won,) = [each for each in play(first.tasks, 2) if each.success]
    stored = {str(n): each for n, each in enumerate([*kept, won, first.perception.episode(cut)])}
    later = DQNTrainer(Start(first.tasks, stored), first.config)
    later.refresh()
    rows = np.concatenate([each.path for each in later.memory.episodes if not each.success])
    assert len(rows) == len(deaths) and later.replay.ends[rows].all()
    recaller, values = later.agent.recaller, np.zeros((len(rows), 7), np.float32)
    recaller.advise(matches := recaller.recall(rows, np.zeros(len(rows), bool)), values)
    assert (values[:, 2] < 0).all() and recaller.explain(matches, 0, -1)[0] == "forward; fatal"


def in_torch(network, inputs):
    """Return a network's outputs by torch's layers, and its weights there."""
    weights = {name: torch.tensor(w, requires_grad=True) for name, w in network.arrays().items()}
    layers = list(zip([*weights.values()][::2], [*weights.values()][1::2], strict=True))
    for layer in layers[:-1]:
        inputs = torch.nn.functional.linear(inputs, *layer).relu()
    return torch.nn.functional.linear(inputs, *layers[-1]), weights


def assert_same_gradient(network, weights):
    network.parameters[:] = network.gradient
    for name, found in network.arrays().items():
        np.testing.assert_allclose(found, weights[name].grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("configuration", ["imitation", "selection"])
def test_the_learners_gradient_is_autograds(configuration):
    trainer = trainer_of(configuration, "physics/obstacle", 4, steps=16)
    trainer.train()
    agent, replay, rows = trainer.agent, trainer.replay, np.arange(12)
    returns, discounts, later = replay.look_ahead(rows, HYBRID.n_steps, HYBRID.gamma)
    actions, lines = len(trainer.tasks.actions), np.arange(len(rows))

    def judge(network, at):
        inputs = torch.tensor(agent.recaller.inputs(at), requires_grad=True)
        outputs, weights = in_torch(network, inputs)
        state, advantages, positions = outputs.split([1, actions, 2 * actions], 1)
        values = state + advantages - advantages.mean(1, keepdim=True)
        return values, positions.reshape(-1, actions, 2), weights, inputs

    worth = judge(agent.target, later)[0][lines, judge(agent.network, later)[0].argmax(1)]
    targets = torch.tensor(returns) + torch.tensor(discounts) * worth.detach()
    values, positions, weights, inputs = judge(agent.network, rows)
    taken, won = (lines, replay.actions[rows]), torch.tensor(replay.won[rows])
    loss = torch.nn.functional.smooth_l1_loss(values[taken], targets, reduction="sum")
    loss += (positions[taken] - torch.tensor(replay.positions[rows]))[won].abs().sum()
    if configuration == "imitation":
        margins = HYBRID.guidance * (1 - torch.eye(actions)[taken[1]])
        loss += ((values + margins).amax(1) - values[taken])[won].sum()
    loss.backward()
    assert won.any() and not won.all()
    np.testing.assert_allclose(agent.differentiate(rows), inputs.grad[:, HISTORY:], atol=1e-5)
    assert_same_gradient(agent.network, weights)


def test_the_keys_gradient_is_autograds():
    recaller, rows = trainer_of("episodic").agent.recaller, np.arange(20)
    alike, is_other = rows[:, None] % 3 == rows % 3, rows[:, None] // 4 != rows // 4
    added, weights = in_torch(recaller.keys.network, torch.tensor(recaller.history(rows)))
    keys = torch.nn.functional.normalize(torch.tensor(Keys(recaller.history)(rows)) + added)
    probs = (keys @ keys.T / TEMPERATURE).masked_fill(torch.tensor(~is_other), -1e4).softmax(1)
    (-((probs * torch.tensor(alike)).sum(1) + 1e-3).log().sum()).backward()
    recaller.keys.learn(rows, alike.astype(np.float32), is_other, 0)
    assert_same_gradient(recaller.keys.network, weights)


def test_recall_is_the_best_by_cosine_less_the_penalty_and_wider_at_an_impasse():
    trainer = trainer_of("adapter", "gym:MiniGrid-DoorKey-5x5-v0", 40)
    trainer.refresh()
    agent, timeline = trainer.agent, trainer.timeline
    rows, encoder = np.arange(0, 60, 3), agent.recaller.pathway.encoder
    windows = [window[window != NONE] for window in timeline.windows[rows]]
    keys = embed(encoder, timeline, [each.rows for each in trainer.memory.episodes])
    cosines, calm = embed(encoder, timeline, windows) @ keys.T, np.zeros(len(rows), bool)
    blended = agent.recaller.recall(rows, ~calm)
    ranks = (cosines[:, None] > blended.cosines[..., None] + 1e-5).sum(2)
    assert DISCRETE.top_k <= ranks.max() < 4 * DISCRETE.top_k

    uses = np.bincount(blended.episodes.ravel(), minlength=len(keys))
    matches = agent.recaller.recall(rows, calm)
    best = -np.sort(DISCRETE.reuse_penalty * uses / (uses + 10) - cosines)[:, : DISCRETE.top_k]
    np.testing.assert_allclose(matches.cosines - matches.penalties, best, atol=1e-5)
    held = timeline.concepts_in(timeline.windows[rows])
    for window, taken in enumerate(matches.taken.reshape(len(rows), -1)):
        nodes = taken[taken != NONE]
        assert 0 < len(nodes) == len(set(nodes)) <= 4
        assert not held[window, -2 - nodes[nodes < 0]].any()

    for _ in range(PATIENCE):
        assert not trainer.memory.at_impasse(0)
        trainer.memory.conclude(0, held[0, :-1], False)
    assert trainer.memory.at_impasse(0)


@pytest.mark.parametrize("configuration", ["selection", "optimisation", "soft-update"])
def test_only_end_to_end_configurations_train_the_encoder_and_the_attention(configuration):
    trainer = trainer_of(configuration)
    before = weights_of(trainer)
    trainer.train()
    changed = {name for name, after in weights_of(trainer).items() if after != before[name]}
    for part in ("recaller.pathway.encoder.age.weight", "recaller.pathway.key.weight"):
        assert (part in changed) == (configuration != "selection")
    for part in ("recaller.target.key.weight", "target.layers.0.weight"):
        assert (part in changed) == (configuration == "soft-update")


def test_episodic_memory_solves_a_task_that_the_baseline_has_not_learned_yet():
    rates = {}
    for name in ("baseline", "episodic"):
        trainer = trainer_of(name, "gym:MiniGrid-DoorKey-6x6-v0", 100, warm_up=60, batch_size=64)
        trainer.train()
        rates[name] = play_test(trainer, 50, 0).won.mean()
    assert rates["episodic"] > max(0.7, 2 * rates["baseline"])


def test_memory_of_its_own_episodes_learns_a_task_sooner():
    worlds, learner = (
        {"": open_tasks("gym:MiniGrid-MultiRoom-N2-S4-v0")},
        DISCRETE.changed({"n_envs": 32}),
    )
    ours, theirs = (
        race(worlds, ("", RunConfig(NoReward(), learner, 1, 12_000, memory=name)))
        for name in ("episodic", "baseline")
    )
    assert ours.first_success == theirs.first_success < ours.steps and theirs.steps is None


def test_the_position_head_learns_where_tools_were_put_in_successes():
    trainer = trainer_of("baseline", "physics/push", 6, steps=16, warm_up=150, learning_rate=1e-4)
    trainer.train()
    firsts = np.array([each.rows[0] for each in trainer.memory.episodes if each.success])
    _, positions = trainer.agent.network.judge(trainer.agent.recaller.inputs(firsts))
    aimed = positions[np.arange(len(firsts)), trainer.replay.actions[firsts]]
    np.testing.assert_allclose(aimed, trainer.replay.positions[firsts], atol=0.08)


def test_a_seed_repeats_a_run_from_a_start_that_workers_can_be_sent():
    first = trainer_of("episodic")
    start = pickle.loads(pickle.dumps(Start(first.tasks)))
    weights = []
    for seed in (1, 1, 2):
        trainer = DQNTrainer(start, replace(first.config, seed=seed, steps=160))
        trainer.train()
        weights.append(weights_of(trainer))
    assert weights[0] == weights[1] != weights[2]


def stored_run(name):
    with open_world(EMPTY, **SHORT) as opened:
        (run,) = [run for run in opened.store.runs(opened.name) if run["name"].startswith(name)]
    return run | {key: json.loads(run[key]) for key in ("settings", "details")}


def test_memory_persists_between_runs_but_not_within_a_sweep():
    toolscape.memory.record(EMPTY, episodes=10, **SHORT)
    toolscape.memory.train(updates=2)
    (row,) = toolscape.train(EMPTY, memory="episodic", steps=640, learner=TINY, **SHORT)
    assert list(row)[:4] == ["reward", "seed", "success_rate", "converged_steps"]
    first = stored_run("episodic")
    assert 0 < first["details"]["database_calls"] < first["steps"] / 5
    kept = [each for each in toolscape.memory.list() if each["run"] == row["run"]]
    assert kept and all(each["success"] for each in kept)
    (again,) = toolscape.evaluate(EMPTY, episodes=100, **SHORT)
    assert again["success_rate"] == pytest.approx(row["success_rate"], abs=0.03)
    with Store() as store:
        memory = Memory(store)
        assert np.isfinite(memory.concepts("entities").strength).all()
        recalls = memory.recalls(first["world"], row["run"], trial=1, step=0)
        assert sum(recall.weight for recall in recalls) == pytest.approx(1)
        for recall in recalls:
            (source,) = memory.load(first["world"], [memory.find(recall.episode)[1]])
            assert recall.injected.startswith(source.episode.actions[recall.matched_step])

    toolscape.train(EMPTY, memory="adapter", steps=16, learner=TINY, **SHORT)
    assert stored_run("adapter")["settings"]["stored"] == 10 + len(kept)
    asked = {"memory": ["baseline", "selection"], "seeds": 1, "steps": 32, "learner": TINY}
    rows = toolscape.sweep(EMPTY, workers=1, **asked, **SHORT)
    assert [stored_run(row["run"])["settings"]["stored"] for row in rows] == [10, 10]
    checkpoint = Path(stored_run("selection")["details"]["checkpoint"])
    checkpoint.write_text("damaged")
    assert toolscape.sweep(EMPTY, **asked, **SHORT) == rows
    with pytest.raises(ToolscapeError, match="Cannot read the checkpoint"):
        toolscape.evaluate(EMPTY, "selection", **SHORT)
    with open_world(EMPTY, **SHORT) as opened:
        titles = [[getattr(b, "title", "") for b in each.blocks] for each in chapters(opened)]
    assert "Embedding map" in titles[0] and [*map(list.count, titles, ["Learning curves"] * 4)] == [
        0,
        1,
        1,
        1,
    ]


def test_an_interrupted_run_keeps_whole_episodes_only(monkeypatch):
    update = dqn.DQNAgent.update

    def until_stopped(agent, done):
        if agent.updates == 25:
            raise KeyboardInterrupt
        update(agent, done)

    monkeypatch.setattr(dqn.DQNAgent, "update", until_stopped)
    with pytest.raises(KeyboardInterrupt):
        toolscape.train(EMPTY, memory="episodic", learner=TINY, **SHORT)
    run = stored_run("episodic")
    assert (run["status"], run["success_rate"]) == ("interrupted", None)
    assert 26 * 16 <= run["steps"] < 100 * 16  # Updates begin with the first reward.
    with Store() as store:
        episodes = [each.episode for each in Memory(store).load(run["world"])]
    assert episodes and all(episode.rewards[-1] > 0 for episode in episodes)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"memory": "episodc"}, "Did you mean 'episodic'"),
        ({"algorithm": "ppo"}, "need dqn"),
        ({"learner": {"gamma": 1.5}}, "above 0 and below 1"),
        ({"learner": {"topk": 3}}, "Did you mean 'top_k'"),
        ({"steps": 10**8}, "limited to"),
        ({"device": "abacus"}, "Cannot use the device"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(ToolscapeError, match=message):
        toolscape.train("minigrid/mixed", **given)


def test_an_interval_is_students():
    # The standard error is 0.1 / sqrt(3), and t for two degrees of freedom is 4.303.
    assert with_interval([0.4, 0.5, 0.6]) == "0.50 ± 0.25"


def test_a_run_keeps_its_memory_when_its_world_is_built_or_copied():
    toolscape.memory.record(EMPTY, episodes=4, **SHORT)
    toolscape.train(EMPTY, memory="episodic", steps=16, learner=TINY, **SHORT)
    before = toolscape.evaluate(EMPTY, episodes=20, **SHORT)
    toolscape.build(EMPTY, **SHORT)
    toolscape.memory.record(EMPTY, episodes=3, seed=9, store="other", **SHORT)
    toolscape.copy(EMPTY, "other", replace=True, **SHORT)
    (run,) = toolscape.query("MATCH (r:Run) RETURN r.details AS details", store="other")
    assert json.loads(run["details"])["remembers"][:4] == [4, 5, 6, 7]
    assert toolscape.evaluate(EMPTY, episodes=20, store="other", **SHORT) == before


def test_a_checkpoint_brings_back_replay_and_memory():
    trained, fresh = trainer_of("adapter", steps=480), trainer_of("adapter", steps=512)
    trained.train()
    fresh.restore(trained.checkpoint())
    assert weights_of(fresh) == weights_of(trained) and fresh.values == trained.values
    assert trained.memory.new and len(fresh.memory.new) == len(trained.memory.new)
    np.testing.assert_array_equal(fresh.episodes.table, trained.episodes.table)
    np.testing.assert_array_equal(fresh.timeline.steps, trained.timeline.steps)
    np.testing.assert_array_equal(fresh.replay.rewards, trained.replay.rewards)
    fresh.train()
    assert (fresh.steps, fresh.agent.updates) == (512, trained.agent.updates + 2)


def test_a_run_starts_from_no_episode_on_a_held_out_layout():
    world, tasks = "gym:MiniGrid-DoorKey-5x5-v0", open_tasks("gym:MiniGrid-DoorKey-5x5-v0")
    plan = tasks.random_plan(2, np.random.default_rng(0))
    episodes = [perceive(tasks).episode(tasks.replay(0, seed, plan)) for seed in range(0, 40, 2)]
    with open_world(world) as opened:
        Memory(opened.store).add(opened.named.name, episodes)
    toolscape.train(world, memory="nearest", steps=16, learner=TINY)
    (run,) = toolscape.query("MATCH (r:Run) RETURN r.details AS details")
    fair = [n for n, each in enumerate(episodes, 1) if not tasks.is_held_out(0, each.seed)]
    assert json.loads(run["details"])["remembers"] == fair and len(fair) < len(episodes)


def test_the_figure_for_all_tasks_leaves_out_one_that_holds_nothing_out():
    tasks = np.arange(12) % 6
    rows = Trials(tasks, tasks == 0, np.zeros(12), np.ones(12)).rows(open_tasks("minigrid/mixed"))
    found = [(row["episodes"], row["success_rate"], row["held_out"]) for row in rows[:3]]
    assert found == [(10, 0, "layouts"), (2, 1, "nothing"), (2, 0, "layouts")]


def test_a_run_resumes_without_storing_an_episode_twice_and_logs_to_tensorboard():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    how = {"memory": "episodic", "learner": TINY, **SHORT}
    (first,) = toolscape.train(EMPTY, steps=400, **how)
    kept = toolscape.memory.list()
    (second,) = toolscape.train(EMPTY, steps=416, resume=True, tensorboard="logs", **how)
    assert second["run"] == first["run"].removesuffix("400") + "416"
    assert kept and len(kept) <= len(toolscape.memory.list()) < 2 * len(kept)
    assert {*range(1, len(kept) + 1)} <= {*stored_run(second["run"])["details"]["remembers"]}
    events = EventAccumulator(f"logs/{second['run']}").Reload()
    assert [each.step for each in events.Scalars("episode/success")] == [416]
