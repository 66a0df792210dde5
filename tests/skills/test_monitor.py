import random
from statistics import median

import pytest

from skills.monitor import STAKES, Monitor

RUNS, SUBJECTS, SHARE = 1000, 4000, 0.1


def subjects_until_harm(dice, canary_fails, control_fails):
    """Read after every subject. A success stakes nothing on harm, so only failures need be played."""
    monitor = Monitor(margin=0.05)
    for subject in range(1, SUBJECTS + 1):
        on_canary = dice.random() < SHARE
        if dice.random() < (canary_fails if on_canary else control_fails):
            monitor = monitor.after(on_canary=on_canary, share=SHARE, failed=True)
            if monitor.shows_harm:
                return subject
    return None


def test_a_success_stakes_nothing_on_harm():
    for on_canary in (True, False):
        assert Monitor(0.05).after(on_canary=on_canary, share=SHARE, failed=False).harm == Monitor(0.05).harm


def test_at_most_5_percent_of_equal_canaries_raise_an_alarm():
    dice = random.Random(1)

    alarms = sum(subjects_until_harm(dice, 0.2, 0.2) is not None for _ in range(RUNS))

    print(f"False alarms: {alarms / RUNS:.1%}")
    assert 0 < alarms <= 0.05 * RUNS


def test_failures_rising_from_20_to_40_percent_are_stopped():
    dice = random.Random(2)

    stopped = [at for _ in range(RUNS) if (at := subjects_until_harm(dice, 0.4, 0.2))]

    print(f"Stopped: {len(stopped) / RUNS:.1%}, after a median of {median(stopped):.0f} subjects")
    assert len(stopped) >= 0.95 * RUNS


def test_one_failure_on_the_canary_by_hand():
    monitor = Monitor(0.05).after(on_canary=True, share=0.1, failed=True)

    # Z is 10, so harm pays 9 and safety loses its whole stake.
    assert monitor.evidence_of_harm == pytest.approx(1 + 9 * sum(STAKES) / 6)
    assert monitor.evidence_of_safety == pytest.approx(1 - sum(STAKES) / 6)


@pytest.mark.parametrize(("canary_fails", "least", "most"), [(0.2, 15, 20), (0.25, 0, 2)])
def test_safety_is_shown_for_an_equal_canary_and_not_for_one_at_the_margin(canary_fails, least, most):
    dice = random.Random(3)

    def is_ever_safe():
        monitor = Monitor(0.05)
        for _ in range(5000):
            on_canary = dice.random() < 0.5
            failed = dice.random() < (canary_fails if on_canary else 0.2)
            if (monitor := monitor.after(on_canary=on_canary, share=0.5, failed=failed)).shows_safety:
                return True
        return False

    assert least <= sum(is_ever_safe() for _ in range(20)) <= most
