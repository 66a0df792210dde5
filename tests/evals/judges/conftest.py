import pytest

from memoryhub.evals.judges import agreement
from tests.evals.judges.samples import add_judge, calibrate, label, pairs, script


@pytest.fixture
def few_pairs(team, monkeypatch):
    """Two pairs calibrate a judge, which spares each test a hundred calls."""
    monkeypatch.setattr(agreement, "LEAST_PAIRS", 2)
    script(team)
    label(team, pairs(2))


@pytest.fixture
def judge(team, few_pairs):
    judge = add_judge(team)
    calibrate()
    return judge
