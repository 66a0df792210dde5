"""Quick runs of the simulations in `benchmarks/live_failures.py`."""

import pytest

from benchmarks.live_failures import delays, false_notices, notices


@pytest.mark.parametrize(("rate", "months"), [(0.01, 20), (0.1, 8), (0.5, 2)])
def test_a_steady_skill_raises_no_notice_in_these_months(rate, months):
    assert false_notices(rate, months=months) <= 0.05


def test_three_times_the_failures_are_mostly_noticed_soon():
    assert sum(delay <= 150 for delay in delays(0.1, 0.3, months=100)) >= 90


@pytest.mark.parametrize(
    ("stretches", "count"),
    [
        ([(500, 1)], 1),
        ([(2000, 0.4)], 1),
        ([(80, 1), (50, 0.05), (20, 1)], 2),
        ([(600, 0.4), (300, 0.05), (300, 0.4)], 2),
        ([(600, 0.3), (100, 1)], 2),
    ],
    ids=["an outage", "a lasting rise", "two outages", "a relapse", "worse still"],
)
def test_each_episode_gives_one_notice(stretches, count):
    assert [len(list(notices(seed, (1000, 0.05), *stretches))) for seed in range(3)] == [count] * 3
