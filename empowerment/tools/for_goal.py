"""Choosing tools for one goal from one state, exactly: the best alone, or else the best set."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from toolscape.empowerment.common.arrays import Bools
from toolscape.empowerment.graph import BODY, Entity, StateGraph
from toolscape.empowerment.planning.goals import Goal, winning_outcomes
from toolscape.empowerment.planning.planner import FAILURE, Plans, is_needed, is_sure
from toolscape.empowerment.results import GoalChoice
from toolscape.empowerment.tools.chains import ChainStart
from toolscape.empowerment.traversal.backward import Predecessors


def choose_for_goal(graph: StateGraph, goal: Goal, state: int, plans: Plans) -> list[GoalChoice]:
    """Return every tool and the body, best first. A set is in order of use."""
    tools, costs = (*graph.tools, BODY), plans.costs[state]
    if not costs.any():
        return [
            GoalChoice(t, 1.0, 0.0, 1.0, t == BODY, 0, False) for t in (BODY, *sorted(graph.tools))
        ]
    is_change = [*goal.clauses] == [{goal.objects[0]: None}]
    needs = ChainStart(graph if is_change else _seeing(graph, goal, state), state).needs.of(
        goal.objects[0]
    )
    fewest = [needs.from_start(tool) for tool in tools]
    risks = plans.risks[state].tolist()
    steps = (costs - FAILURE * plans.risks[state]).tolist()
    # What changes by itself is no tool's doing, nor the body's.
    able = np.array(
        [risk < 1 and not (is_change and n is None) for risk, n in zip(risks, fewest, strict=True)]
    )
    chosen: Bools = is_needed(np.where(able, costs, 2 * costs.max() + FAILURE)) & able
    behind = np.where(chosen, 0, costs + FAILURE * ~able)
    sets = () if able.any() else needs.tool_sets().sets
    for order, tool in enumerate(sets[0].tools if sets else ()):
        place = tools.index(tool)
        chosen[place], behind[place] = True, order
        steps[place], risks[place] = sets[0].steps, 1 - sets[0].chance
    choices = [
        GoalChoice(
            tool,
            (risk < 1) / max(steps[place] + FAILURE * risk, 1),
            steps[place] if risk < 1 else None,
            1.0 if is_sure(np.asarray(risk)) else 1 - risk,
            bool(chosen[place]),
            fewest[place],
            tool in needs.needed,
            bool(sets and chosen[place]),
        )
        for place, (tool, risk) in enumerate(zip(tools, risks, strict=True))
    ]
    return [
        choices[place] for place in sorted(range(len(tools)), key=lambda p: (behind[p], tools[p]))
    ]


def hopeful_states(graph: StateGraph, goal: Goal | None) -> Bools:
    """Mark the states from which a goal, as set at the start, or else a win, can be reached."""
    if goal is None:
        goals = np.zeros(graph.n_states, dtype=bool)
        goals[graph.targets[winning_outcomes(graph)]] = True
    else:
        joint = goal.joint_in(graph)
        goals = goal.is_met(joint, int(joint[graph.starts[0] if len(graph.starts) else 0]))
    return np.isfinite(Predecessors.of(graph).steps_to(goals))


def _seeing(graph: StateGraph, goal: Goal, state: int) -> StateGraph:
    """Return the graph in which the goal's first object says only whether the goal is met."""
    joint = goal.joint_in(graph)
    met = Entity(goal.is_met(joint, int(joint[state])).astype(np.int32), ("unmet", "met"))
    return replace(graph, entities={goal.objects[0]: met})
