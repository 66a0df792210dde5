"""What other tools write. The samples named `sdk-` were recorded from real SDKs around a scripted model."""

import json
from functools import reduce
from itertools import permutations
from pathlib import Path

import pytest

from memoryhub.lib.redaction.redactor import Redactor
from memoryhub.runs.formats.fields import tokens
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.formats.reported import parse_run
from memoryhub.runs.merging import merge
from memoryhub.runs.redacting import redact_run
from tests.runs.formats.test_otlp import ASK, SPANS, TRACE, chat, read, span, transcript

SAMPLES = Path(__file__).with_name("samples")
REFUND = [("user", "Refund order W1."), ("assistant", ""), ("tool", "Refunded."), ("assistant", "Done.")]
DONE = {"role": "assistant", "content": "Done"}


def sample(name):
    (run,) = read_runs((SAMPLES / name).read_bytes())
    return run


def from_file(*documents):
    (run,) = read_runs("\n".join(map(json.dumps, documents)).encode())
    return run


def calls(run):
    functions = [call["function"] for message in run.messages for call in message.get("tool_calls", [])]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def tool(number, arguments, result, **fields):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": json.dumps(arguments)}
    return span(number, attributes | ({"output.value": result} if result else {}), **fields)


@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
@pytest.mark.parametrize("sdk", ["openinference", "openllmetry", "langfuse"])
def test_a_real_sdk_gives_the_steps_and_tokens_that_the_agent_had(sdk, api):
    run = sample(f"sdk-{sdk}-{api}.json")
    calling = ("assistant", "One moment." if api == "anthropic" else "")
    assert transcript(run) == [("system", "Be brief."), REFUND[0], calling, *REFUND[2:]]
    assert calls(run) == [("refund", {"order": "W1"})]
    assert run.messages[3]["tool_call_id"] == run.messages[2]["tool_calls"][0]["id"]
    assert (run.model, run.input_tokens, run.output_tokens) == ("m", 230, 13)
    assert (run.subject, run.session_id, run.metadata) == ("cust-1", "s1", {"ticket": "ZD-1"})


@pytest.mark.parametrize(
    ("name", "used"),
    [("run-replayed-records.jsonl", 230), ("otlp-nested-model-spans.json", 230), ("otlp-openllmetry.json", None)],
)
def test_one_refund_is_one_refund(name, used):
    run = sample(name)
    assert (transcript(run), calls(run), run.input_tokens) == (REFUND, [("refund", {"order": "W1"})], used)


def test_a_call_in_two_places_is_one_and_its_result_is_not_the_users():
    run = sample("otlp-anthropic-tool-call.json")
    assert transcript(run) == [("user", "Refund W1"), ("assistant", ""), ("tool", "ok"), ("assistant", "Done")]
    assert calls(run) == [("refund", {"order": "W1"})]


@pytest.mark.parametrize(
    "result",
    [
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": "found"}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": "found"}}]},
        {"role": "user", "content": json.dumps([{"type": "tool_result", "tool_use_id": "c1", "content": "found"}])},
        {"type": "function_call_output", "call_id": "c1", "output": "found"},
        {"type": "tool", "content": "found"},
    ],
)
def test_a_result_is_the_tools_in_every_dialect(result):
    assert transcript(read(chat(2, [result], DONE))) == [("tool", "found"), ("assistant", "Done")]


@pytest.mark.parametrize("call_id", ["c1", ""])
@pytest.mark.parametrize("has_tool_span", [True, False])
def test_a_result_with_no_id_is_one_step(call_id, has_tool_span):
    call = {"role": "assistant", "tool_calls": [{"id": call_id, "name": "find"}]}
    history = [ASK, call, {"role": "tool", "content": '{"result": "found"}'}]
    spans = [chat(2, [ASK], call), chat(4, history, DONE), chat(5, [*history, DONE, ASK], DONE)]
    run = read(*spans, *[tool(3, {}, "found")] * has_tool_span)
    assert [role for role, _ in transcript(run)] == ["user", "assistant", "tool", "assistant", "user", "assistant"]


def test_two_calls_stay_two_and_each_gets_its_own_result():
    both = {"role": "assistant", "tool_calls": [{"id": n, "name": "find", "arguments": {"n": n}} for n in "ab"]}
    run = read(chat(2, [ASK], both), tool(3, {"n": "b"}, "B"), tool(4, {"n": "a"}, "A"))
    assert [(each["tool_call_id"], each["content"]) for each in run.messages[2:]] == [("b", "B"), ("a", "A")]
    assert len(calls(read(tool(2, {}, "ok"), tool(3, {}, "ok")))) == 2


def test_of_nested_spans_the_one_with_content_tells_the_call():
    inside = {"parentSpanId": f"{2:016x}"}
    assert transcript(read(tool(2, {}, "ok"), tool(3, {}, None, **inside))) == [("assistant", ""), ("tool", "ok")]
    assert len(calls(read(tool(2, {"n": 1}, "one"), tool(3, {"n": 2}, "two", **inside)))) == 2
    silent = span(3, {"gen_ai.operation.name": "chat"}, **inside)
    assert transcript(read(chat(2, [], DONE), silent)) == [("assistant", "Done")]


def test_replies_with_one_id_at_different_times_are_two():
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.id": "r", "gen_ai.usage.input_tokens": 10}
    run = read(span(2, attributes), span(3, attributes))
    assert (len(run.messages), run.input_tokens) == (2, 20)


@pytest.mark.parametrize(
    "attributes",
    [
        {"openinference.span.kind": "RETRIEVER", "input.value": "mugs", "retrieval.documents.0.document.content": "30"},
        {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.retrieval.query.text": "mugs",
            "gen_ai.retrieval.documents": '[{"content": "30"}]',
        },
    ],
)
def test_retrieved_documents_are_the_result_of_a_step(attributes):
    run = read(span(2, attributes))
    assert (calls(run), json.loads(run.messages[1]["content"])) == (
        [("step 2", {"input": "mugs"})],
        [{"content": "30"}],
    )


def test_a_gateways_cached_tokens_count_once():
    assert sample("run-cached-tokens.json").input_tokens == 1000


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 600, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 100, "output_tokens": 20},
        {"inputTokens": 600, "cacheReadInputTokens": 400, "outputTokens": 20, "totalTokens": 1020},
        {"input_tokens": 1000, "cache_read_input_tokens": 400, "output_tokens": 20, "total_tokens": 1020},
        {"prompt_tokens": 10, "cache_read_input_tokens": 990, "completion_tokens": 20},
        {"prompt_tokens": 1000, "completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 15}},
        {
            "prompt_tokens": 1000,
            "completion_tokens": 5,
            "completion_tokens_details": {"reasoning_tokens": 15},
            "total_tokens": 1020,
        },
        {"promptTokenCount": 1000, "cachedContentTokenCount": 400, "candidatesTokenCount": 5, "thoughtsTokenCount": 15},
        {"prompt_tokens": 1000, "completion_tokens": 20, "input": "text", "thoughts_token_count": -1},
        {"input": 600, "input_cached_tokens": 400, "output": 5, "output_reasoning_tokens": 15, "total": 1020},
    ],
)
def test_tokens_count_once_as_each_provider_means_them(usage):
    assert tokens(usage) == (1000, 20)


def test_langfuses_span_attributes_are_read():
    run = sample("otlp-langfuse.json")
    assert transcript(run) == [("user", "Where is my parcel?"), ("assistant", "On its way.")]
    assert (run.model, run.subject, run.session_id) == ("gpt-4o", "cust-lf", "s1")


def test_the_tools_on_offer_are_no_results():
    offer = {"role": "tool", "content": {"type": "function", "function": {"name": "find"}}}
    prompt = json.dumps([{"role": "user", "content": "Hi"}, offer])
    run = read(span(1, {"langfuse.observation.type": "generation", "langfuse.observation.input": prompt}))
    assert [role for role, _ in transcript(run)] == ["user", "assistant"]


def test_a_langfuse_trace_is_a_run():
    run = sample("run-langfuse.jsonl")
    assert transcript(run) == [("user", "How long do I have to return a mug?"), ("assistant", "30 days.")]
    assert (run.id, run.subject, run.session_id, run.tags) == ("t1", "cust-1", "s1", ["prod"])
    assert (run.metadata, run.scores) == ({"ticket": "ZD-1"}, {"csat": 2})


def test_langfuses_rows_give_one_run_together_or_apart():
    trace = {"id": "t1", "timestamp": "2026-12-01 10:00:00.000000", "session_id": "s1", "input": "Hi", "output": "Yes"}
    generation = {
        **{"id": "g1", "trace_id": "t1", "type": "GENERATION", "start_time": "2026-12-01 10:00:01.000000"},
        **{"input": '[{"role": "user", "content": "Hi"}]', "output": "Yes", "usage_details": {"input": 7, "output": 1}},
    }
    scores = [
        {"trace_id": "t1", "name": "csat", "value": 2},
        {"traceId": "t1", "name": "tone", "value": 0, "dataType": "CATEGORICAL", "stringValue": "curt"},
    ]
    files = [redact_run(from_file(*rows), Redactor()) for rows in ([trace], [generation], scores)]
    for run in [
        from_file({"trace": trace | {"scores": scores}, "observations": [generation]}),
        from_file({"data": [trace, generation, *scores], "meta": {}}),
        *(reduce(merge, order) for order in permutations(files)),
    ]:
        assert transcript(run) == [("user", "Hi"), ("assistant", "Yes")]
        assert (run.input_tokens, run.session_id) == (7, "s1")
        assert (run.scores, run.metadata) == ({"csat": 2}, {"tone.value": "curt"})


def test_jaeger_and_tempo_read_as_otlp_does():
    def for_jaeger(raw):
        start, end = int(raw["startTimeUnixNano"]) // 1000, int(raw["endTimeUnixNano"]) // 1000
        return {
            **{"traceID": TRACE, "spanID": raw["spanId"].lstrip("0"), "operationName": raw["name"]},
            **{"startTime": start, "duration": end - start, "processID": "p1"},
            "references": [{"refType": "CHILD_OF", "spanID": parent} for parent in [raw["parentSpanId"]] if parent],
            "tags": [{"key": pair["key"], "value": next(iter(pair["value"].values()))} for pair in raw["attributes"]],
        }

    whole = read(*SPANS)
    assert from_file({"data": [{"traceID": TRACE, "spans": [*map(for_jaeger, SPANS)], "processes": {}}]}) == whole
    assert from_file({"batches": [{"instrumentationLibrarySpans": [{"spans": SPANS}]}]}) == whole
    assert from_file({"trace": {"resourceSpans": [{"scopeSpans": [{"spans": SPANS}]}]}}) == whole


def test_responses_items_are_steps():
    items = [
        {"type": "function_call", "id": "fc1", "call_id": "c1", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "found"},
    ]
    run = parse_run({"id": "r", "messages": items})
    assert (calls(run), run.messages[1]["tool_call_id"], run.ignored) == ([("find", {})], "c1", set())
