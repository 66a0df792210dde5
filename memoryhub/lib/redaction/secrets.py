"""Find credentials in text, offline and in linear time. Every pattern of a secret is here.

`locate_secrets` reports only formats that identify themselves, and only when they look random, since a false alarm
there rejects a version for good. Runs and logs lose whatever is merely likely to be a secret.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import merge

import re2

# A kind, its prefix, and the random part that follows.
_TOKENS = [
    ("Anthropic API key", r"sk-ant-[a-z]{3,5}\d\d-", r"[\w-]{32,}"),
    ("OpenAI API key", r"sk-(?:proj|svcacct|admin)-", r"[\w-]{32,}"),
    ("OpenRouter API key", r"sk-or-v1-", r"[0-9a-f]{64}"),
    ("OpenAI-style API key", r"sk-", r"[A-Za-z0-9]{32,}"),  # Also DeepSeek's and Qwen's.
    ("AWS access key", r"A[KS]IA", r"[A-Z0-9]{16}"),
    ("GitHub token", r"gh[pousr]_", r"[A-Za-z0-9]{36,}"),
    ("GitHub token", r"github_pat_", r"\w{60,}"),
    ("GitLab token", r"glpat-", r"[\w-]{20,}"),
    ("Slack token", r"(?:xox[abeprs]|xapp)-(?:\d+-)+", r"[A-Za-z0-9-]{24,}"),
    ("Slack webhook", r"hooks\.slack\.com/services/T\w+/B\w+/", r"[A-Za-z0-9]{24}"),
    ("Stripe live key", r"[sr]k_live_", r"[A-Za-z0-9]{24,}"),
    ("Google API key", r"AIza", r"[\w-]{35}"),
    ("Hugging Face token", r"hf_", r"[A-Za-z0-9]{34}"),
    ("npm token", r"npm_", r"[A-Za-z0-9]{36}"),
    ("PyPI token", r"pypi-AgE", r"[\w-]{60,}"),
    ("MemoryHub token", r"mh_", r"[\w-]{43}"),
    ("MemoryHub link", r"mh[ilr]_", r"[\w-]{43}"),  # An invitation, an install link or a password reset.
]
_SHORTEST = 20
# Every credential has 16 of these characters in a row, which is quick to see once they are all made alike.
_KEY_CHARACTERS, _UNBROKEN = bytes(bool(re.fullmatch(rb"[\w+/-]", bytes([byte]))) for byte in range(256)), b"\1" * 16
_SHAPES = [(kind, re.compile(f"{prefix}({body})".encode())) for kind, prefix, body in _TOKENS]

# A token starts a word. It may also follow an escape (`\nsk-…`) or a shell default (`${KEY:-sk-…}`).
_WORD_START = r"(?:^|[^\w-]|\\[nrt]|:-)"
_CANDIDATE = re2.compile(rf"{_WORD_START}((?:{'|'.join(prefix for _, prefix, _ in _TOKENS)})[\w-]{{16,}})".encode())
_AWS_SECRET = re2.compile(rb"(?i)secret_?access_?key\W{1,8}?([a-z0-9/+]{40})(?:[^a-z0-9/+]|$)")

_GAP = rb"""(?:[\s"',>]|\\+[nr])"""
_PRIVATE_KEY = re2.compile(
    rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
    rb"(?:%(gap)s+[A-Za-z-]+: [^\n\\]*)*"
    rb"(%(gap)s*[A-Za-z0-9+/]{40,}(?:%(gap)s*[A-Za-z0-9+/=])*)"
    rb"(%(gap)s*-----END [A-Z0-9 ]*-----)?" % {b"gap": _GAP}
)

_PLACEHOLDER_WORDS = ("example", "sample", "placeholder", "redacted", "dummy", "replace", "changeme", "your")
_PLACEHOLDER = re.compile(
    "|".join(
        [
            *(case(word) for word in _PLACEHOLDER_WORDS for case in (str.lower, str.title, str.upper)),
            *("abcdefg", "ABCDEFG", "AbCdEfG", "aBcDeFg", "1234567", r"(.)\1{7}", "xxxxx", "XXXXX"),
        ]
    ).encode()
)
_WORDS = re.compile(rb"(?:(?:[A-Z]?[a-z]{1,14}+|[A-Z]{1,14}+|)\d{0,4}+(?:[_-]|\Z)|(?!))++")


@dataclass(frozen=True, order=True)
class Secret:
    """Where a credential is: `text[start:end]`."""

    start: int
    end: int
    kind: str


def locate_secrets(text: str) -> Iterator[Secret]:
    """The credentials in the text, in order and without overlap."""
    if len(text) < _SHORTEST:
        return
    # Credentials are ASCII, and with one byte a character the offsets hold for the text too.
    data = text.encode("ascii", errors="replace")
    if _UNBROKEN not in data.translate(_KEY_CHARACTERS):
        return
    end = 0
    for secret in merge(_tokens(data), _aws_secrets(data), _private_keys(data)):
        if secret.start >= end:
            end = secret.end
            yield secret


def _tokens(data: bytes) -> Iterator[Secret]:
    for candidate in _CANDIDATE.finditer(data):
        start, end = candidate.span(1)
        for kind, shape in _SHAPES:
            if token := shape.fullmatch(data, start, end):
                if _looks_random(token[1]):
                    yield Secret(start, end, kind)
                break


def _aws_secrets(data: bytes) -> Iterator[Secret]:
    for match in _AWS_SECRET.finditer(data) if b"secret" in data.lower() else ():
        if _looks_random(match.group(1)):
            yield Secret(match.start(1), match.end(1), "AWS secret key")


def _private_keys(data: bytes) -> Iterator[Secret]:
    for match in _PRIVATE_KEY.finditer(data) if b"PRIVATE KEY" in data else ():
        body, footer = match.groups()
        # Documentation shows a first line and trails off. The shortest whole key, Ed25519, is one line.
        if len(body) >= (64 if footer else 256) and len(set(body)) > 20:
            yield Secret(match.start(), match.end(), "private key")


def _looks_random(body: bytes) -> bool:
    is_phrase = len(re.findall(rb"[_-]", body)) > 1 and _WORDS.fullmatch(body)
    return len(set(body)) >= 8 and not is_phrase and not _PLACEHOLDER.search(body)


@dataclass(frozen=True)
class Rule:
    """A pattern to redact. `marker` replaces its last matching group, or without one all of its match."""

    marker: str
    pattern: re.Pattern[str]
    hints: tuple[str, ...]
    confirm: Callable[[str], object]

    def find(self, text: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
        """Yield the start, end and marker of each confirmed match between two positions."""
        for match in self.pattern.finditer(text, start, end):
            group = match.lastindex or 0
            if self.confirm(match[group]):
                yield *match.span(group), self.marker


def rule(marker: str, pattern: str, *hints: str, confirm: Callable[[str], object] = bool) -> Rule:
    """Make a redaction rule. One of `hints` is in any text that it matches, and `confirm` may veto a match."""
    return Rule(marker, re.compile(pattern, re.ASCII), hints, confirm)


def _is_no_word(token: str) -> bool:
    return len(token) >= 20 or any(map(str.isdigit, token))


SECRET_NAME = r"(?i:passw(?:or)?d|passphrase|secret|token|(?:api|secret|access|private)[_-]?key|密码)"
_SECRET_HINTS = ("passw", "passphrase", "secret", "token", "key", "密码")
_BARE_VALUE = r"""[^\x00-\x20"'`&,;\\\x7f-\U0010ffff]"""
# `locate_secrets` passes over keys that are cut short or look made up. Here a false alarm costs little.
LIKELY_SECRETS = [
    rule(
        "[secret]",
        r"-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY-----(?:\s*+[A-Za-z\d+/=]{16,}+|(?!))++"
        r"(?:[\sA-Za-z\d+/=]{0,40}-----END [A-Z\d ]{0,40}-----)?",
        "private key",
    ),
    rule(
        "[secret]",
        r"(?<![\w-])(?:(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|xox[abeprs]-)[\w-]{16,}|A[KS]IA[A-Z\d]{16}\b)",
        *("sk-", "k_live_", "k_test_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "xox", "akia", "asia"),
        confirm=_is_no_word,
    ),
    rule("[secret]", r"(?<![\w-])eyJ[\w-]{5,}+\.[\w-]{2,}+\.[\w.-]*[\w-]", "eyj"),
    rule("[secret]", r"(?i)\bbearer {1,4}([\w.~+/-]{5,}[\w+/-]=*)", "bearer", confirm=_is_no_word),
    rule("[secret]", r"(?i)authorization\W{1,6}(?:basic|token) ([\w+/=-]{8,})", "authorization"),
    rule("[secret]", r"""://[^\s/:"]*+:([^\s/"]+)@""", "://"),
    rule(
        "[secret]",
        rf"""{SECRET_NAME}(?:\\?["'])? ?[:=] ?(?:\\?"([^"\n]{{0,255}}[^"\n\\])\\?"|'([^'\n]{{1,256}})')""",
        *_SECRET_HINTS,
    ),
    rule("[secret]", rf"{SECRET_NAME}=(?!=)({_BARE_VALUE}{{4,}})", *_SECRET_HINTS),
    rule("[secret]", rf"{SECRET_NAME}(?: ?[:=是] ?| is )({_BARE_VALUE}{{6,}})", *_SECRET_HINTS, confirm=_is_no_word),
]
# A log also holds addresses and headers. Nobody reads it for its words, so these are broad.
_IN_LOGS = [
    rule("[secret]", r"://[^\s:/@]*:([^\s/]+)(?=@)"),
    rule("[secret]", r"(?i)\b(?:mh[a-z]?_|sk-)[\w-]{16,}"),
    rule("[secret]", r"(?i)(?:/|%2F)(?:install|me|invitation|reset)(?:/|%2F)([\w-]{16,})"),
    rule("[secret]", r"(?i)\b(?:Bearer|Basic) ([\w.~+/=-]{8,})"),
    rule("[secret]", rf"{SECRET_NAME}[\"']?(?:=|: ?)('[^']*'|\"[^\"]*\"|[^\s&,]+)"),
    rule("[secret]", r"(?i)[?&](?:code|state|key)=([^\s&]+)"),
    *LIKELY_SECRETS,
]


def mask_for_logs(text: str) -> str:
    """Replace anything that may be a credential, or a link that lets someone in."""
    for each in _IN_LOGS:
        for start, end, marker in reversed(list(each.find(text, 0, len(text)))):
            text = text[:start] + marker + text[end:]
    return text
