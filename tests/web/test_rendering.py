import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memoryhub.web.rendering import raw, rendered, side_by_side

HARMLESS = {"div", "p", "br", "hr", "ul", "ol", "li", "pre", "code", "em", "strong", "blockquote"}
HARMLESS |= {"table", "thead", "tbody", "tr", "th", "td"}
PIECES = ["<script>x</script>", "![a](http://example.com/a.png)", "[a](javascript:x)", "<a@example.com>", "&#x3c;"]
PIECES += ["[hidden]: # (word)", "<!-- word -->", "```word\n", "|a|\n|:-|\n|b|c|", "# ", "> ", "- ", "1. ", "*", "`"]
PIECES += ["\n", "\n\n", "    ", "\\", "词", '"', "> " * 30]


def shown(text):
    return html.unescape(re.sub("<[^>]*>", "", rendered(text)))


def test_markdown_is_set_without_joining_the_page_s_outline_or_styles():
    page = rendered("# Refunds\n**30** days\nin `all`\n\n| Item | Days |\n|:-|-:|\n| 鞋 | 30 |\n\n```sh\nls <dir>\n```")

    for part in ('<p class="title h1">Refunds</p>', "<strong>30</strong> days<br", "<td>鞋</td>", "ls &lt;dir&gt;"):
        assert part in page


def test_json_is_indented_and_keeps_its_spelling():
    assert shown('{"a":19.90,"a":[],"b":["x, <y>"]}') == '{\n  "a": 19.90,\n  "a": [],\n  "b": [\n    "x, <y>"\n  ]\n}'


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_can_act_fetch_or_hide_a_word(text):
    tags = re.findall(r"<(\w+)([^>]*)>", rendered(text))

    assert {name for name, _ in tags} <= HARMLESS
    assert all(re.fullmatch(r'( (class|start|value)="[\w ]+")?( /)?', attributes) for _, attributes in tags)
    assert [each for each in shown(text) if each.isalpha()] == [each for each in text if each.isalpha()]


def test_an_invisible_character_is_spelt_out():
    assert shown("a\u202eb").strip() == "a⟨U+202E⟩b"


@pytest.mark.parametrize(
    "text",
    ["> - *" * 200_000, "[" * 50_000 + "]" * 50_000, "*a " * 10_000, "|a" * 99 + "\n" + "|-" * 99 + "\na" * 99],
    ids=len,
)
def test_text_that_would_be_slow_to_set_is_shown_whole_as_it_was_written(text):
    assert shown(text) == text


POLICY = (
    "You can return **{}** within {} days of delivery.\n\n- Keep the receipt & the box.\n- We pay for postage.\n" * 2
)


def marks(page):
    return re.findall("<mark>(.*?)</mark>", page)


@pytest.mark.parametrize("as_raw", [False, True])
def test_long_outputs_are_highlighted_where_they_differ(as_raw):
    ours, theirs = POLICY.format("shoes", 30, "hats", 5), POLICY.format("shoes", 14, "鞋子", 5)

    outputs = side_by_side(ours, theirs, as_raw=as_raw)

    assert (marks(outputs.left), marks(outputs.right)) == (["30", "hats"], ["14", "鞋子"])
    assert ("<strong><mark>hats</mark></strong>" in outputs.left) != as_raw


@given(*[st.lists(st.sampled_from([*PIECES, "a word ", "another "]), max_size=8).map("".join)] * 2, st.booleans())
def test_highlighting_changes_no_text_and_does_not_depend_on_the_side(one, other, as_raw):
    one, other = f"{POLICY}{one}", f"{POLICY}{other}"

    outputs, swapped = side_by_side(one, other, as_raw=as_raw), side_by_side(other, one, as_raw=as_raw)

    assert (outputs.left, outputs.right) == (swapped.right, swapped.left)
    plain = (raw if as_raw else rendered)(one)
    assert html.unescape(re.sub("</?mark>", "", outputs.left)) == html.unescape(plain)
    assert re.sub("</?mark>", "", outputs.left).count("<") == plain.count("<")


@pytest.mark.parametrize(
    "texts",
    [("In 30 days.", "In 14 days."), (POLICY, "Nothing of the kind. " * 20), ("a " * 20_000, "a " * 20_001)],
    ids=["short", "unlike", "huge"],
)
def test_outputs_that_highlighting_would_not_help_get_none(texts):
    outputs = side_by_side(*texts)

    assert (outputs.is_highlighted, marks(outputs.left + outputs.right)) == (False, [])
