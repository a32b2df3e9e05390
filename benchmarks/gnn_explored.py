"""How well the GNN picks the next tool from an explored world's rules, beside search on those.

    python benchmarks/gnn_explored.py [FIRST_SEED]

Generated chains are played as black boxes and explored. Their graphs serve only to grade.
"""

import logging
import sys
import tempfile
from collections import Counter, defaultdict

import gymnasium
import numpy as np

import toolscape
from toolscape.agents.gnn.chains.chaining import values_in
from toolscape.agents.gnn.chains.tasks import NextTools
from toolscape.agents.gnn.chains.unlearned import UNTUNED, ChainSearch
from toolscape.agents.gnn.policy import ToolPolicy
from toolscape.agents.gnn.unlearned import ValueIteration
from toolscape.api.choosing import load_policy
from toolscape.api.verdicts import look_in_book
from toolscape.empowerment.graph import BODY, OWN
from toolscape.empowerment.planning.planner import FAILURE, is_best
from toolscape.empowerment.traversal.backward import Predecessors
from toolscape.empowerment.traversal.paths import reachable
from toolscape.kg.store import Store

WORLDS, STATES, STEPS, HELD_OUT = 60, 20, 30_000, 6_000_000


class BlackBox(gymnasium.Env):
    graph = None
    """Not an instance's, which would be copied with each saved state."""

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(self.graph.n_actions)
        self.observation_space = gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.graph.starts[0])
        return 0, {}

    def step(self, action):
        graph, pair = self.graph, self.state * self.graph.n_actions + action
        row, end = graph.offsets[pair : pair + 2]
        if end - row > 1:
            row += np.searchsorted(
                graph.probabilities[row : end - 1].cumsum(), self.np_random.random()
            )
        self.state = int(graph.targets[row])
        return 0, float(graph.terminal[self.state]), bool(graph.terminal[self.state]), False, {}


def values_of(graph, state):
    values = {name: entity.values[entity.codes[state]] for name, entity in graph.entities.items()}
    return values | {"place": values["place"] + ",0"}  # A cell, since its numbers have no order.


def explored(graph, store):
    BlackBox.graph, place = graph, graph.entities["place"]
    owners = dict(zip(place.column().to_pylist(), graph.pair_tools.tolist(), strict=True))

    def tool_of(entities, action):
        owner = owners[entities["place"].removesuffix(",0")][action]
        return None if owner == OWN else graph.tools[owner]

    how = {"entities": lambda env: values_of(graph, env.state), "tool_of": tool_of}
    toolscape.explore(BlackBox(), name="w", steps=STEPS, workers=1, store=store, **how)
    with Store(store) as opened:
        return opened.load_rules(opened.world("w"))


def graded(seed, policies):
    """Yield what each method did in states from which the goal takes a tool."""
    graph = toolscape.generate_world("chain", seed)
    with tempfile.TemporaryDirectory() as store:
        book = explored(graph, store)
    answers, tools = NextTools(graph, graph.terminal), [*graph.tools, BODY]
    by_hand = Predecessors.of(graph, graph.allowed_pairs(BODY)).steps_to(graph.terminal)
    states = np.flatnonzero(reachable(graph) & np.isinf(by_hand) & (answers.steps < FAILURE / 2))
    for state in np.random.default_rng(seed).permutation(states)[:STATES].tolist():
        costs, values = answers.costs(state), values_of(graph, state)
        for name, policy in policies.items():
            try:
                found = look_in_book(book, book.routes.get("thing", ()), values_in(book, values))
            except toolscape.ToolscapeError:
                yield name, "refused"
                continue
            pick = tools.index((found if isinstance(found, list) else found.answer(policy))[0].tool)
            is_usable = costs[pick] < FAILURE / 2
            yield name, "best" if is_best(costs)[pick] else "slower" if is_usable else "unusable"


def main(first):
    logging.getLogger("toolscape").setLevel("ERROR")
    policies = {
        "GNN": load_policy(None),
        "search": ToolPolicy(ValueIteration(), ChainSearch()),
        "untuned search": ToolPolicy(ValueIteration(), ChainSearch(UNTUNED)),
    }
    counts, kinds = defaultdict(Counter), ("best", "slower", "unusable", "refused")
    for seed in range(first, first + WORLDS):
        for name, kind in graded(seed, policies):
            counts[name][kind] += 1
    rows = [(name, n.total(), *(n[k] / n.total() for k in kinds)) for name, n in counts.items()]
    print(toolscape.Rows(("method", "tasks", *kinds), rows))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else HELD_OUT)
