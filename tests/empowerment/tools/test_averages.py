"""State averages: whole, sampled and estimated."""

import numpy as np
import pytest

from reference import random_graph, random_noisy_graph, table_graph
from toolscape.empowerment.channel import Channel
from toolscape.empowerment.errors import LimitError, ToolscapeError
from toolscape.empowerment.measures import empowerment_values
from toolscape.empowerment.stochastic import budgeted as noisy
from toolscape.empowerment.tools.averages import average_empowerment


@pytest.mark.parametrize("make", [random_graph, random_noisy_graph])
def test_a_cheap_average_is_exact_and_brings_every_state(make):
    channel = Channel.of(make(3, n_states=30), ["box"], "hook")
    over = np.arange(30) % 3 == 0
    average = average_empowerment(channel, 3, over)
    expected = empowerment_values(channel, 3).value
    assert (average.method, average.estimate) == ("exact", False)
    assert average.value == pytest.approx(expected[over].mean())
    assert average.lower <= average.value <= average.upper <= average.lower + 1e-4
    np.testing.assert_array_equal(average.states, range(30))
    np.testing.assert_allclose(average.values.value, expected)
    with pytest.raises(ToolscapeError, match="no states"):
        average_empowerment(channel, 3, np.zeros(30, dtype=bool))


def test_a_sample_is_seeded_and_its_interval_covers_the_truth(small_budgets):
    channel = Channel.of(random_noisy_graph(1, n_states=1500, n_values=8), ["box"])
    over = np.arange(1500) % 4 > 0
    exact = empowerment_values(channel, 2).value
    samples = [average_empowerment(channel, 2, over, seed=seed) for seed in range(100)]
    truth = exact[over].mean()
    assert sum(each.lower <= truth <= each.upper for each in samples) >= 89
    assert np.mean([each.value for each in samples]) == pytest.approx(truth, abs=0.01)
    first = samples[0]
    assert first.estimate
    assert first.method.startswith("sample of 100 of ")
    assert average_empowerment(channel, 2, over).value == first.value != samples[1].value
    np.testing.assert_allclose(first.values.value, exact[first.states], atol=1e-4)


def test_an_average_past_the_budget_is_refused_or_bounded(monkeypatch):
    channel, over = Channel.of(random_noisy_graph(1, n_states=30), ["box"]), np.ones(30, dtype=bool)
    truth = average_empowerment(channel, 6, over).value
    monkeypatch.setattr(noisy, "STATE_BUDGET", 2500)
    monkeypatch.setattr(noisy, "_BEAM_RANGE", (1000, 1000))
    with pytest.raises(LimitError, match="estimate=True"):
        average_empowerment(channel, 6, over)
    rough = average_empowerment(channel, 6, over, estimate=True)
    assert (rough.method, rough.estimate) == ("bounds from a beam of plans", True)
    assert rough.lower <= truth <= rough.upper


def test_an_average_from_counts_says_so():
    graph = table_graph([[{0: 90, 1: 10}, {0: 10, 1: 90}]] * 2, [0, 1], counted=True)
    average = average_empowerment(Channel.of(graph), 1, np.ones(2, dtype=bool))
    assert (average.method, average.estimate) == ("observed counts", True)
    assert average.value == pytest.approx(0.531, abs=1e-3)
