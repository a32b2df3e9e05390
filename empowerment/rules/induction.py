"""Finding every rule that the evidence shows, and the tools that the rules require."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from toolscape.empowerment.common.arrays import Bools, Ints
from toolscape.empowerment.graph import OWN
from toolscape.empowerment.rules.book import DOWN, EPISODE, MOVED, OVER, UP, WON, Fact, is_had
from toolscape.empowerment.rules.conditions import (
    FEW_VALUES,
    ODDS_UNDER_CHANCE,
    Proof,
    Tries,
    prove,
)
from toolscape.empowerment.rules.conditions import log_likelihood as fit
from toolscape.empowerment.rules.evidence import ABSENT, RuleEvidence, Variable
from toolscape.empowerment.rules.roles import Roles

MAX_ALTERNATIVES = 4
MAX_GATES = 64
_NAMED_CELLS = 3
_SURE = 0.9
_ALWAYS = 3
_TELLING = 2
"""The successes to expect of a pair before their absence counts."""


@dataclass(frozen=True, eq=False)
class Finding:
    """A rule, with the evidence that it rests on."""

    object: str
    change: str
    action: int
    rows: Ints
    """Its successes."""
    proof: Proof
    can_change: Bools
    """Per value of the object: whether the change can be made from it."""
    is_alternative: bool = False
    """Whether it is one of several ways, each of which takes something that the others do not."""

    @property
    def chance(self) -> float:
        return float(np.mean(self.proof.inside.wins / self.proof.inside.tries))

    @property
    def requires(self) -> list[Fact]:
        return [condition.fact for condition in self.proof.required]


def find_rules(evidence: RuleEvidence, roles: Roles, depths: Ints) -> list[Finding]:
    """Return them in order of `depths`, which are the steps from a start to each row.

    Left out are plain walking, what happens whatever the agent does, and the changes of a passing
    entity, other than those that make something which walking cannot find.
    """
    found = list(_gates(evidence, roles))
    for name, variable in evidence.variables.items():
        if name in roles.places:
            continue
        for change, rows, can_change in _changes(evidence, variable):
            causes = _causes(evidence, roles, rows)
            if name in roles.passing:
                first = rows[depths[rows] == depths[rows].min()]
                is_new = can_change[variable.codes[evidence.starts]].all()
                causes = [
                    a
                    for a in causes
                    if is_new and not roles.moves[a] and a in evidence.taken[first]
                ]
            for action in causes if name != EPISODE or change == WON else ():
                its_rows = rows[evidence.taken[rows] == action]
                found += [
                    each
                    for each in _learn(evidence, roles, name, change, its_rows, can_change)
                    if name not in roles.passing or (each.chance >= _SURE and each.requires)
                ]
    for split in (_by_value, _by_tool):
        found = [way for each in found for way in split(evidence, roles, each)]
    return sorted(found, key=lambda each: (depths[each.rows].min(), each.action))


def changes_by_itself(evidence: RuleEvidence, roles: Roles, name: str) -> bool:
    changes = _changes(evidence, evidence.variables[name])
    return any(_is_widespread(evidence, roles, rows) for _, rows, _ in changes)


def _changes(evidence: RuleEvidence, variable: Variable) -> Iterator[tuple[str, Ints, Bools]]:
    """Yield each kind of change, its rows, and the values from which it can be made."""
    rows = evidence.changes[variable.name]
    before, after = variable.codes[evidence.sources[rows]], variable.codes[evidence.targets[rows]]
    if (numbers := variable.numbers) is not None:
        for change, signed in ((UP, numbers), (DOWN, -numbers)):
            if len(its_rows := rows[signed[after] > signed[before]]):
                # A number at its highest may be full, which is no failure. At its lowest it is.
                yield change, its_rows, (numbers < numbers.max()) | (change == DOWN)
        return
    codes = np.unique(after)
    if variable.is_cell[codes].sum() > _NAMED_CELLS:
        yield MOVED, rows[variable.is_cell[after]], np.ones(len(variable.values), bool)
        codes = codes[~variable.is_cell[codes]]
    for code in codes:
        yield variable.values[code], rows[after == code], np.arange(len(variable.values)) != code


def _is_widespread(evidence: RuleEvidence, roles: Roles, rows: Ints) -> bool:
    """Whether so many actions made the change that it must happen by itself."""
    made = np.bincount(evidence.taken[rows], minlength=len(evidence.actions)) > 0
    others = int(np.sum(made & ~roles.moves))
    if roles.moves.any():
        is_wide = (made & roles.moves).any() and 0 < others >= min(3, int(np.sum(~roles.moves)))
    else:
        is_wide = others > max(1, 0.75 * len(made))
    if not is_wide:
        return False
    # Still, it is the agent's doing if many actions fail to make it in the very same states.
    pairs, winners = (
        np.isin(evidence.pair_states, evidence.sources[rows], kind="table"),
        evidence.pairs[rows],
    )
    chance = evidence.counts[rows].sum() / evidence.pair_tries[pairs].sum()
    if evidence.is_noisy:
        pairs &= evidence.pair_tries * chance >= _TELLING
    has_won = np.bincount(winners, minlength=len(pairs)) > 0
    return bool(np.sum(pairs & ~has_won) <= 0.3 * max(pairs.sum(), evidence.is_noisy * len(rows)))


def _causes(evidence: RuleEvidence, roles: Roles, rows: Ints) -> list[int]:
    """Return the actions that make a change, or make it far oftener than it comes by itself."""
    n_actions = len(evidence.actions)
    wins = np.bincount(evidence.taken[rows], evidence.counts[rows], n_actions)
    if _is_widespread(evidence, roles, rows):
        tries = np.bincount(evidence.taken, evidence.counts, n_actions)
        expected = tries * (wins.sum() - wins) / (tries.sum() - tries).clip(1)
        wins[wins < 4 * expected + 10] = 0
    return np.flatnonzero(wins).tolist()


def _learn(
    evidence: RuleEvidence, roles: Roles, name: str, change: str, rows: Ints, can_change: Bools
) -> list[Finding]:
    action = int(evidence.taken[rows[0]])
    pairs = evidence.pairs[evidence.rows_of(action)]
    tried = slice(pairs[0], pairs[-1] + 1)
    wins = np.bincount(
        evidence.pairs[rows] - tried.start, evidence.counts[rows], pairs[-1] + 1 - tried.start
    )
    record = Tries(evidence.pair_states[tried], evidence.pair_tries[tried], wins.astype(np.float64))
    record = record.take(can_change[evidence.variables[name].codes[record.states]])

    def finding(part: Tries) -> Finding:
        its_rows = rows[np.isin(evidence.sources[rows], part.states)]
        proof = prove(evidence, part, roles.places)
        return Finding(name, change, action, its_rows, proof, can_change)

    whole = finding(record)
    ways = _alternatives(evidence, roles, whole.proof.inside)
    parts = [finding(record.take(np.isin(record.states, way) | (record.wins == 0))) for way in ways]
    if not parts or any(part.chance <= whole.chance for part in parts):
        return [whole]
    return [
        replace(part, proof=part.proof.with_proved(whole.requires), is_alternative=True)
        for part in parts
    ]


def _by_value(evidence: RuleEvidence, roles: Roles, finding: Finding) -> Iterator[Finding]:
    """Make `holding=axe|saw` a rule for each, as if they were two entities. They share a proof."""
    proof = finding.proof
    for slot in proof.required:
        variable, codes = slot.variable, np.flatnonzero(slot.allowed)
        is_list = slot.relation == "=" and 1 < len(codes) <= FEW_VALUES
        if not is_list or variable.name in (finding.object, *roles.passing):
            continue
        if variable.is_cell[codes].any() or not ABSENT.isdisjoint(slot.fact.values):
            continue
        for code in codes:
            one = replace(slot, allowed=np.arange(len(slot.allowed)) == code)
            required = [one if each is slot else each for each in proof.required]
            inside = proof.inside.take(~one.is_missing(proof.inside.states))
            rows = finding.rows[~one.is_missing(evidence.sources[finding.rows])]
            part = proof._replace(required=required, inside=inside)
            yield from _by_value(evidence, roles, replace(finding, rows=rows, proof=part))
        return
    yield finding


def _by_tool(evidence: RuleEvidence, roles: Roles, finding: Finding) -> Iterator[Finding]:
    """Learn a rule for each of the world's own tools, if it always takes one but not the same."""
    owners = np.array([OWN]) if evidence.owners is None else evidence.owners[finding.rows]
    if OWN in (tools := np.unique(owners)) or len(tools) == 1:
        yield finding
        return
    for tool in tools:
        rows = finding.rows[owners == tool]
        yield from _learn(evidence, roles, finding.object, finding.change, rows, finding.can_change)


def _alternatives(evidence: RuleEvidence, roles: Roles, record: Tries) -> list[Ints]:
    """Split the successes among a few facts, as for an axe or a saw, if nothing works without."""
    rest, ways = record, list[Ints]()
    variables = [each for name, each in evidence.variables.items() if name not in roles.passing]
    while rest.wins.any() and len(ways) < MAX_ALTERNATIVES and not record.is_sure:
        splits = [split for variable in variables for split in _splits(variable, rest)]
        if not splits:
            break
        has = max(splits, key=lambda split: split[0])[1]
        ways.append(rest.states[has & (rest.wins > 0)])
        rest = rest.take(~has)
    if rest.wins.any() or len(ways) < 2:
        return []
    wins, tries = record.wins.sum(), record.tries.sum()
    odds = fit(wins, tries - rest.tries.sum()) - record.fit()
    is_certain = evidence.is_complete and not evidence.is_noisy
    return ways if is_certain or odds >= ODDS_UNDER_CHANCE + len(ways) * math.log(20) else []


def _splits(variable: Variable, record: Tries) -> Iterator[tuple[float, Bools]]:
    """Yield the fit and the states of the entity's best fact under which the chance is higher."""
    codes = variable.codes[record.states]
    if variable.numbers is None:
        is_usable = ~variable.is_cell & np.array([v not in ABSENT for v in variable.values])
    else:
        codes = (variable.numbers > variable.numbers.min())[codes].astype(np.int32)
        is_usable = np.array([False, True])
    wins, tries = (np.bincount(codes, each, len(is_usable)) for each in (record.wins, record.tries))
    other_wins, other_tries = wins.sum() - wins, tries.sum() - tries
    is_usable &= wins * other_tries > other_wins * tries
    if is_usable.any():
        fits = np.where(is_usable, fit(wins, tries) + fit(other_wins, other_tries), -np.inf)
        yield float(fits.max()), codes == fits.argmax()


def _gates(evidence: RuleEvidence, roles: Roles) -> Iterator[Finding]:
    """Yield the moves that succeed only with something in hand, as into water with a boat."""
    if not roles.places:
        return
    rows = np.flatnonzero(roles.moves[evidence.taken])
    sources, targets = evidence.sources[rows], evidence.targets[rows]
    keys, is_made = evidence.taken[rows].astype(np.int64), np.zeros(len(rows), bool)
    for name in roles.places:
        place = evidence.variables[name]
        keys = keys * len(place.values) + place.codes[sources]
        is_made |= place.codes[sources] != place.codes[targets]
    if episode := evidence.variables.get(EPISODE):
        is_made &= ~episode.allowed_by(Fact(EPISODE, "=", (OVER,)))[episode.codes[targets]]
    gates = np.intersect1d(keys[is_made], keys[~is_made])
    for key in gates if len(gates) <= MAX_GATES else ():
        made = rows[is_made & (keys == key)]
        before, after = (evidence.values(s[made[0]]) for s in (evidence.sources, evidence.targets))
        name = next(name for name in roles.places if before[name] != after[name])
        anywhere = np.ones(len(evidence.variables[name].values), bool)
        for each in _learn(evidence, roles, name, after[name], made, anywhere):
            has = [f for f in each.requires if f.entity not in roles.passing and is_had(f)]
            if has and each.chance >= _SURE:
                yield each


def costs(evidence: RuleEvidence, finding: Finding) -> list[Fact]:
    """Return `wood>=2` where every success lowers wood by 2, and it is never below 0.

    The rule that it falls implies this, even if the action was never tried with less.
    """
    found = []
    for condition in (*finding.proof.required, *finding.proof.untested):
        variable, rows = condition.variable, finding.rows
        if condition.relation == ">=" and (numbers := variable.numbers) is not None:
            before, after = (
                numbers[variable.codes[s[rows]]] for s in (evidence.sources, evidence.targets)
            )
            if (cost := (before - after).min()) > 0 and len(rows) >= _ALWAYS:
                found.append(replace(condition, allowed=numbers >= numbers.min() + cost).fact)
    return list(dict.fromkeys(found))


def used_up(evidence: RuleEvidence, finding: Finding) -> list[str]:
    """Return the entities of the required facts that most successes lower or end."""
    found = [fact.entity for fact in costs(evidence, finding)]
    for condition in finding.proof.required:
        variable, targets = condition.variable, evidence.targets[finding.rows]
        is_lost = condition.is_missing(targets)
        if variable.numbers is not None and condition.relation == ">=":
            before = variable.numbers[variable.codes[evidence.sources[finding.rows]]]
            is_lost |= variable.numbers[variable.codes[targets]] < before
        is_own = variable.name == finding.object and variable.numbers is None
        is_absence = condition.relation == "<=" or condition.fact.values[0] in ABSENT
        if is_lost.mean() > 0.5 and not is_own and not is_absence:
            found.append(variable.name)
    return list(dict.fromkeys(found))
