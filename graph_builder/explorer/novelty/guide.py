"""Where the search goes next, and what it tries there."""

from collections import deque

import numpy as np

from toolscape.empowerment.common.arrays import Bools, Floats
from toolscape.empowerment.rules.book import DOWN, EPISODE, MOVED, is_had
from toolscape.empowerment.rules.evidence import ABSENT, is_cell
from toolscape.empowerment.rules.induction import used_up
from toolscape.empowerment.rules.knowledge import Knowledge
from toolscape.graph_builder.explorer.novelty.archive import Archive
from toolscape.graph_builder.explorer.novelty.excursions import Habits
from toolscape.graph_builder.explorer.novelty.history import ROOT
from toolscape.graph_builder.explorer.novelty.travel import Errand, Traveller

_WANDER = 30
_QUIET_STEPS, _QUIET_TRIES = 20_000, 10
"""How long to go on, in all and for each pair, once every action has been tried everywhere."""
_MAX_FRESH = 64
"""An entity's first values each get every action tried at once."""


class Guide:
    def __init__(self, traveller: Traveller, rng: np.random.Generator) -> None:
        self._traveller, self._history, self._rng = traveller, traveller.history, rng
        self._archive = Archive(self._history)
        self._moves: Bools = np.zeros(len(self._history.actions), bool)
        self.idle = 0
        """The action that does least."""
        self._fresh = deque[int]()
        """States with a fact that was never seen before."""
        self._n_facts = len(self._history.facts.values) if traveller.steps else 0
        self._oldest = 0
        """The first state that may have an untried action."""
        self._unsure: set[int] = set()
        """States to which the shortest known way has failed to lead."""
        self._hits = self._misses = 0
        self._novelty, self._is_noisy = 1.0, self._traveller.is_stochastic
        self._last_find, self._n_states = traveller.steps, 0

    def learn(self, knowledge: Knowledge) -> None:
        evidence, roles, n_actions = knowledge.evidence, knowledge.roles, len(self._moves)
        spent = [
            name
            for name, each in evidence.variables.items()
            if (numbers := each.numbers) is not None
            for rows in [evidence.changes[name]]
            if np.any(
                numbers[each.codes[evidence.targets[rows]]]
                < numbers[each.codes[evidence.sources[rows]]]
            )
        ]
        self._archive.reclassify(roles.places, roles.passing, spent)
        self._moves, self._is_noisy = roles.moves, evidence.is_noisy
        tries = np.bincount(evidence.taken, minlength=n_actions) + 1
        changes = (
            np.bincount(evidence.taken, evidence.sources != evidence.targets, n_actions) / tries
        )
        acts = np.isin(np.arange(n_actions), [each.action for each in knowledge.findings])
        self.idle = int(np.argmin(changes + acts + roles.moves))
        others: Floats = np.where(roles.moves, 0, 1 + 4 * acts).astype(np.float64)
        weights = roles.moves / max(1, roles.moves.sum()) + 0.3 * others / max(1, others.sum())
        self._traveller.habits = Habits(np.cumsum(weights).tolist(), self._reflexes(knowledge))

    def _reflexes(self, knowledge: Knowledge) -> list[tuple[int, list[tuple[int, frozenset[str]]]]]:
        """Return the rules that gain a lasting thing, for nothing or for the first time."""
        evidence, found = knowledge.evidence, []
        names = list(evidence.variables)
        for each in knowledge.findings:
            variable, requires = evidence.variables[each.object], each.proof.required
            is_gain = each.change not in (DOWN, MOVED, *ABSENT) and not is_cell(each.change)
            is_lasting = each.object not in (*knowledge.roles.places, EPISODE) and (
                variable.numbers is not None or each.object not in knowledge.roles.passing
            )
            if not (is_gain and is_lasting and requires and each.chance > 0.25):
                continue
            wanted = each.can_change
            if variable.numbers is None or any(
                is_had(c.fact) for c in requires if c.variable.name in used_up(evidence, each)
            ):
                wanted = np.arange(len(wanted)) == variable.codes[0]
            needs = [*((c.variable, c.allowed) for c in requires), (variable, wanted)]
            needs.sort(key=lambda need: need[1].mean())
            found.append(
                (
                    each.action,
                    [
                        (names.index(v.name), frozenset(np.array(v.values)[ok].tolist()))
                        for v, ok in needs
                    ],
                )
            )
        return found

    def is_exhausted(self) -> bool:
        history = self._history
        while self._oldest < history.n_states and not history.is_open(self._oldest):
            self._oldest += 1
        if self._oldest < history.n_states:
            return False
        quiet = max(
            _QUIET_STEPS,
            _QUIET_TRIES * (1 + 4 * self._is_noisy) * history.n_states * len(self._moves),
        )
        return not self._traveller.is_stochastic or self._traveller.steps > self._last_find + quiet

    def explore(self, size: int, budget: int) -> None:
        """Play a round of errands."""
        history = self._history
        self._take_in()
        fresh = [self._fresh.popleft() for _ in range(min(size // 2, len(self._fresh)))]
        untried = self._untried_states(max(1, round(size * 0.75 * (1 - min(1, 4 * self._novelty)))))
        picked = self._archive.pick(max(1, size - len(fresh) - len(untried)), self._rng)
        visits = [
            *((state, self._tries(state), 4) for state in fresh),
            *((state, self._tries(state), 4) for state in untried),
            *(
                (state, [] if is_place else self._tries(state), _WANDER)
                for state, is_place in picked
            ),
        ]
        ways = [self._way_to(state) for state, _, _ in visits]
        errands = [
            Errand(history.node[way[0]], [history.via_action[s] for s in way[1:]], tries, wander)
            for way, (_, tries, wander) in zip(ways, visits, strict=True)
        ]
        errands += self._repeats([state for state, _ in picked])
        for way, errand, nodes in zip(
            ways, errands, self._traveller.run(errands, budget), strict=False
        ):
            if nodes and errand.script:
                path = history.path(nodes[-1])[history.depth[errand.node] :]
                astray = [s for s, n in zip(way, path, strict=False) if history.state[n] != s]
                self._unsure.update(astray[:1])
                self._misses, self._hits = self._misses + bool(astray), self._hits + (not astray)
        self._fresh.extend(s for s in fresh if history.is_open(s) and self._rng.random() < 0.95)

    def _repeats(self, states: list[int]) -> list[Errand]:
        """Try one action again and again, from a state's latest node so that its chance is new."""
        history, rng = self._history, self._rng
        share = self._traveller.is_stochastic * (0.03 + 0.9 * (not self._untried_states(1)))
        nodes = [history.latest[state] for state in states if rng.random() < share]
        actions = np.flatnonzero(~self._moves if not self._moves.all() else self._moves)
        return [
            Errand(node, tries=[int(rng.choice(actions))] * _WANDER)
            for node in nodes
            if history.depth[node] < history.depth[history.node[history.state[node]]] + 10 * _WANDER
        ]

    def _take_in(self) -> None:
        history, facts = self._history, self._history.facts
        states = np.unique(np.array(history.touched, int))
        history.touched.clear()
        reopened = [
            state for state in states[states < self._oldest].tolist() if history.is_open(state)
        ]
        self._oldest = min(reopened, default=self._oldest)
        found = self._archive.add(states) if len(states) else 0
        self._novelty += 0.1 * (bool(found) - self._novelty)
        if history.n_states > self._n_states:
            self._last_find, self._n_states = self._traveller.steps, history.n_states
        rows = history.rows(states)
        for fact in range(self._n_facts, len(facts.values)):
            entity, value = facts.entities[fact], facts.values[fact]
            holders = states[rows[:, entity] == fact]
            if len(holders) and len(facts.tables[entity]) <= _MAX_FRESH and not is_cell(value):
                self._fresh.extend({int(holders[0])} - set(self._fresh))
        self._n_facts = len(facts.values)

    def _untried_states(self, number: int) -> list[int]:
        history, found = self._history, list[int]()
        for state in range(self._oldest, min(history.n_states, self._oldest + 50 * number)):
            if history.is_open(state) and len(found) < number:
                found.append(state)
        return found

    def _tries(self, state: int) -> list[int]:
        """Return its untried actions, with those that lead away last."""
        tried = self._history.tried[state]
        order = np.argsort(self._rng.random(len(self._moves)) + 0.8 * self._moves).tolist()
        return [action for action in order if not tried >> action & 1]

    def _way_to(self, state: int) -> list[int]:
        """Return the states of a shortcut to play, from one whose own node is as near as any."""
        history, way = self._history, [state]
        is_trusted = self._misses < 10 + self._hits or self._rng.random() < 0.01
        while is_trusted and state != ROOT and state not in self._unsure:
            if history.depth[history.node[state]] <= history.distance[state] + 2:
                break
            way.append(state := history.via[state])
        is_shorter = (
            history.depth[history.node[state]] + len(way) < history.depth[history.node[way[0]]]
        )
        return way[::-1] if is_shorter else way[:1]
