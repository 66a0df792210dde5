"""Tell by a field's name, or by a label in text, that a value is a person's name, street address or birth date."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ahocorasick_rs import AhoCorasick, BytesAhoCorasick

from memoryhub.lib.budgets import check_time
from memoryhub.lib.files.decoding import storable
from memoryhub.lib.redaction.personal_details import (
    ADDRESS,
    BIRTH_DATE,
    HAN,
    MARKER,
    NAME,
    PersonalDetails,
    links,
    words_in,
)
from memoryhub.lib.redaction.redactor import within_json
from memoryhub.lib.text.dates import DATE

_KEY_CHARACTERS = 60
# By whether it is ASCII.
_SHORTEST_LABELLED = {True: len("fname:Al"), False: len("姓名：张伟")}
_ROLES = (
    "customer|passenger|guest|patient|recipient|contact|holder|cardholder|employee|traveler|traveller|person|people|"
    "member|user|buyer|caller|applicant|beneficiary|student|spouse|driver|attendee|consignee|payee"
)
_CHINESE_ROLES = "收件人|收货人|寄件人|联系人|乘机人|持卡人|入住人|乘客|旅客|客户|顾客|患者|用户"
# They are matched against a key in snake case, and so is what follows.
_KEYS = {
    NAME: re.compile(
        rf"(?:^|_)(?:(?:first|last|given|family|middle|full|maiden|nick|sur|fore|real|legal|preferred|{_ROLES}|"
        rf"billing|shipping)_?names?|[fl]name|name_on_card)$|(?:姓名|名字|姓氏|(?:{_CHINESE_ROLES})名称?)$|^[姓名]$"
    ),
    ADDRESS: re.compile(r"(?:^|_)(?:address(?:es)?|addr|street)(?:_?(?:lines?|name))?$|(?:地址|住址|街道)$"),
    BIRTH_DATE: re.compile(r"(?:^|_)(?:dob|birth_?(?:date|day)|date_?of_?birth|born)$|(?:出生日期|出生年月日?|生日)$"),
}
# What a person's record is under, or the tool that returns it. `orders_by_customer` returns no people.
_PERSON = re.compile(
    rf"(?:^|(?<!_by|_to|_of)(?<!_for)_)(?:{_ROLES}|billing|shipping)s?(?:_(?:details?|info|profile|address|by_\w+))?$"
    rf"|(?:{_CHINESE_ROLES})(?:信息|列表)?$"
)
# What may hold a name and nothing else.
_ROLE = re.compile(rf"(?:^|_)(?:{_ROLES})s?$|(?:{_CHINESE_ROLES})$")
_ONLY_OF_PEOPLE = re.compile(r"e_?mail(?:_address)?|gender|passport\w*|ssn|邮箱|性别|身份证号?")
# Keys that mean what the key above them means.
_PARTS = {
    NAME: re.compile(r"first|last|given|family|middle|full|text|value"),
    ADDRESS: re.compile(r"lines?|(?:house_)?number|unit|apartment|formatted|full|text|value|detail"),
    BIRTH_DATE: re.compile(r"year|month|day|date|value"),
}
# A text with none of these has no label. JSON may also name a person by their role, or spell Chinese in escapes.
_HINTS = ["name", "birth", "dob", "born", "addr", "street", "姓", "名", "址", "街道", "生日", "出生", "人"]
_TEXT_HINTS = AhoCorasick(_HINTS)
_JSON_HINTS = BytesAhoCorasick([each.encode() for each in (*_HINTS, *f"{_ROLES}|{_CHINESE_ROLES}".split("|"), "\\u")])
_FAMILY, _GIVEN = {"姓", "姓氏", "last_name", "family_name", "surname"}, {"名", "名字", "first_name", "given_name"}

_A_NAME = re.compile(r"(?=[^\W\d_])[^\d_@/:<>=(){}\[\]\\\n?!？！。]{1,100}")
# With one of these it is a message or a department, whatever its label.
_NO_NAME = re.compile(
    r"(?i)\b(?:is|are|be|not|must|this|your|please|enter|required|invalid|missing|field|name|successful|failed|"
    r"customer|support|service|team|sales|billing|department|bot|inc|ltd|llc|gmbh)\b|不能|必填|请|错误|成功|失败"
)
# The hundred commonest, and the first halves of the double ones.
_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任卢姚沈钟姜崔谭陆范汪廖石金韦贾夏"
    "付方邹熊白孟秦邱侯江尹薛闫段雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严莫孔向常汤康欧司诸張劉陳楊黃趙吳"
)
_CAPITALISED = r"[A-ZÀ-Þ](?:[^\W\d_]|['’-](?=[^\W\d_s])){0,40}"
_CHINESE_NAME = re.compile(f"[{HAN}]{{2,4}}")
_WHOLE_NAME = re.compile(rf"{_CAPITALISED}(?:\.? {_CAPITALISED}){{1,4}}|[{_SURNAMES}][{HAN}]{{1,3}}")
_AN_ADDRESS = re.compile(rf"(?!.*(?:@|://))(?=.*[^\W\d_])(?=.*(?:\w,? \S|[{HAN}])).{{3,300}}", re.DOTALL)
_PLACEHOLDERS = re.compile(
    r"(?i)n/?a|none|null|unknown|anonymous|str|string|text|required|optional|not \w+|test|user|guest|customer|admin|"
    r"assistant|agent|system|(?:first|last|full|your)? ?name|未知|匿名|未提供|无"
)
_REGION = re.compile(r".*[省市区县]")
_FORMS_OF_ADDRESS = ("先生", "女士", "小姐")

_LABEL = re.compile(r"(?:[A-Za-z_]{1,20} ){0,2}[\w]{1,30}\Z")
_LABEL_END = re.compile(
    r"""([A-Za-z_\d]{0,8}|[字址日期年月]{0,3})(?:\\?["'*]){0,2}(?: ?[:=：>是为]| is| on)[ *]{0,4}(?:\\?["'])?"""
)
_NEXT_LABEL = r"(?:First|Last|Middle|Date|DOB|Email|Phone|Address)\b"
_ENDS = rf"""(?=[ *]{{0,2}}(?:[\n\r,;.|()<"'\\，。；、（]|\Z| {_NEXT_LABEL})|(?<=[{HAN}])\s)"""
_IN_TEXT = {
    NAME: re.compile(
        rf"(?:{_CAPITALISED}(?:(?: [A-Z]\.)? (?!{_NEXT_LABEL}){_CAPITALISED}){{0,3}}"
        rf"|(?<![是为])[{HAN}]{{2,4}}|[{_SURNAMES}][{HAN}]{{1,3}}){_ENDS}"
    ),
    ADDRESS: re.compile(
        rf"\d{{1,6}}[A-Za-z]?(?: (?:[NSEW]\.|{_CAPITALISED}|\d+(?:st|nd|rd|th))){{1,5}}"
        rf"|[{HAN}]{{2,30}}\d[{HAN}\d-]{{1,30}}{_ENDS}"
    ),
    BIRTH_DATE: DATE,
}
_INTRODUCTION = re.compile(rf"(?<=\b[Mm]y )name is ({_CAPITALISED}(?: (?!I\b){_CAPITALISED}){{0,2}})")


def take_details(value: Any, details: PersonalDetails, *, tool: str = "") -> Any:
    """Add a JSON-like value's labelled details to `details`, and return it with markers in the fields that held them.

    A bare `name` is a tool's or a product's, unless the key above it, the `tool` that it came from or the fields
    beside it are a person's.
    """
    return _taken(value, details, _meaning(tool[-_KEY_CHARACTERS:])[0], None)


def _taken(value: Any, details: PersonalDetails, key: str, marker: str | None) -> Any:
    if isinstance(value, dict):
        return _taken_from_record(value, details, key, marker)
    if isinstance(value, list):
        return [_taken(item, details, key, marker) for item in value]
    if not marker and not isinstance(value, str):
        return value
    if marker and type(value) in (str, int) and _fits(marker, written := str(value).strip(), key):
        _learn(marker, written, details)
        return " ".join([NAME] * len(written.split())) if marker == NAME else marker
    is_long_enough = isinstance(value, str) and len(value) >= _SHORTEST_LABELLED[value.isascii()]
    if is_long_enough and _JSON_HINTS.find_matches_as_indexes(_lower(value).encode()):
        return within_json(value, lambda held: _taken(held, details, key, None), lambda text: _read(text, details))
    return value


def _taken_from_record(
    record: dict[str, Any], details: PersonalDetails, above: str, marker: str | None
) -> dict[str, Any]:
    check_time()
    taken, family, given = {}, "", ""
    for name, item in record.items():
        key, own = _meaning(name[-_KEY_CHARACTERS:])
        if marker and _PARTS[marker].fullmatch(key):
            own = marker
        elif key in ("name", "names", "display_name"):
            has_parts = isinstance(item, dict) and not {"first", "given", "family"}.isdisjoint(item)
            is_of_a_person = _is_person(above) or any(map(_is_only_of_people, record))
            # One word in lower case is a handle, such as `root`.
            is_handle = isinstance(item, str) and item.islower() and " " not in item
            own = NAME if has_parts or (is_of_a_person and not is_handle) else None
        elif not own and _is_role(key) and _are_whole_names(item):
            own = NAME
        if own == NAME and isinstance(item, str):
            family, given = item if key in _FAMILY else family, item if key in _GIVEN else given
        taken[name] = _taken(item, details, key, own)
    if family and given and _CHINESE_NAME.fullmatch(family + given):
        _learn(NAME, family + given, details)
    return taken


def _fits(marker: str, value: str, key: str) -> bool:
    """Not an `ip_address`, a repository's `full_name` or a schema's `"dob": "string"`."""
    if not value or _PLACEHOLDERS.fullmatch(value) or MARKER.fullmatch(value):
        return False
    if marker == NAME:
        # On its own, a user's name is a handle such as `root`.
        is_handle = key.replace("_", "").endswith(("username", "用户名")) and not _WHOLE_NAME.fullmatch(value)
        return bool(_A_NAME.fullmatch(value)) and len(value.split()) <= 8 and not (is_handle or _NO_NAME.search(value))
    if marker == ADDRESS:
        return bool(_AN_ADDRESS.fullmatch(value)) or "street" in key or key.endswith(("number", "unit", "apartment"))
    return len(value) <= 40 and any(map(str.isdigit, value))


def _learn(marker: str, value: str, details: PersonalDetails) -> None:
    if (marker, value) in details.values:
        return
    words = words_in(value)
    details.links |= {*words, *links(words)}
    details.values.add((marker, value))
    details.add(marker, value)
    for part in _shorter_forms(marker, value):
        details.add(marker, part)


def _shorter_forms(marker: str, value: str) -> Iterator[str]:
    if marker == NAME and _CHINESE_NAME.fullmatch(value):
        family = (len(value) + 1) // 2 if len(value) == 4 else 1
        yield from (value[family:], *(value[:family] + form for form in _FORMS_OF_ADDRESS))
    elif marker == ADDRESS:
        # A line with no number is a city or a country, which may also be where they travel.
        for line in filter(re.compile(r"\d").search, re.split(r"[,，\n]", value)):
            yield from (line, _REGION.sub("", line) if len(line) < 100 else "")
            if street := re.fullmatch(r" ?\d+\w? (\D+ \D+)", line):
                yield street[1]


def _read(text: str, details: PersonalDetails) -> str:
    """Learn from labels in prose, and in what is not quite JSON: a Python dict, XML, a result that was cut short."""
    for _, start, stop in _TEXT_HINTS.find_matches_as_indexes(_lower(text)):
        check_time()
        if introduction := _INTRODUCTION.match(text, start):
            _learn(NAME, introduction[1], details)
        elif (end := _LABEL_END.match(text, stop)) and (label := _LABEL.search(text, max(start - 30, 0), end.end(1))):
            key, marker = _meaning(label[0])
            marker = marker or (NAME if key.endswith("人") and _is_person(key) else None)
            if marker and (value := _IN_TEXT[marker].match(text, end.end())) and _fits(marker, value[0], key):
                _learn(marker, value[0], details)
    return text


@lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[str, str | None]:
    """A field's name as a key, and the marker for its value. `addressLine1` and `Address line 1` are `address_line`."""
    key = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower().rstrip("_0123456789")
    return key, next((marker for marker, keys in _KEYS.items() if keys.search(key)), None)


@lru_cache(maxsize=4096)
def _is_person(key: str) -> bool:
    return bool(_PERSON.search(key))


@lru_cache(maxsize=4096)
def _is_role(key: str) -> bool:
    return bool(_ROLE.search(key))


def _are_whole_names(value: Any) -> bool:
    names = value if isinstance(value, list) else [value]
    return all(isinstance(name, str) and _WHOLE_NAME.fullmatch(name) for name in names)


def _is_only_of_people(name: str) -> bool:
    key, marker = _meaning(name[-_KEY_CHARACTERS:])
    return marker == BIRTH_DATE or bool(_ONLY_OF_PEOPLE.fullmatch(key))


def _lower(text: str) -> str:
    """Every character keeps its position."""
    return storable(text).replace("İ", "i").lower()
