"""Show what a model or a person wrote as Markdown or JSON, without letting it act, fetch or hide anything."""

import html
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

from memoryhub.bundles.diff import shared_runs, tokens_of
from memoryhub.bundles.invisible import reveal
from memoryhub.lib.text.phrases import width

# Past this it is shown as it was written. The parser is slow on text that is made to be.
MOST_CHARACTERS = 60_000
MOST_MARKS = 6_000
# Differences are highlighted once an output is too wide to take in at a glance, if the two share enough of their text.
LEAST_HIGHLIGHTED = 160
LEAST_SHARED = 0.4
LONGEST_CHANCE_MATCH = 5
MOST_TOKEN_PAIRS = 200_000_000

# Links and images stay as they were typed: an image would be fetched, and a link would hide its address.
_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["blockquote", "code", "fence", "heading", "hr", "list", "table", "backticks", "emphasis", "escape", "newline"]
)
_MARKS = re.compile(r"[*_`|>\\\n]")
_PART = re.compile(r".{1,5000}(?:\n|\Z)|.{1,5000}\s|.{1,5000}", re.DOTALL)
_TAG = re.compile(r"(<[^>]*>)")
_JSON_PART = re.compile(r'"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s"{}\[\],:]+')


def rendered(text: str) -> SafeString:
    """The text as HTML: JSON indented, Markdown set, and anything too large or too odd for that as plain text."""
    text = reveal(text.replace("\r\n", "\n"))
    if _is_quick_to_set(text):
        if _is_json(text):
            return format_html('<div class="prose"><pre>{}</pre></div>', "".join(_indented(text)))
        tokens = list(_fit_for_a_page(_MARKDOWN.parse(text)))
        # Markdown drops what is nested too deep, and a table's spare cells. A reviewer must see every word.
        if sum(_letters(token.content + token.info) for token in tokens) == _letters(text):
            markup = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
            return format_html('<div class="prose">{}</div>', mark_safe(markup))
    return format_html('<div class="prose"><p class="text">{}</p></div>', _in_parts(text))


def raw(text: str) -> SafeString:
    """The text as HTML that shows each character as it was written."""
    return format_html('<p class="text code raw">{}</p>', _in_parts(reveal(text.replace("\r\n", "\n"))))


def _in_parts(text: str) -> str:
    """A huge text in parts that a browser lays out as they come into view. In one piece, it can hang the page."""
    if len(text) <= MOST_CHARACTERS:
        return text
    return format_html_join("", '<span class="part">{}</span>', zip(_PART.findall(text)))


@dataclass(frozen=True)
class Outputs:
    """Two outputs as HTML."""

    left: SafeString
    right: SafeString
    are_same: bool
    is_highlighted: bool = False


def side_by_side(left: str, right: str, *, as_raw: bool = False) -> Outputs:
    """Two outputs, with what only one of them says highlighted. An output looks the same on whichever side it is."""
    if left > right:
        swapped = side_by_side(right, left, as_raw=as_raw)
        return Outputs(swapped.right, swapped.left, swapped.are_same, swapped.is_highlighted)
    pages = [(raw if as_raw else rendered)(text) for text in (left, right)]
    is_worth_it = max(len(left), len(right)) <= MOST_CHARACTERS and max(width(left), width(right)) >= LEAST_HIGHLIGHTED
    if left != right and is_worth_it and (marked := _highlighted(*pages)):
        return Outputs(*marked, are_same=False, is_highlighted=True)
    return Outputs(pages[0], pages[1], are_same=left == right)


def _highlighted(*pages: str) -> tuple[SafeString, SafeString] | None:
    """Both pages with their differences marked, or None if that would mark most of them, or take long."""
    # All text in them is escaped, so this splits them into text, tag, text, tag and so on.
    parts = [_TAG.split(page) for page in pages]
    texts = [[tokens_of(html.unescape(text)) for text in each[::2]] for each in parts]
    first, second = ([token for text in each for token in text] for each in texts)
    if len(first) * len(second) > MOST_TOKEN_PAIRS:
        return None
    # A stray "the" amid a rewritten sentence is chance, and would chop its highlight into pieces.
    ends = (0, 0), (len(first), len(second))
    runs = [
        run
        for run in shared_runs(first, second)
        if width("".join(first[run.a : run.a + run.size]).strip()) > LONGEST_CHANCE_MATCH
        or (run.a, run.b) == ends[0]
        or (run.a + run.size, run.b + run.size) == ends[1]
    ]
    if sum(run.size for run in runs) < LEAST_SHARED * min(len(first), len(second)):
        return None
    shared = [{run[side] + step for run in runs for step in range(run.size)} for side in (0, 1)]
    return _marked(parts[0], texts[0], shared[0]), _marked(parts[1], texts[1], shared[1])


def _marked(parts: list[str], texts: list[list[str]], shared: set[int]) -> SafeString:
    start = 0
    for place, tokens in enumerate(texts):
        pieces = []
        for is_shared, run in groupby(enumerate(tokens, start), key=lambda each: each[0] in shared):
            text = "".join(token for _, token in run)
            pieces.append(escape(text) if is_shared or text.isspace() else format_html("<mark>{}</mark>", text))
        parts[2 * place], start = "".join(pieces), start + len(tokens)
    return mark_safe("".join(parts))


def _is_quick_to_set(text: str) -> bool:
    if len(text) > MOST_CHARACTERS or len(_MARKS.findall(text)) > MOST_MARKS:
        return False
    # A table's short rows are filled up to its widest.
    paragraphs = (each.split("\n") for each in text.split("\n\n"))
    return sum(len(lines) * max(line.count("|") for line in lines) for lines in paragraphs) <= MOST_MARKS


def _fit_for_a_page(tokens: Sequence[Token]) -> Iterator[Token]:
    """Keep its headings out of the page's outline, and drop inline styles, which the page's policy forbids."""
    for token in tokens:
        token.attrs.pop("style", None)
        if token.type.startswith("heading"):
            token.attrs, token.tag = {"class": f"title {token.tag}"} if token.nesting > 0 else {}, "p"
        if token.type == "list_item_open" and token.info:
            token.attrs["value"] = token.info  # Browsers would count on from the first.
        if token.type == "fence" and token.info:
            yield Token("label_open", "p", 1, attrs={"class": "muted small"})
            yield Token("text", "", 0, content=token.info)
            yield Token("label_close", "p", -1)
            token.info = ""
        yield token


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _indented(text: str) -> Iterator[str]:
    """Part by part, since parsing it would respell its numbers and drop its repeated keys."""
    depth = 0
    for part in _JSON_PART.findall(text):
        depth += (part in ("{", "[")) - (part in ("}", "]"))
        line = "\n" + "  " * min(depth, 20)
        yield {"{": "{" + line, "[": "[" + line, ",": "," + line, "}": line + "}", "]": line + "]", ":": ": "}.get(
            part, part
        )
