"""The confidence test that keeps sampling noise in observed counts from passing for control.

The sensor is put as yes-or-no questions. Going backward from the last step, each state gets the
chance of each "yes" and its standard error. Control is established where two actions differ by
more than their errors allow, or where an action can lead to a state in which it is established.
"""

import itertools
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from toolscape.empowerment.arrays import Bools, Floats, Ints, renumber
from toolscape.empowerment.backward import Predecessors
from toolscape.empowerment.graph import MISSING, NOISY
from toolscape.empowerment.threads import kernel

RISK = 0.001
"""The chance of finding control anywhere, at any horizon, in a channel that has none."""
LONGEST_DELAY = 32
"""The most steps between an action and an effect that the test can attribute to it."""
REPEATS = 60
"""An action that repeated its outcome this often, and never failed to, is taken as certain."""

_QUESTIONS = 24
_NO_PLAN, _NO_CONTROL, _CONTROL = 0, 1, 2


class Evidence:
    def __init__(self, predecessors: Predecessors) -> None:
        self.predecessors = predecessors
        self.channel = channel = predecessors.channel
        graph = channel.graph
        assert graph.counts is not None
        shape = graph.pair_tools.shape
        seen = np.bincount(graph.outcome_pairs(), graph.counts, graph.pair_tools.size)
        seen = seen.reshape(shape)
        seen[graph.terminal] = 0
        varies = graph.successors == NOISY
        uses = (graph.pair_tools.astype(np.int64) + 1) * graph.n_actions + np.arange(shape[1])
        steady = np.bincount(uses.ravel(), varies.ravel())[uses] == 0
        # A steady action's pairs pool their repeats, but states where chance is at work pool
        # apart: that an action is steady elsewhere says little about them.
        pools = 2 * uses + varies.any(axis=1, keepdims=True)
        repeats = np.bincount(pools.ravel(), np.maximum(seen - 1, 0).ravel())[pools] * steady
        self._samples = np.maximum(seen, repeats + 1)
        self._samples[graph.terminal] = np.inf
        doubted = (channel.successors != MISSING) & (repeats < REPEATS) & ~graph.terminal[:, None]
        self.steps_to_doubt = predecessors.steps_to(doubted.any(axis=1))
        """Plans no longer than this meet only certain pairs."""

    def has_control(self, horizon: int) -> Bools:
        if horizon > LONGEST_DELAY:
            return self.latency() <= horizon
        return next(itertools.islice(self._verdicts(), horizon - 1, None))

    def latency(self) -> Floats:
        """Return the first horizon at which each state's control is established, or inf."""
        latency = np.full(self.channel.graph.n_states, np.inf)
        hopeless = np.isinf(self.predecessors.steps_to_change())
        for step, control in enumerate(self._verdicts(), 1):
            latency[control & np.isinf(latency)] = step
            if (hopeless | np.isfinite(latency)).all():
                return latency
        return np.minimum(latency, LONGEST_DELAY + self.predecessors.steps_to(control))

    def _verdicts(self) -> Iterator[Bools]:
        channel, graph = self.channel, self.channel.graph
        answers = _answers(channel.sensor)
        moments = np.zeros((2, graph.n_states, 2, answers.shape[1]))
        moments[0, :, 0] = answers
        verdicts = np.full((2, graph.n_states), _NO_CONTROL, dtype=np.int8)
        choices = (channel.successors[~graph.terminal] != MISSING).sum(axis=1)
        n_tests = max(1, int((choices * (choices - 1)).sum()) // 2) * answers.shape[1]
        for step in range(1, LONGEST_DELAY + 1):
            # The steps' shares 1 / (k (k + 1)) sum to 1, so one test serves every horizon.
            z = -NormalDist().inv_cdf(RISK / (2 * n_tests * step * (step + 1)))
            old, new = 1 - step % 2, step % 2
            _test_step(
                channel.successors,
                graph.offsets,
                graph.targets,
                graph.probabilities,
                self._samples,
                z,
                moments[old],
                verdicts[old],
                moments[new],
                verdicts[new],
            )
            yield verdicts[new] == _CONTROL


def _answers(sensor: Ints) -> Ints | Bools:
    """Return each state's answers to "is it this value?", or for many values to random splits."""
    values, codes = renumber(sensor)
    if len(values) <= _QUESTIONS:
        return codes[:, None] == np.arange(1 if len(values) == 2 else len(values))
    n_bits = max(_QUESTIONS, len(values).bit_length())
    words = np.random.default_rng(0).choice(1 << n_bits, len(values), replace=False)
    return (words[codes, None] >> np.arange(n_bits)) & 1


@kernel
def _test_step(
    successors: Ints,
    offsets: Ints,
    targets: Ints,
    probabilities: Floats,
    samples: Floats,
    z: float,
    old: Floats,
    old_verdicts: Ints,
    new: Floats,
    verdicts: Ints,
) -> None:
    """`old` and `new` hold means and standard errors, shape (states, 2, questions)."""
    n_states, n_actions = successors.shape
    n_questions = old.shape[2]
    scratch = np.zeros((3, n_actions, n_questions))
    means, variances, inherited = scratch[0], scratch[1], scratch[2]
    valid = np.zeros(n_actions, dtype=np.int64)
    for state in range(n_states):
        n_valid, control = 0, False
        for action in range(n_actions):
            if successors[state, action] != MISSING:
                pair = state * n_actions + action
                least, most = _CONTROL, _NO_PLAN
                for row in range(offsets[pair], offsets[pair + 1]):
                    verdict = old_verdicts[targets[row]]
                    least, most = min(least, verdict), max(most, verdict)
                if least != _NO_PLAN:
                    control |= most == _CONTROL
                    valid[n_valid] = action
                    n_valid += 1
        for i in range(0 if control else n_valid):
            pair, n = state * n_actions + valid[i], samples[state, valid[i]]
            for question in range(n_questions):
                mean = square = error = 0.0
                for row in range(offsets[pair], offsets[pair + 1]):
                    value = old[targets[row], 0, question]
                    mean += probabilities[row] * value
                    square += probabilities[row] * value * value
                    # Later errors may be fully correlated, so they add up plainly.
                    error += probabilities[row] * old[targets[row], 1, question]
                # As in Wilson's interval, few samples cannot show that a variance is small.
                variance = min(0.25, max(square - mean * mean, 0.0) + z * z / (2 * n)) / n
                means[i, question], variances[i, question] = mean, variance
                inherited[i, question] = error
                for j in range(i):
                    allowed = np.sqrt(variance + variances[j, question])
                    allowed += error + inherited[j, question]
                    control |= abs(mean - means[j, question]) > z * allowed + 1e-12
                error += np.sqrt(variance)
                if i == 0 or error < new[state, 1, question]:
                    new[state, 0, question], new[state, 1, question] = mean, error
        verdicts[state] = _CONTROL if control else _NO_CONTROL if n_valid else _NO_PLAN
