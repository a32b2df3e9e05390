"""Gymnasium environments with a `P` table."""

from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv, blackjack

import toolscape
from reference import outcomes
from toolscape import ToolscapeError, build_graph, measure_empowerment
from toolscape.graph_builder.gym import engine as custom_env
from toolscape.graph_builder.gym import table_check

TAXI = next(name for name in ("Taxi-v4", "Taxi-v3") if name in gymnasium.registry)


@pytest.mark.parametrize(
    ("env_id", "options", "n_states", "n_endings"),
    [
        ("FrozenLake-v1", {"map_name": "8x8"}, 64, 11),
        ("CliffWalking-v1", {}, 38, 1),
        (TAXI, {}, 404, 4),
        (TAXI, {"is_rainy": True}, 404, 4),
    ],
)
def test_a_p_table_agrees_with_its_environment(env_id, options, n_states, n_endings):
    graph = build_graph(f"gym:{env_id}", **options)
    assert (graph.n_states, graph.terminal.sum()) == (n_states, n_endings)
    assert not measure_empowerment(graph, 2)[graph.terminal].any()
    numbers = {int(name): number for number, name in enumerate(graph.state_names.to_pylist())}
    env = gymnasium.make(env_id, **options)
    state = numbers[env.reset(seed=0)[0]]
    for action in np.random.default_rng(0).integers(graph.n_actions, size=3000).tolist():
        seen, _, ended, cut, _ = env.step(action)
        assert numbers[seen] in outcomes(graph, state, action, None)
        assert graph.terminal[numbers[seen]] == ended
        state = numbers[env.reset()[0] if ended or cut else seen]


class Ladder(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(1)

    def __init__(self):
        self.P = {s: {0: [(1.0, min(s + 1, 2), 0, s == 1)]} for s in range(4)}

    def reset(self, *, seed=None, options=None):
        return 0, {}


def test_a_p_table_without_a_start_distribution_is_reset():
    graph = build_graph(Ladder())
    assert (graph.state_names.to_pylist(), graph.starts.tolist()) == (["0", "1", "2"], [0])


@pytest.mark.parametrize("env_id", ["CliffWalking-v1", "toolscape/klyubin-maze-v0"])
def test_a_wrapper_that_changes_actions_is_followed(env_id):
    env = gymnasium.make(env_id)
    assert measure_empowerment(build_graph(env), 2).any()
    stuck = gymnasium.wrappers.TransformAction(env, lambda _: 0, env.action_space)
    assert not measure_empowerment(build_graph(stuck), 2).any()


def test_a_random_lake_follows_its_seed():
    lakes = [build_graph("gym:FrozenLake-v1", map_name=None, seed=s).meta["map"] for s in (1, 1, 2)]
    assert lakes[0] == lakes[1] != lakes[2]


def test_other_functions_under_the_same_name_rebuild_the_world():
    for tool in ("key", "axe"):
        options = {"tool_of": lambda _, action, tool=tool: tool if action else None}
        options["samples"] = 8
        assert toolscape.analyze("gym:CliffWalking-v1", 1, options=options)[0]["tool"] == tool


def test_taxi_controls_its_passenger_only_at_a_stop():
    graph = build_graph(f"gym:{TAXI}")
    # Picking up: 4 stops x 3 destinations. Dropping off: 4 stops x 4 destinations.
    assert measure_empowerment(graph, 1, ["passenger"]).sum() == 12 + 16


def notes(graph):
    return " ".join(graph.meta.get("notes", ()))


def chances(graph, state, action):
    names = graph.state_names.to_pylist()
    found = outcomes(graph, names.index(state), action, None)
    return {names[target]: chance for target, chance in found.items()}


class Lake(FrozenLakeEnv):
    """A small lake, with `twist(env, action)` in place of each action."""

    def __init__(self, twist=lambda env, action: action, **options):
        super().__init__(desc=["SFF", "FHG"], **options)
        self.twist = twist

    def step(self, action):
        return super().step(self.twist(self, action))


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(table_check, "_CHECK_STEPS", 6000)
    monkeypatch.setattr(custom_env.GymEngine, "spare_samples", 0)


@pytest.mark.parametrize("is_slippery", [False, True])
def test_a_table_that_play_bears_out_is_kept_exact(quick, is_slippery):
    graph = build_graph(Lake(is_slippery=is_slippery))
    stock = build_graph(FrozenLakeEnv(desc=["SFF", "FHG"], is_slippery=is_slippery))
    assert graph.counts is None and not notes(graph)
    np.testing.assert_array_equal(graph.probabilities, stock.probabilities)


@pytest.mark.parametrize(
    ("twist", "is_slippery", "expected"),
    [
        (lambda env, a: a if env.np_random.random() < 0.5 else 0, False, {"0": 0.5, "2": 0.5}),
        (lambda env, a: 0 if env.s == 1 else a, False, {"0": 1}),
        # The same outcomes as in the table, with other odds.
        (lambda env, a: a, "often", {"1": 0.25, "2": 0.5, "4": 0.25}),
    ],
)
def test_a_step_that_departs_from_its_table_is_explored(quick, twist, is_slippery, expected):
    env = Lake(twist, is_slippery=bool(is_slippery))
    if is_slippery:
        calm = FrozenLakeEnv(desc=["SFF", "FHG"], is_slippery=False).P

        def step(action):
            turn = env.np_random.choice([-1, 0, 0, 1])
            _, env.s, reward, ended = calm[env.s][(action + turn) % 4][0]
            return env.s, reward, ended, False, {}

        env.step = step
    graph = build_graph(env)
    assert chances(graph, "1", 2) == pytest.approx(expected, abs=0.1)
    assert "departs from its P table" in notes(graph) and "map" in graph.meta


def test_rewards_and_starts_come_from_play_where_they_differ(quick):
    class Later(Lake):
        def reset(self, **arguments):
            super().reset(**arguments)
            self.s = 1
            return 1, {}

    graph = build_graph(gymnasium.wrappers.TransformReward(Later(), lambda r: 10 * r - 1))
    assert graph.state_names.take(graph.starts).to_pylist() == ["1"]
    assert set(graph.rewards.round(6)) == {-1, 0, 9} and graph.counts is None


def test_a_mask_leaves_pairs_out_of_a_table(quick):
    env = Lake()
    env.action_masks = lambda: [True, env.s != 1, True, True]
    graph = build_graph(env)
    assert chances(graph, "1", 1) == {}
    assert chances(graph, "0", 1) == pytest.approx(dict.fromkeys("013", 1 / 3))


def test_a_table_may_list_only_the_legal_actions():
    class Steps(Ladder):
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.s = 0
            return np.zeros(2), {}

        def step(self, action):
            _, self.s, reward, ended = self.P[self.s][action][0]
            return np.zeros(2), reward, ended, False, {}

    assert build_graph(Steps()).successors.tolist() == [[1, -1], [2, -1], [2, 2]]


@pytest.mark.parametrize("value", [0.9, None, np.ones((2, 2, 4)), [[[0.25] * 4]], {"a": "text"}])
def test_an_attribute_that_is_no_table_is_left_alone(value):
    env = gymnasium.make("CliffWalking-v1").unwrapped
    table, env.P, env.build_graph = env.P, value, lambda: None

    def step(action):
        _, env.s, reward, ended = table[env.s][action][0]
        return env.s, reward, ended, False, {}

    env.step = step
    assert build_graph(env).n_states == 38


def test_a_fickle_passenger_is_refused():
    with pytest.raises(ToolscapeError, match="not in its P table"):
        build_graph(f"gym:{TAXI}", fickle_passenger=True)


def test_taxis_mask_rules_nothing_out():
    graph = build_graph(gymnasium.make(TAXI), resets=1)
    assert graph.completeness == 1 and graph.rewards.min() == -10


def best_blackjack(sab, natural):
    """The optimal value, by recursion over hands of cards with Gymnasium's own scoring."""
    cards = {card: blackjack.deck.count(card) / 13 for card in range(1, 11)}

    def draw(hand):
        """Beyond two cards, only the sum and an ace matter. The 0 keeps it from being a natural."""
        for card, chance in cards.items():
            more = (*hand, card)
            yield (more if len(more) < 3 else (sum(more) - (1 in more), int(1 in more), 0)), chance

    @cache
    def stick(mine, is_natural, dealer):
        if len(dealer) < 2 or blackjack.sum_hand(dealer) < 17:
            return sum(chance * stick(mine, is_natural, hand) for hand, chance in draw(dealer))
        result = blackjack.cmp(mine, blackjack.score(dealer))
        if sab and is_natural and not blackjack.is_natural(dealer):
            return 1
        return 1.5 if not sab and natural and is_natural and result == 1 else result

    @cache
    def value(hand, shown):
        if blackjack.is_bust(hand):
            return -1
        hit = sum(chance * value(more, shown) for more, chance in draw(hand))
        if len(hand) < 2:
            return hit
        return max(hit, stick(blackjack.score(hand), blackjack.is_natural(hand), (shown,)))

    return sum(chance * value((), shown) for shown, chance in cards.items())


@pytest.mark.parametrize(("sab", "natural"), [(True, False), (False, True), (False, False)])
def test_blackjack_has_its_exact_value(sab, natural):
    graph = build_graph("gym:Blackjack-v1", sab=sab, natural=natural)
    values = np.zeros(graph.n_states)
    for _ in range(25):
        gains = graph.probabilities * (graph.rewards + values[graph.targets])
        values = np.bincount(graph.outcome_pairs(), gains).reshape(-1, 2).max(axis=1)
    names = graph.state_names.take(graph.starts).to_pylist()
    weights = [graph.meta["start_probabilities"][name] for name in names]
    assert values[graph.starts] @ weights == pytest.approx(best_blackjack(sab, natural), abs=1e-9)


def test_blackjack_agrees_with_its_environment():
    graph, env = build_graph("gym:Blackjack-v1"), gymnasium.make("Blackjack-v1").unwrapped
    numbers = {name: number for number, name in enumerate(graph.state_names.to_pylist())}
    means = np.bincount(graph.outcome_pairs(), graph.probabilities * graph.rewards)

    def find(seen, ending=""):
        name = " ".join(f"observation.{n}={part}" for n, part in enumerate(seen))
        name += " natural=true" * blackjack.is_natural(env.player)
        return numbers.get(name + ending, numbers.get(name))

    state, errors = find(env.reset(seed=0)[0]), []
    for action in np.random.default_rng(1).integers(2, size=4000).tolist():
        seen, reward, ended, _, _ = env.step(action)
        assert find(seen, " (ended)" * ended) in outcomes(graph, state, action, None)
        errors.append(reward - means[2 * state + action])
        state = find(env.reset()[0] if ended else seen)
    assert abs(np.mean(errors)) < 0.04
