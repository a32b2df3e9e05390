"""Which of the facts that rules require are tools, and what to call them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from toolscape.empowerment.rules.book import DOWN, EPISODE, Fact, is_had, says_open
from toolscape.empowerment.rules.conditions import Condition
from toolscape.empowerment.rules.evidence import ABSENT, RuleEvidence
from toolscape.empowerment.rules.induction import Finding, used_up
from toolscape.empowerment.rules.roles import Roles


def infer_tools(
    evidence: RuleEvidence, roles: Roles, findings: Sequence[Finding]
) -> dict[Finding, dict[str, Fact]]:
    """Return each rule's tools, with the fact of having each.

    A tool is a lasting thing that a rule for something else requires. A number that the rule uses
    up is a material instead, and neither a thing that lies somewhere nor an open door is in use.
    """
    materials = {
        name
        for each in findings
        for name in used_up(evidence, each)
        if evidence.variables[name].numbers is not None and len(evidence.variables[name].values) > 2
    }

    def among(conditions: Sequence[Condition], rule: Finding) -> list[Fact]:
        is_way = rule.object in (*roles.places, EPISODE)
        return [
            fact
            for condition in conditions
            if (fact := condition.fact).entity not in (rule.object, *roles.passing, *materials)
            and fact.relation != "<="
            and len(fact.values) == 1
            and (fact.relation == ">=" or fact.values[0] not in ABSENT)
            and not condition.variable.is_cell[condition.allowed].any()
            and not says_open(fact)
            and not _is_tally(evidence, rule, fact)
            and (is_had(fact) or not is_way or _is_slot(evidence, fact))
        ]

    facts = {each: among(each.proof.required, each) for each in findings}
    for each in findings:
        if each.is_alternative and not facts[each]:  # It takes one of these, so count them all.
            facts[each] = [*filter(is_had, among(each.proof.untested, each))]
    used = {fact for some in facts.values() for fact in some}
    used = {fact for fact in used if not _is_work_done(evidence, roles, facts, fact)}
    names = _names(evidence, used)
    return {each: {names[f]: f for f in some if f in used} for each, some in facts.items()}


def _is_tally(evidence: RuleEvidence, rule: Finding, fact: Fact) -> bool:
    """Whether it counts towards a win, which takes several or comes as it rises."""
    variable = evidence.variables[fact.entity]
    if rule.object != EPISODE or (numbers := variable.numbers) is None:
        return False
    before, after = (variable.codes[s[rule.rows]] for s in (evidence.sources, evidence.targets))
    return bool((~variable.allowed_by(fact)).sum() > 1 or (numbers[after] > numbers[before]).all())


def _is_slot(evidence: RuleEvidence, fact: Fact) -> bool:
    """Whether the entity can be empty, as a hand can."""
    return not is_had(fact) and not ABSENT.isdisjoint(evidence.variables[fact.entity].values)


def _is_work_done(
    evidence: RuleEvidence, roles: Roles, tools: Mapping[Finding, Sequence[Fact]], fact: Fact
) -> bool:
    """Whether it is like a dug pit: made by a tool out of nothing, and of use only on that spot."""
    variable = evidence.variables[fact.entity]
    makers = [
        each
        for each in tools
        if each.object == fact.entity
        and each.change != DOWN
        and len(evidence.where([fact], evidence.targets[each.rows]))
    ]
    if not makers or len(variable.values) > 2 or not all(tools[each] for each in makers):
        return False
    if any(set(used_up(evidence, each)) - {*roles.passing} for each in makers):
        return False
    spots = [
        [f for f in each.requires if f.entity in roles.passing]
        for each, its in tools.items()
        if fact in its
    ]

    def is_made_at(spot: Sequence[Fact], maker: Finding) -> bool:
        states = evidence.targets[maker.rows]
        return bool(spot) and len(evidence.where(spot, states)) == len(states)

    return all(any(is_made_at(spot, each) for each in makers) for spot in spots)


def _names(evidence: RuleEvidence, facts: Collection[Fact]) -> dict[Fact, str]:
    """`holding=axe` is the tool `axe`, and `key=carried` the tool `key`.

    Where a value would be taken for something else, as with `pick=stone` beside a count of stone
    or beside `sword=stone`, the tools of that entity are named by their whole facts.
    """
    kinds = defaultdict[str, set[str]](set)
    for fact in facts:
        if not is_had(fact):
            kinds[fact.entity].add(fact.values[0])
    slots = {
        name: set(evidence.variables[name].values) - ABSENT
        for name, values in kinds.items()
        if len(values) > 1 or _is_slot(evidence, Fact(name, "=", (*values,)))
    }
    counted = {
        name
        for name, each in evidence.variables.items()
        if each.numbers is not None and len(each.values) > 2
    }

    def name(fact: Fact) -> str:
        if is_had(fact) or fact.entity not in slots:
            return fact.entity
        others = counted.union(*(values for slot, values in slots.items() if slot != fact.entity))
        return fact.values[0] if others.isdisjoint(slots[fact.entity]) else str(fact)

    return {fact: name(fact) for fact in facts}
