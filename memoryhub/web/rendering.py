"""Show what a model or a person wrote as Markdown or JSON, without letting it act, fetch or hide anything."""

import json
import re
from collections.abc import Iterator, Sequence

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

from memoryhub.bundles.invisible import reveal

# Past this it is shown as it was written. The parser is slow on text that is made to be.
MOST_CHARACTERS = 60_000
MOST_MARKS = 6_000

# Links and images stay as they were typed: an image would be fetched, and a link would hide its address.
_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["blockquote", "code", "fence", "heading", "hr", "list", "table", "backticks", "emphasis", "escape", "newline"]
)
_MARKS = re.compile(r"[*_`|>\\\n]")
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
            html = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
            return format_html('<div class="prose">{}</div>', mark_safe(html))
    return format_html('<div class="prose"><p class="text">{}</p></div>', text)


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
