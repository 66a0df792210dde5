"""Statistics for two arms tested on the same cases, and for rates in production.

A win is a case that only the candidate passes, and a loss one that only the baseline passes. `n` counts all
scored cases, those on which the arms agree included.
"""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from statistics import NormalDist

_NORMAL = NormalDist()


def sign_test(wins: int, losses: int) -> float:
    """The exact one-sided p-value: how often a fair coin would win at least this many times."""
    tosses = wins + losses
    ways = total = 1
    for lost in range(losses):
        ways = ways * (tosses - lost) // (lost + 1)
        total += ways
    return total / (1 << tosses)


def fisher_test(count: int, n: int, other_count: int, other_n: int) -> float:
    """Fisher's exact one-sided p-value: how often one of two equal groups would get at least `count` of the events."""
    events = count + other_count
    ways = sum(math.comb(n, each) * math.comb(other_n, events - each) for each in range(count, events + 1))
    return ways / math.comb(n + other_n, events)


def least_wins(alpha: float) -> int:
    """The fewest wins that a sign test finds significant at `alpha`, when there is no loss."""
    return math.ceil(-math.log2(alpha))


def gain_interval(wins: int, losses: int, n: int, confidence: float = 0.95) -> tuple[float, float]:
    """Tango's score interval for the candidate's pass rate minus the baseline's."""
    if n == 0:
        return -1.0, 1.0
    z = _NORMAL.inv_cdf((1 + confidence) / 2)
    # Swapping the arms mirrors the interval.
    return _lower_bound(wins, losses, n, z), -_lower_bound(losses, wins, n, z)


def is_non_inferior(wins: int, losses: int, n: int, *, margin: float, alpha: float = 0.05) -> bool:
    """Whether the cases rule out that the candidate's pass rate is lower by `margin` or more."""
    return n > 0 and _exceeds(wins, losses, n, gain=-margin, z=_NORMAL.inv_cdf(1 - alpha))


def cases_needed(wins: int, losses: int, n: int, *, alpha: float = 0.05) -> int | None:
    """About how many cases in all would make the gain significant, if wins and losses kept their rates."""
    if wins <= losses:
        return None
    if sign_test(wins, losses) <= alpha:
        return n
    # The normal approximation with continuity correction, (lead * d - 1) / sqrt(d) = z, solved for the
    # number d of cases on which the arms differ.
    lead = (wins - losses) / (wins + losses)
    z = _NORMAL.inv_cdf(1 - alpha)
    differing = math.ceil(((z + math.sqrt(z * z + 4 * lead)) / (2 * lead)) ** 2)
    differing = max(differing, least_wins(alpha), wins + losses + 1)
    return math.ceil(differing * n / (wins + losses))


def _exceeds(wins: int, losses: int, n: int, *, gain: float, z: float) -> bool:
    """Whether Tango's statistic for a true gain of `gain` is above `z`."""
    b = -(wins + losses) + (2 * n - wins + losses) * gain
    loss_rate = (math.sqrt(max(0, b * b + 8 * n * losses * gain * (1 - gain))) - b) / (4 * n)
    variance = n * (2 * loss_rate + gain * (1 - gain))
    return wins - losses - n * gain > z * math.sqrt(max(0, variance))


def _lower_bound(wins: int, losses: int, n: int, z: float) -> float:
    low, high = -1.0, (wins - losses) / n
    while high - low > 1e-12:
        middle = (low + high) / 2
        if _exceeds(wins, losses, n, gain=middle, z=z):
            low = middle
        else:
            high = middle
    return low


def rate_interval(count: int, n: int, confidence: float = 0.95) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    z = _NORMAL.inv_cdf((1 + confidence) / 2)
    centre, spread = count + z**2 / 2, z * math.sqrt(count * (n - count) / n + z**2 / 4)
    return max(0.0, (centre - spread) / (n + z**2)), min(1.0, (centre + spread) / (n + z**2))


def change_interval(subjects: Mapping[tuple[int, int, int, int], int], confidence: float = 0.95) -> tuple[float, float]:
    """An interval for the success rate after less the rate before.

    `subjects` says how many had each record: their successes and outcomes before, and then after.
    One subject's outcomes are alike, so the error is the jackknife's: how far the difference moves when each subject
    is left out. Agresti and Caffo's added success and failure, and a continuity correction, keep it wide enough when
    subjects or failures are few.
    """
    padded = Counter(subjects) + Counter([(1, 1, 0, 0), (0, 1, 0, 0), (0, 0, 1, 1), (0, 0, 0, 1)])
    centre, correction, moves = 0.0, 0.0, dict.fromkeys(padded, 0.0)
    for sign, successes, outcomes in ((-1, 0, 1), (1, 2, 3)):
        n = sum(record[outcomes] * count for record, count in padded.items())
        rate = sum(record[successes] * count for record, count in padded.items()) / n
        centre += sign * rate
        correction += 0.5 / sum(count for record, count in subjects.items() if record[outcomes])
        for record in padded:
            moves[record] += sign * (record[successes] - rate * record[outcomes]) / (n - record[outcomes])
    error = math.sqrt(sum(moves[record] ** 2 * count for record, count in padded.items()))
    reach = _NORMAL.inv_cdf((1 + confidence) / 2) * error + correction
    return max(-1.0, centre - reach), min(1.0, centre + reach)


def kappa(ratings: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Cohen's kappa: how far two raters agree beyond chance. None when chance alone would make them always agree."""
    n, one, other = len(ratings), Counter(a for a, _ in ratings), Counter(b for _, b in ratings)
    by_chance = sum(count * other[rating] for rating, count in one.items())
    agreed = sum(a == b for a, b in ratings)
    return (agreed * n - by_chance) / (n * n - by_chance) if by_chance < n * n else None
