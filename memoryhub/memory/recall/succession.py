"""Judge whether a later statement takes an earlier one's place. It touches no database, and calls no model.

An inference model alone will not do: it finds “speaks German” to contradict “speaks Portuguese”, and “quit smoking” not
to contradict “smokes”. So its verdict is weighed with the wording, whose patterns are English and Chinese.
"""

import re
from dataclasses import dataclass

from memoryhub.harness.folding import fold
from memoryhub.lib.text.terms import key_terms

# The least cosine at which two statements are compared, are on one topic, and are on one point.
RELATED, ALIKE, CLOSE = 0.18, 0.33, 0.5
LIKELY, SURE = 0.6, 0.9


def _words(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{english})\b|{chinese}")


_CHANGE = _words(
    "now|nowadays|these days|no longer|any ?more|instead|actually|from here on|going forward|in favou?r of|moved"
    "|relocated|switched|swapped|changed|replaced|migrat(?:ed|ing)|upgraded|downgraded|transferred|traded|quit|stopped"
    "|(?:gave|given) up|dropped|ditched|cancell?ed|scrapped|closed|sold|left|resigned|retired|promoted|graduated"
    "|divorced|married|broke up|postponed|rescheduled|pushed|cut (?:down|back)|(?:gone|went) (?:off|up|down)"
    "|decided|settled on|paid off|recovered|new",
    "现在|如今|已经|不再|改|换|搬|戒|辞|退|卖了|取消|转到|调到|升|涨|降|以后|后来|变了|不.{1,8}了",
)
_ADDITION = _words("also|too|as well|another|second|in addition|besides", "也|还有|还会|还养|另|又养|又买")
_CHOICE = _words(
    "prefer(?:s|red|ence)?|favou?rites?|favou?rs|rather|best|most|ideal|of choice|go-to|wants?|only|better",
    "最|更|首选|偏好|希望|只|宁愿",
)
# What people have or do several of at once, and what is over and stays true.
_SEVERAL = _words(
    "speaks?|learning|collects?|supports?|follows?|mentors?|grows?|owns?|plays?|takes?|knows?|volunteers?|subscribes?"
    "|celebrates?|member|citizen|allergic|afraid|saving|going to|visit(?:s|ed|ing)|enjoys?|loves?|hates?|likes?"
    "|(?:has|have|keeps?) an?|had|lived|worked|studied|went",
    "会|过敏|收藏|养了|有一|去过|喜欢|爱好|用.+[看听写做]",
)
# “My rent is”, “Delivery address:”, “我的手机号是”: what is named holds one value.
_SLOT = re.compile(r"(?:my|our|the|.+?['’]s) (.+?) (?:is|are) |([^:]+): |.+?的(.+?)[是叫为在]")
# And so do these, where two statements begin alike up to them.
_ONE_AT_A_TIME = re.compile(
    r".*?(?:\b(?:works? (?:as|at|for)|lives? (?:in|at)|drives?|weighs?|reports? to|earns?) |住在)"
)
_NAME = re.compile(r"(?!(?:I|My|We|Our)\b)(The user|[A-Z][\w-]+|用户)(?:['’]s |的| |(?<=户))(?=.)")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")


@dataclass(frozen=True)
class Verdict:
    # Whether the earlier statement is replaced, and not just in doubt.
    is_clear: bool
    reason: str


def without_shared_name(one: str, other: str) -> tuple[str, str]:
    """The statements without a name that both begin with, which would make any two of them alike."""
    first, second = _NAME.match(one), _NAME.match(other)
    if first and second and first[1] == second[1]:
        return one[first.end() :], other[second.end() :]
    return one, other


def judge(earlier: str, later: str, *, similarity: float, contradiction: tuple[float, float]) -> Verdict | None:
    """What the later statement does to the earlier, or None if both can be true.

    `contradiction` is the chance that the model gives it, with the two in either order. Their `similarity` is at least
    `RELATED`.
    """
    earlier, later, (weaker, stronger) = fold(earlier), fold(later), sorted(contradiction)
    slots, tells_of_change = (_slot(earlier), _slot(later)), bool(_CHANGE.search(later))
    are_choices = _CHOICE.search(earlier) and _CHOICE.search(later)
    if _ADDITION.search(later) or (_are_apart(*slots) and not (are_choices and similarity >= CLOSE)):
        return None
    is_sure = weaker >= SURE and similarity >= CLOSE
    if tells_of_change and (similarity >= ALIKE or stronger >= SURE or _share_a_word(earlier, later)):
        return Verdict(is_sure, "The later entry tells of a change.")
    opening = _ONE_AT_A_TIME.match(earlier)
    if (slots[0] and slots[0] == slots[1]) or (opening and later.startswith(opening[0])):
        return Verdict(is_sure, "The later entry gives the same thing another value.")
    if _CHOICE.search(later) and (
        (are_choices and weaker >= LIKELY) or similarity >= (ALIKE if stronger >= LIKELY or are_choices else CLOSE)
    ):
        return Verdict(False, "The later entry states another preference.")
    if earlier != later and _NUMBER.sub("0", earlier) == _NUMBER.sub("0", later) and weaker >= LIKELY:
        return Verdict(False, "The later entry gives another number.")
    adds_up = _SEVERAL.search(earlier) and _SEVERAL.search(later)
    if not adds_up and ((weaker >= SURE and similarity >= ALIKE + 0.1) or (stronger >= LIKELY and similarity >= CLOSE)):
        return Verdict(False, "The later entry seems to contradict it.")
    return None


def _share_a_word(one: str, other: str) -> bool:
    """After the first, which may be a name. Chinese characters are shared by chance."""
    terms, others = ({*key_terms(text.partition(" ")[2])} for text in (one, other))
    return any(map(str.isascii, (terms & others) - {"user"}))


def _slot(statement: str) -> frozenset[str]:
    found = _SLOT.match(statement)
    return frozenset(key_terms(found[found.lastindex or 0])) - {"user"} if found else frozenset()


def _are_apart(one: frozenset[str], other: frozenset[str]) -> bool:
    """“Work email” and “personal email” each have a word of their own. Chinese is split too finely to tell so."""
    return bool(one - other and other - one) and all(map(str.isascii, one | other))
