import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryhub.llm.replies import Garbled, read_reply
from memoryhub.text.decoding import require_storable
from tests.support.model import completion


def read(*args, **kwargs):
    return read_reply(completion(*args, **kwargs).body, latency_ms=1)


@pytest.mark.parametrize(
    "content",
    [
        "Answer",
        "<think>Guess</think>\nAnswer",
        "Guess</think>Answer",
        "<THINKING>Guess</THINKING>Ans<think>Guess</think>wer",
        "Answer<think>Guess",
        [{"type": "thinking", "thinking": "Guess"}, {"type": "text", "text": "Answer"}],
    ],
)
def test_reasoning_is_not_part_of_the_answer(content):
    reply = read(content, reasoning_content="Guess")

    assert (reply.text, reply.flaw) == ("Answer", "")


@pytest.mark.parametrize(
    ("content", "finish_reason", "flaw"),
    [
        ("Half an ans", "length", "cut off"),
        ("Answer", "content_filter", "filter"),
        ("Answer", "insufficient_system_resource", "before its end"),
        (None, "stop", "no answer"),
        ("  ", "stop", "no answer"),
        ("<think>The answer is", "stop", "no answer"),
    ],
)
def test_what_is_not_a_whole_answer_has_a_flaw(content, finish_reason, flaw):
    assert flaw in read(content, finish_reason=finish_reason, reasoning_content="Answer").flaw


def test_a_refusal_is_an_answer():
    assert read(None, refusal="I cannot help with that.").text == "I cannot help with that."


@pytest.mark.parametrize("usage", [None, ("10", True), (-1, 2**40)])
def test_usage_that_is_missing_or_absurd_is_unknown_not_zero(usage):
    reply = read("Answer", usage=usage)

    assert (reply.input_tokens, reply.output_tokens) == (None, None)


_texts = st.text(st.characters(exclude_categories=()), max_size=5) | st.sampled_from(["text", "stop", "\0"])
_keys = st.sampled_from(["message", "content", "finish_reason", "type", "text"])
_values = st.recursive(
    st.none() | st.integers() | _texts, lambda inner: st.lists(inner) | st.dictionaries(_keys, inner)
)


@settings(max_examples=200)
@given(_values, _values)
def test_any_body_is_garbled_or_storable(content, finish_reason):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    try:
        reply = read_reply(json.dumps({"choices": [choice], "usage": content}).encode(), latency_ms=1)
    except Garbled:
        return
    require_storable(reply.text)
    assert reply.text or reply.flaw
