"""Slow, plain answers to check the kernels against, and random graphs to check them on."""

import functools
import itertools
import math

import numpy as np

from toolscape.empowerment.graph import OWN, StateGraph

TOOLS = ("hook", "rod")


def random_graph(seed, n_states=12, n_actions=3, missing=0.1, n_values=3):
    """A deterministic graph with two objects, two tools, unobserved pairs and endings."""
    rng = np.random.default_rng(seed)
    shape = (n_states, n_actions)
    next_state = rng.integers(n_states, size=shape)
    waits = rng.random(shape) < rng.choice([0, 0.3])
    next_state[waits] = np.nonzero(waits)[0]
    next_state[rng.random(shape) < missing] = -1
    owner = rng.choice([OWN, OWN, OWN, 0, 1], size=shape)
    rare = rng.random(n_states) < 0.25
    return StateGraph.from_arrays(
        next_state,
        {"box": rng.integers(n_values, size=n_states), "door": rare.astype(int)},
        tools={name: owner == index for index, name in enumerate(TOOLS)},
        terminal=rng.random(n_states) < 0.1,
        starts=[0],
    )


@functools.lru_cache(10_000)
def outcomes(graph, state, action, tool):
    """Return one pair's {next state: probability}, empty if it is left out."""
    owner = graph.pair_tools[state, action]
    if tool is not None and owner != OWN and graph.tools[owner] != tool:
        return {}
    pair = state * graph.n_actions + action
    rows = slice(graph.offsets[pair], graph.offsets[pair + 1])
    return dict(zip(graph.targets[rows].tolist(), graph.probabilities[rows].tolist(), strict=True))


def substitutes(graph, state, action, tool):
    """Return the outcomes of the actions that stand in for one, or None if it is forbidden."""
    actions = range(graph.n_actions)
    others = [step for other in actions if (step := outcomes(graph, state, other, tool))]
    lacking = [other for other in actions if not outcomes(graph, state, other, None)]
    return others if action in lacking or (lacking and not others) else None


def plan_effect(graph, state, plan, objects, tool):
    """Return {what the sensor sees: probability} after a plan, or None if it does not count."""
    belief = {state: 1.0}
    for action in plan:
        after, stuck, offers = {}, 0, set()
        for current, weight in belief.items():
            step = outcomes(graph, current, action, tool)
            if not step and (others := substitutes(graph, current, action, tool)) is not None:
                stuck += weight * (not others)
                offers |= {False} if others else set()
                step = {} if others else {current: 1.0}
                for target, probability in (item for other in others for item in other.items()):
                    step[target] = step.get(target, 0) + probability / len(others)
            elif not graph.terminal[current]:
                offers.add(True)
            if not step:
                return None
            for target, probability in step.items():
                after[target] = after.get(target, 0) + weight * probability
        if stuck > 0.5 + 1e-9 or offers == {False}:
            return None
        belief = after
    effect = {}
    for end, weight in belief.items():
        seen = tuple(graph.entities[name].codes[end] for name in objects) if objects else end
        effect[seen] = effect.get(seen, 0) + weight
    return effect


def plan_effects(graph, state, horizon, objects=None, tool=None):
    plans = itertools.product(range(graph.n_actions), repeat=horizon)
    effects = (plan_effect(graph, state, plan, objects, tool) for plan in plans)
    return [effect for effect in effects if effect is not None]


def deterministic_empowerment(graph, horizon, objects=None, tool=None):
    def bits(state):
        effects = plan_effects(graph, state, horizon, objects, tool)
        return math.log2(max(1, len({seen for effect in effects for seen in effect})))

    return np.array([bits(state) for state in range(graph.n_states)])


def random_noisy_graph(seed, n_states=10, n_actions=3, missing=0.05, n_values=3):
    """`random_graph` with further outcomes. Even odds on even seeds make effects coincide."""
    graph = random_graph(seed, n_states, n_actions, missing, n_values)
    rng = np.random.default_rng([seed, 1])
    pairs = graph.outcome_pairs()
    shaken = ~graph.terminal[pairs // n_actions] & (rng.random(len(pairs)) < rng.choice([0.2, 0.7]))
    extra = np.repeat(pairs[shaken], rng.integers(1, 3, size=shaken.sum()))
    pairs = np.append(pairs, extra)
    targets = np.append(graph.targets, rng.integers(n_states, size=len(extra)))
    weights = rng.random(len(pairs)) + 0.05 if seed % 2 else np.ones(len(pairs))
    return graph.with_outcomes(pairs, targets, weights)


def table_graph(table, seen, counted=False):
    """Build a graph from table[state][action] = {next state: weight}, with one object, "box"."""
    n_actions = len(table[0])
    rows = [
        (state * n_actions + action, target, weight)
        for state, actions in enumerate(table)
        for action, weights in enumerate(actions)
        for target, weight in weights.items()
    ]
    pairs, targets, weights = map(np.array, zip(*rows, strict=True))
    blank = StateGraph.from_arrays(np.zeros((len(table), n_actions), dtype=int), {"box": seen})
    if counted:
        return blank.with_outcomes(pairs, targets, counts=weights)
    return blank.with_outcomes(pairs, targets, weights.astype(float))


def effect_matrix(effects):
    """Return the effects as the rows of a matrix."""
    columns = list({seen for effect in effects for seen in effect})
    rows = [[effect.get(seen, 0) for seen in columns] for effect in effects]
    return np.array(rows).reshape(len(effects), len(columns))


def capacity_bounds(matrix, gap=1e-5, most_steps=3000):
    """Plain Blahut-Arimoto: (lower, upper) in bits."""
    if not len(matrix):
        return 0.0, 0.0
    matrix = np.unique(matrix, axis=0)
    negentropy = (matrix * np.log2(np.where(matrix > 0, matrix, 1))).sum(axis=1)
    p = np.full(len(matrix), 1 / len(matrix))
    for _ in range(most_steps):
        divergence = negentropy - matrix @ np.log2(np.maximum(p @ matrix, 1e-300))
        lower, upper = p @ divergence, divergence.max()
        if upper - lower < gap:
            break
        p = p * 2**divergence
        p /= p.sum()
    return lower, upper


def naive_latency(graph, longest, objects=None, tool=None):
    """Try every plan of up to `longest` actions; inf where no two differ."""

    def first(state):
        for horizon in range(1, longest + 1):
            matrix = effect_matrix(plan_effects(graph, state, horizon, objects, tool))
            if len(matrix) and np.ptp(matrix, axis=0).max() > 1e-12:
                return horizon
        return math.inf

    return np.array([first(state) for state in range(graph.n_states)], dtype=float)
