"""Put the date after words such as “last Tuesday”, which mean another day each time they are read."""

import re
from datetime import date, timedelta

_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_DAYS = {"the day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_DAYS |= {"the day after tomorrow": 2, "前天": -2, "昨天": -1, "昨晚": -1, "今天": 0, "明天": 1, "后天": 2}
_DAYS |= {"大前天": -3, "大后天": 3}
_WEEKS = {"上上": -2, "上": -1, "本": 0, "这": 0, "下": 1, "下下": 2}
_RELATIVE = re.compile(
    # Not “the last Friday of the month”.
    rf"(?:\b(?<!the )(?P<way>last|next) (?P<weekday>{'|'.join(_WEEKDAYS)})\b(?! of\b)|\b(?P<count>\d{{1,3}}) days ago\b"
    # Not the 上 of 晚上, 早上 or 马上.
    rf"|(?<![晚早马])(?P<week>{'|'.join(_WEEKS)})个?(?:周|星期)(?P<number>[一二三四五六日天])"
    # Not in a name such as “USA Today”, nor across two words as in 以前天天 or 昆明天气.
    rf"|(?<![a-z以之目昆如])(?!(?-i:(?<=\w )[A-Z]))(?P<day>{'|'.join(_DAYS)})(?![a-z天]))(?! \(\d{{4}}-)",
    re.IGNORECASE | re.ASCII,
)


def with_dates(text: str, *, today: date) -> str:
    return _RELATIVE.sub(lambda found: f"{found[0]} ({today + timedelta(_days_from(today, found))})", text)


def _days_from(today: date, found: re.Match[str]) -> int:
    if found["way"]:
        ahead = (_WEEKDAYS.index(found["weekday"].lower()) - today.weekday()) % 7
        return ahead - 7 if found["way"].lower() == "last" else ahead or 7
    if found["week"]:
        return 7 * _WEEKS[found["week"]] + min("一二三四五六日天".index(found["number"]), 6) - today.weekday()
    return -int(found["count"]) if found["count"] else _DAYS[found["day"].lower()]
