"""A canary's sequential test. It is valid however often it is read.

Two gamblers bet on each subject's first outcome: one that the canary fails more often than the control, the other
that it fails no more often than a margin allows. Someone who is wrong cannot expect to gain, so the chance that they
ever multiply their stake by 20 is at most 5%.
"""

import math
from dataclasses import dataclass

STAKES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.7)
THRESHOLD = 20
_EVEN = (0.0,) * len(STAKES)


@dataclass(frozen=True)
class Monitor:
    margin: float
    # The logarithm of each gambler's wealth, at each stake.
    harm: tuple[float, ...] = _EVEN
    safety: tuple[float, ...] = _EVEN

    def after(self, *, on_canary: bool, share: float, failed: bool) -> "Monitor":
        """`share` is the chance that this subject had of getting the canary."""
        # Its mean is the canary's failure rate less the control's, whatever the share was.
        excess = failed / share if on_canary else -failed / (1 - share)
        return Monitor(
            self.margin,
            harm=_bet(self.harm, (1 - share) * excess),
            safety=_bet(self.safety, (self.margin - excess) / (1 / share - self.margin)),
        )

    @property
    def evidence_of_harm(self) -> float:
        return _mean_wealth(self.harm)

    @property
    def evidence_of_safety(self) -> float:
        return _mean_wealth(self.safety)

    @property
    def shows_harm(self) -> bool:
        return self.evidence_of_harm >= THRESHOLD

    @property
    def shows_safety(self) -> bool:
        return self.evidence_of_safety >= THRESHOLD


def _bet(wealth: tuple[float, ...], payoff: float) -> tuple[float, ...]:
    return tuple(held + math.log1p(stake * payoff) for held, stake in zip(wealth, STAKES, strict=True))


def _mean_wealth(wealth: tuple[float, ...]) -> float:
    return sum(math.exp(min(held, 700)) for held in wealth) / len(wealth)
