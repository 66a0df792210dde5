"""Which skills' descriptions compete for the same requests.

Two descriptions are compared by their words alone. So it needs no embedder, and no third skill changes the answer.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from memoryhub.lib.text.terms import telling_terms
from skills.models import Version

# Of the shorter description's words. Measured on the shorter, so that a draft cannot hide a claim in a long one.
LEAST_SHARE = 0.4
LEAST_WORDS = 3
# Descriptions of any subject have these.
_BOILERPLATE = telling_terms(
    "use used using skill user users ask asks want wants need needs request requests question questions answer "
    "answers help helps handle handles task tasks trigger triggers include including also agent work create"
)
# These go before the text is split, or the pairs of characters that straddle them would stay.
_CHINESE_BOILERPLATE = re.compile("当?用户|时?使用|技能|请求|问题|回答|帮助|处理|任务|需要|适?用于")


@dataclass(frozen=True)
class Overlap:
    """A live version that competes with a draft, and the share of the shorter description's words that both have."""

    version: Version
    share: float
    has_trigger_probes: bool


def shared_share(first: str, second: str) -> float:
    """The share of the shorter description's telling words that the other has too. A word or two are chance."""
    fewer, more = sorted((_words(first), _words(second)), key=len)
    shared = len(fewer & more)
    return shared / len(fewer) if shared >= LEAST_WORDS or shared == len(fewer) > 1 else 0


@lru_cache(maxsize=2048)
def _words(description: str) -> frozenset[str]:
    return frozenset(telling_terms(_CHINESE_BOILERPLATE.sub(" ", description)) - _BOILERPLATE)
