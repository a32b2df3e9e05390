"""Slow, plain answers to check the kernels against, and random graphs to check them on."""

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


def outcomes(graph, state, action, tool):
    """Return one pair's {next state: probability}, empty if it is left out."""
    owner = graph.pair_tools[state, action]
    if tool is not None and owner != OWN and graph.tools[owner] != tool:
        return {}
    pair = state * graph.n_actions + action
    rows = slice(graph.offsets[pair], graph.offsets[pair + 1])
    return dict(zip(graph.targets[rows].tolist(), graph.probabilities[rows].tolist(), strict=True))


def plan_effect(graph, state, plan, objects, tool):
    """Return {what the sensor sees: probability} after a plan, or None if it does not count."""
    belief = {state: 1.0}
    for action in plan:
        after = {}
        for current, weight in belief.items():
            step = outcomes(graph, current, action, tool)
            if not step:
                return None
            for target, probability in step.items():
                after[target] = after.get(target, 0) + weight * probability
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
