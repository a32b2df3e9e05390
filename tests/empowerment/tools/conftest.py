import pytest

from toolscape.empowerment.tools import averages


@pytest.fixture
def small_budgets(monkeypatch):
    for name in ("WHOLE_BUDGET", "SAMPLE_BUDGET", "_CHEAP"):
        monkeypatch.setattr(averages, name, 0)
