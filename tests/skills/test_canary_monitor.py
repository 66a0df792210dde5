"""Quick runs of the simulations in `benchmarks/canaries.py`, and the cases that can be worked by hand."""

from statistics import median

import pytest

from benchmarks.canaries import FirstMonitor, Scenario, how_often
from skills.canary_monitor import STAKES, Monitor, Tally


def after(*batches):
    monitor = Monitor(margin=0.05)
    for batch in batches:
        monitor = monitor.after([batch])
    return monitor


@pytest.mark.parametrize(("share", "rate"), [(0.1, 0.2), (0.5, 0.2), (0.1, 0.8)])
@pytest.mark.parametrize("arrival", ["prompt", "the canary first", "the control first", "successes an hour late"])
def test_equal_arms_seldom_raise_an_alarm(arrival, share, rate):
    equal = Scenario(arrival, share, rate, rate, subjects=600, batch=30, canaries=100)

    assert how_often(equal.harm_shown_after(Monitor)) <= 0.05


@pytest.mark.parametrize(
    "arrival",
    ["failures an hour late", "failures late at random", "failures last", "the canary's failures last"],
)
def test_twice_the_failures_are_seldom_safe_however_late_they_come(arrival):
    doubled = Scenario(arrival, 0.5, 0.1, 0.05, subjects=3000, canaries=60)

    assert how_often(doubled.safety_shown_after(Monitor)) <= 0.05
    assert how_often(doubled.safety_shown_after(FirstMonitor)) > 0.5


def test_a_canary_at_the_margin_is_seldom_safe_and_an_equal_one_mostly_is():
    def safe(rate):
        return how_often(Scenario("prompt", 0.5, rate, 0.1, subjects=4000, canaries=60).safety_shown_after(Monitor))

    assert safe(0.15) <= 0.05
    assert safe(0.1) >= 0.9


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_prompt_harm_is_caught_nearly_as_soon_as_by_the_first_monitor(share):
    doubled = Scenario("prompt", share, 0.4, 0.2, batch=10, canaries=200)

    now, then = (median(doubled.harm_shown_after(rule)) for rule in (Monitor, FirstMonitor))

    assert now <= 1.2 * then < 1000


def test_one_failure_on_the_canary_by_hand():
    monitor = after(Tally(0.1, canary_failures=1, control_successes=9))

    # It pays 9 against the share. Against the rates it pays 9 too, and each success pays a ninth.
    assert monitor.evidence_of_harm == pytest.approx(1 + 9 * sum(STAKES) / 6)


def test_harm_shows_before_any_success_has_arrived():
    assert after(Tally(0.5, canary_failures=60, control_failures=20)).shows_harm


def test_a_canary_that_reports_only_failures_is_harmful():
    assert after(Tally(0.5, 0, 30, 27, 3)).shows_harm


@pytest.mark.parametrize("alone", [Tally(0.5, 9000, 1000), Tally(0.5, 0, 1000), Tally(0.5, 0, 0, 9000, 1000)])
def test_one_arm_alone_shows_nothing(alone):
    monitor = after(alone)

    assert (monitor.evidence_of_harm, monitor.evidence_of_safety, monitor.is_uneven) == (1, 1, True)


def test_a_canary_that_loses_a_fifth_of_its_subjects_in_silence_is_not_safe():
    assert after(Tally(0.5, 1800, 200, 1800, 200)).shows_safety
    assert not after(Tally(0.5, 1440, 160, 1800, 200)).shows_safety


def test_successes_alone_show_safety_once_none_can_be_missing():
    assert not after(Tally(0.5, 2000, 0, 2000, 0)).shows_safety
    assert after(Tally(0.5, 8000, 0, 8000, 0)).shows_safety
    assert after(Tally(0.5, 30, 0, 0, 30)).shows_safety


def test_a_head_start_of_the_canary_s_successes_is_no_evidence():
    assert after(Tally(0.5, 1200, 0, 1070, 0)).shows_safety
    assert not after(Tally(0.5, 1200), Tally(0.5, 0, 0, 1070)).shows_safety


def test_a_share_raised_in_a_worse_week_is_no_harm_and_in_a_better_one_hides_none():
    assert after(Tally(0.05, 95, 5, 1805, 95), Tally(0.5, 700, 300, 700, 300)).evidence_of_harm < 1
    assert after(Tally(0.1, 120, 80, 1260, 540), Tally(0.5, 890, 110, 950, 50)).shows_harm


@pytest.mark.parametrize("arrival", ["prompt", "the canary first", "failures last"])
def test_equal_arms_are_seldom_called_better(arrival):
    canaries = Scenario(arrival, 0.5, 0.2, 0.2, subjects=2000, canaries=40).gains()

    assert sum(map(bool, canaries)) <= 2


def test_the_interval_of_a_gain_holds_at_every_reading():
    canaries = Scenario("prompt", 0.5, 0.03, 0.43, subjects=600, canaries=20).gains()

    assert all(canaries)
    assert sum(any(not gain.low < 0.4 < gain.high for gain in gains) for gains in canaries) <= 1
    assert all(gains[-1].high - gains[-1].low < 0.3 for gains in canaries)
