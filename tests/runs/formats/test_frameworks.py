"""One refund, as each framework shapes it. The samples are model-written."""

import json

import pytest

from memoryhub.lib.errors import Invalid
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.formats.reported import parse_run
from memoryhub.runs.merging import contradicts
from tests.runs.formats.test_other_tools import DONE, REFUND, calls, from_file
from tests.runs.formats.test_otlp import ASK, CALL, RESULT, chat, read, span, transcript

ORDER = {"order": "W1"}
WISH, REFUNDED, SAID = REFUND[0][1], REFUND[2][1], REFUND[3][1]
CHAT = {"gen_ai.operation.name": "chat"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}

WHOLE = {"input.value": [ASK], "output.value": DONE}


def written(number, attributes, **fields):
    texts = {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in attributes.items()}
    return span(number, texts, **fields)


def responses():
    history = [
        {"role": "user", "content": WISH},
        {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": ORDER},
        {"type": "function_call_output", "call_id": "c1", "output": REFUNDED},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SAID}]},
    ]
    first, last = (
        CHAT | {"input.value": history[:n], "output.value": {"object": "response", "output": [history[n]]}}
        for n in (1, 3)
    )
    return first, TOOL | {"input.value": ORDER, "output.value": REFUNDED}, last


def strands():
    blocks = [
        {"text": WISH},
        {"toolUse": {"toolUseId": "c1", "name": "refund", "input": ORDER}},
        {"toolResult": {"toolUseId": "c1", "content": [{"text": REFUNDED}]}},
        {"text": SAID},
    ]
    history = [{"role": role, "content": json.dumps([block])} for (role, _), block in zip(REFUND, blocks, strict=True)]
    first, last = (
        CHAT | {"input.value": history[:n], "output.value": {"message": history[n]["content"], "finish_reason": "x"}}
        for n in (1, 3)
    )
    # The tool's span has no result. The next prompt has.
    return first, TOOL, last


def google_adk():
    history = [
        {"role": "user", "parts": [{"text": WISH}]},
        {"role": "model", "parts": [{"function_call": {"name": "refund", "args": ORDER}}]},
        {"role": "user", "parts": [{"function_response": {"name": "refund", "response": REFUNDED}}]},
        {"role": "model", "parts": [{"text": SAID}]},
    ]
    request, reply = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
    first, last = (CHAT | {request: {"contents": history[:n]}, reply: {"content": history[n]}} for n in (1, 3))
    tool = {request: {}, "gcp.vertex.agent.tool_call_args": ORDER, "gcp.vertex.agent.tool_response": REFUNDED}
    return first, TOOL | tool, TOOL | {"gen_ai.tool.name": "(merged tools)"}, last


def langsmith():
    fields = [
        {"type": "human", "content": WISH},
        {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "refund", "args": ORDER}]},
        {"type": "tool", "content": REFUNDED, "tool_call_id": "c1"},
        {"type": "ai", "content": SAID},
    ]
    history = [{"lc": 1, "type": "constructor", "kwargs": each} for each in fields]
    first, last = (
        CHAT
        | {"gen_ai.prompt": {"messages": [history[:n]]}}
        | {"gen_ai.completion": {"generations": [[{"message": history[n]}]]}}
        for n in (1, 3)
    )
    return first, TOOL | {"gen_ai.prompt": ORDER, "gen_ai.completion": {"output": fields[2]}}, last


def vercel():
    call = {"toolCallId": "c1", "toolName": "refund", "input": ORDER}
    result = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": REFUNDED}}
    history = [
        {"role": "user", "content": WISH},
        {"role": "assistant", "content": [call | {"type": "tool-call"}]},
        {"role": "tool", "content": [result]},
    ]
    return (
        {"gen_ai.request.model": "m", "ai.prompt.messages": history[:1], "ai.response.toolCalls": [call]},
        {"ai.toolCall.name": "refund", "ai.toolCall.id": "c1", "ai.toolCall.result": json.dumps(REFUNDED)},
        {"gen_ai.request.model": "m", "ai.prompt.messages": history, "ai.response.text": SAID},
    )


@pytest.mark.parametrize("has_tool_span", [True, False])
@pytest.mark.parametrize("framework", [responses, strands, google_adk, langsmith, vercel])
def test_a_framework_gives_the_steps_that_the_agent_had(framework, has_tool_span):
    first, *tools, last = framework()
    run = read(*(written(number, each) for number, each in enumerate([first, *tools * has_tool_span, last], 2)))
    assert (transcript(run), calls(run), run.ignored) == (REFUND, [("refund", ORDER)], set())


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ({"system": "Be brief.", "messages": [["user", "Hi"]]}, {"index": 0, "message": DONE}),
        ({"model": "m", "instructions": "Be brief.", "input": "Hi"}, {"output": {"message": DONE}}),
        (
            json.dumps(json.dumps({"model": "m", "config": {"system_instruction": "Be brief."}, "contents": "Hi"})),
            {"candidates": [{"content": {"role": "model", "parts": [{"text": "Done"}]}}]},
        ),
    ],
)
def test_a_whole_request_and_reply_give_their_messages(request_, reply):
    run = read(written(2, CHAT | {"input.value": request_, "output.value": reply}))
    assert transcript(run) == [("system", "Be brief."), ("user", "Hi"), ("assistant", "Done")]


@pytest.mark.parametrize("answer", [[{"text": "a", "label": "b"}], {"message": "Sent"}, {"output": ["a"]}])
def test_an_answer_in_json_stays_whole(answer):
    assert transcript(read(written(2, CHAT | {"output.value": answer}))) == [("assistant", json.dumps(answer))]


def test_a_call_that_names_no_model_is_a_step():
    assert len(read(chat(2, [], DONE), span(3, {"gen_ai.operation.name": "response"})).messages) == 2


def test_messages_under_an_unknown_attribute_are_named():
    ignored = read(written(2, CHAT | {"acme.history": [DONE], "acme.mood": "calm"})).ignored
    assert ignored == {"acme.history", "model request (no messages found)", "model reply (no messages found)"}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({}, None),
        ({"output.value": {"role": "assistant", "content": '{"total": 3}'}}, None),
        ({"output.value": {"acme": {"said": "Done"}}}, "messages (unknown shape)"),
        ({"output.value": '{"choices": [{"message": {"con'}, "messages (unknown shape)"),
        ({"output.value": "Reply(text='Done')"}, "messages (unknown shape)"),
        ({"output.value": [DONE, {"role": "assistant", "words": "Bye"}]}, "messages (unknown shape)"),
        ({"output.value": DONE | {"acme_calls": [{"tool": "find"}]}}, "messages (unknown shape)"),
        ({"output.value": {"role": "assistant", "content": [{"type": "acme"}]}}, "messages (unknown shape)"),
        ({"input.value": [{"role": "narrator", "content": "Hi"}]}, "messages (unknown shape)"),
        ({"input.value": [{"role": "user", "content": json.dumps([ASK])}]}, "messages (unknown shape)"),
        ({"input.value": "System: be brief. Human: Hi"}, "messages.role (guessed)"),
        ({"input.value": ""}, "model request (no messages found)"),
        ({"output.value": {"role": "assistant", "content": ""}}, "model reply (no messages found)"),
        ({"acme.promptTokens": 9, "gen_ai.request.max_output_tokens": 9}, "acme.promptTokens"),
        ({"output.value": ""}, "model reply (no messages found)"),
        ({"gen_ai.operation.name": "chain"}, "model calls (none found)"),
    ],
)
def test_what_is_not_understood_of_a_model_call_is_named(change, named):
    run = read(written(2, CHAT | WHOLE | change))
    assert run.ignored == ({named} if named else set())
    assert "doubts" not in json.dumps([run.messages, run.parts])


def test_an_unknown_shape_that_is_no_step_is_not_named():
    run = read(written(1, {"input.value": {"state": 1}}), written(2, CHAT | WHOLE))
    assert (run.ignored, "doubts" in json.dumps(run.parts)) == (set(), False)


def test_a_prompt_in_one_text_is_split_at_its_speakers():
    run = read(written(2, CHAT | WHOLE | {"input.value": "System: Be brief.\nHuman: Hi,\nsays the user: me"}))
    assert transcript(run)[:2] == [("system", "Be brief."), ("user", "Hi,\nsays the user: me")]
    assert run.ignored == {"messages.role (guessed)"}


def test_a_failure_is_kept_beside_what_the_span_gave():
    status = {"code": 2, "message": "timeout"}
    run = read(written(2, TOOL | {"output.value": "half"}, status=status), written(3, CHAT | WHOLE, status=status))
    assert transcript(run)[-3:] == [("tool", "half"), ("assistant", "Done"), ("assistant", "[error: timeout]")]
    assert run.messages[-3]["is_error"]


def test_what_claude_code_writes_in_the_models_turn_is_not_the_models():
    record = {"type": "assistant", "message": {"role": "assistant", "model": "<synthetic>", "content": "No key"}}
    assert transcript(from_file(record)) == [("system", "No key")]


@pytest.mark.parametrize("words", ["", "One moment"])
@pytest.mark.parametrize(
    "prefix", ["gen_ai.completion.0.function_call.", "llm.output_messages.0.message.function_call_"]
)
def test_a_reply_may_have_its_words_and_its_call_under_two_conventions(words, prefix):
    reply = {"gen_ai.output.messages": [{"role": "assistant", "content": words}]}
    call = {f"{prefix}name": "refund", f"{prefix}arguments": ORDER}
    run = read(written(2, CHAT | {"input.value": [ASK]} | reply | call))
    assert (transcript(run)[1:], calls(run), run.ignored) == ([("assistant", words)], [("refund", ORDER)], set())


@pytest.mark.parametrize("wrapper", [{"type": "tool", "data": None}, {"lc": 1, "kwargs": None}, {"output": None}])
def test_a_result_is_read_without_langchains_wrapper(wrapper):
    message = {"type": "tool", "tool_call_id": "c1", "content": REFUNDED}
    output = {key: value or message for key, value in wrapper.items()}
    assert transcript(read(written(2, TOOL | {"output.value": output})))[1] == ("tool", REFUNDED)


def test_the_outermost_span_gives_the_request_that_no_model_call_has():
    run = read(span(1, {"input.value": "Hi", "output.value": "Done"}), written(2, CHAT | {"output.value": DONE}))
    assert transcript(run) == [("user", "Hi"), ("assistant", "Done")]


@pytest.mark.parametrize(
    "log",
    [
        [{"type": "user", "message": {"role": "user", "content": "Hi"}}],
        [{"type": "thread.started", "thread_id": "t"}],
    ],
)
def test_a_log_names_the_records_that_may_hold_steps_and_are_not_read(log):
    others = [{"type": "summary"}, {"type": "acme"}, {"type": "attachment", "attachment": {"type": "queued_command"}}]
    assert from_file(*log, *others).ignored == {"records of type acme", "records of type queued_command"}


def test_a_result_that_no_span_has_is_named():
    assert read(chat(2, [ASK], CALL), span(3, TOOL)).ignored == {"tool result (not found)"}


@pytest.mark.parametrize(("role", "ignored"), [("user", {"messages (unknown shape)"}), ("tool", set())])
def test_a_log_names_a_part_that_is_kept_as_json_text(role, ignored):
    message = {"role": role, "content": [{"type": "acme", "words": "Hi"}]}
    atif = {"steps": [{"source": role, "message": message["content"]}]}
    for record in ({"messages": [message]}, {"type": "user", "message": message}, atif):
        assert from_file(record).ignored == ignored


def test_a_tools_own_result_outranks_what_the_model_was_shown():
    tool = span(3, TOOL | {"gen_ai.tool.name": "find", "output.value": "found, in full"})
    assert (
        read(chat(2, [ASK], CALL), tool, chat(4, [ASK, CALL, RESULT], DONE)).messages[2]["content"] == "found, in full"
    )


@pytest.mark.parametrize(
    ("change", "fields", "steps"),
    [
        ({}, {}, 1),
        ({"input.value": "", "output.value": ""}, {}, 1),
        ({}, {"name": "step 2"}, 2),
        ({}, {"endTimeUnixNano": str(12 * 10**9)}, 2),
        ({"input.value": "Bye"}, {}, 2),
        ({"gen_ai.usage.output_tokens": 3}, {}, 2),
    ],
)
def test_spans_side_by_side_with_no_id_are_one_call_if_two_libraries_say_the_same(change, fields, steps):
    said = CHAT | {"input.value": "Hi", "output.value": "Yes"}
    said |= {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 2}
    run = read(span(2, said, endTimeUnixNano=str(9 * 10**9)), span(3, said | change, **fields))
    assert (transcript(run).count(("assistant", "Yes")), run.input_tokens) == (steps, 10 * steps)


def test_what_claude_code_writes_in_the_users_turn_is_not_the_users():
    texts = ["A caveat", "A summary", "<local-command-stdout>ok</local-command-stdout>", "Hi"]
    messages = [{"role": "user", "content": text} for text in texts]
    marks = [{"isMeta": True}, {"isCompactSummary": True}, {}, {}]
    records = [{"type": "user", "message": each} | mark for each, mark in zip(messages, marks, strict=True)]
    run = from_file(*records)
    assert [role for role, _ in transcript(run)] == ["system", "system", "system", "user"]
    assert not contradicts(parse_run({"id": run.id, "messages": messages}), run)
    assert contradicts(parse_run({"id": run.id, "messages": messages[1:]}), run)


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b'"id","timestamp","input"\n"t1","2026-12-01","Hi"\n', "as JSON or JSONL"),
        (b"\xef\xbb\xbfid;timestamp;input\r\nt1;2026-12-01;Hi\r\n", "as JSON or JSONL"),
        (b'{"trace_id": "a", "span_id": "b", "attributes": {}}', "as OTLP JSON"),
        (b'{"type": "session_meta", "payload": {}}', "codex exec --json"),
    ],
)
def test_a_layout_that_is_not_read_says_what_to_save_instead(data, advice):
    with pytest.raises(Invalid, match=advice):
        list(read_runs(data))
