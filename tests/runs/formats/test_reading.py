import copy
import gzip
import io
import json
import re
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, Refusal, TooLarge
from memoryhub.lib.files.decoding import require_storable
from memoryhub.lib.redaction.redactor import Redactor
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.merging import merge
from memoryhub.runs.redacting import redact_run
from tests.runs.formats.test_otlp import SPANS, request

HELLO = [{"role": "user", "content": "请帮我退款"}, {"role": "assistant", "content": "Done"}]
TRIALS = [{"task_id": 0, "trial": trial, "reward": reward, "traj": HELLO} for trial, reward in enumerate([1, 1.0, 0.5])]
ATIF = {
    "session_id": "a1",
    "agent": {"model_name": "m"},
    "steps": [
        {"source": "user", "message": "3 + 4?", "timestamp": "2026-01-02T00:00:00Z"},
        {
            "source": "agent",
            "reasoning_content": "Add them.",
            "tool_calls": [{"tool_call_id": "c", "function_name": "add", "arguments": {"a": 3}}],
            "observation": {"results": [{"source_call_id": "c", "content": "7"}]},
            "metrics": {"prompt_tokens": 5, "completion_tokens": 2, "cost_usd": 0.25},
        },
    ],
}


def logged(role, block, **message):
    return {"type": role, "sessionId": "s1", "message": {"role": role, "content": [block], **message}}


USAGE = {"input_tokens": 1, "cache_read_input_tokens": 9}
SKILL = {"type": "tool_use", "id": "t", "name": "Skill", "input": {"skill": "pdf"}}
CLAUDE_CODE = [
    {"type": "summary", "summary": "A PDF"},
    logged("user", {"type": "text", "text": "Read it"}),
    logged("assistant", {"type": "thinking", "thinking": "Hm"}, id="m1", usage=USAGE | {"output_tokens": 1}),
    logged("assistant", SKILL, id="m1", usage=USAGE | {"output_tokens": 4}),
    logged("user", {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "Loaded"}]}),
]


def lines(records):
    return "\n".join(map(json.dumps, records)).encode()


def read(data):
    return list(read_runs(data))


def test_trials_that_say_the_same_stay_apart_and_only_a_full_reward_succeeds():
    runs = read(lines(TRIALS))
    assert len({run.id for run in runs}) == 3
    assert [run.success for run in runs] == [True, True, False]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("document", [TRIALS, {"trajectories": TRIALS}])
def test_runs_and_their_ids_do_not_depend_on_how_the_file_was_saved(document, encoding):
    text = json.dumps(document, indent=2, sort_keys=True, ensure_ascii=False).replace("\n", "\r\n")
    assert read(text.encode(encoding)) == read(lines(TRIALS))


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def test_a_zip_or_a_gzip_reads_as_its_files_do():
    clutter = {"logs/": b"", "logs/.DS_Store": b"\0", "__MACOSX/logs/._a.jsonl": b"\0"}
    archive = zipped({"logs/a.jsonl": lines(TRIALS), "logs/b.jsonl": lines(CLAUDE_CODE)} | clutter)
    appended = gzip.compress(lines(TRIALS) + b"\n") + gzip.compress(lines(CLAUDE_CODE))
    assert read(archive) == read(appended) == read(lines(TRIALS)) + read(lines(CLAUDE_CODE))


def test_a_packed_file_is_refused_whole_when_it_is_damaged_or_too_large(monkeypatch):
    packed = gzip.compress(lines(TRIALS) + b" " * 5000)
    with pytest.raises(Invalid, match="File 2 of the zip: Line 1"):
        read(zipped({"a.jsonl": lines(TRIALS), "notes.txt": b"Some notes"}))
    with pytest.raises(Invalid, match="cut short"):
        read(packed[:-9])
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 5000)
    with pytest.raises(TooLarge, match="unpacks"):
        read(packed)


def test_fields_may_be_capitalised_and_a_reward_may_be_text():
    clean = {"id": "r1", "reward": 1, "started_at": "2026-01-02", "messages": [{"role": "user", "content": "Hi"}]}
    typed = {"ID": "r1", "Reward": "1.0", "Started at": "2026-01-02", "Messages": [{"Role": "user", "Content": "Hi"}]}
    assert read(lines([typed])) == read(lines([clean]))


def test_bare_messages_are_one_run():
    assert [run.messages for run in read(lines(HELLO)) + read(lines([HELLO]))] == [HELLO, HELLO]


def test_atif_steps_become_messages():
    (run,) = read(lines([ATIF]))
    assert (run.id, run.format, run.model, run.input_tokens, run.cost) == ("a1", "atif", "m", 5, 0.25)
    _, call, result = run.messages
    assert call["reasoning"] == "Add them."
    assert call["tool_calls"][0]["function"] == {"name": "add", "arguments": '{"a": 3}'}
    assert result == {"role": "tool", "content": "7", "tool_call_id": "c"}


def test_claude_code_counts_a_reply_once_and_names_its_skills():
    (run,) = read(lines(CLAUDE_CODE))
    assert (run.id, run.format, run.input_tokens, run.output_tokens) == ("s1", "claude-code", 10, 4)
    assert run.messages[2]["skills"] == [{"name": "pdf", "version": None}]
    assert run.messages[3] == {"role": "tool", "content": "Loaded", "tool_call_id": "t"}


def test_a_log_that_has_grown_extends_its_run():
    (earlier,), (later,) = read(lines(CLAUDE_CODE[:3])), read(lines(CLAUDE_CODE))
    assert merge(earlier, later) == later


def test_a_trace_may_span_lines():
    assert read(lines(map(request, SPANS))) == read(lines([request(*SPANS)]))


def test_a_run_is_given_before_the_next_line_is_parsed():
    runs = read_runs(lines(TRIALS[:1]) + b"\n\n{broken")
    assert next(runs).success
    with pytest.raises(Invalid, match="Line 3, column 2"):
        next(runs)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "no runs"),
        ([TRIALS[0], {"mia@example.com": 1}], "Line 2: This is not a run"),
        ([TRIALS[0], {"type": "mia@example.com"}], "Line 2: This is not a run"),
        ([[TRIALS[0], {"messages": [{"role": "mia@example.com"}]}]], "Line 1, run 2: Message 1: `role`"),
    ],
)
def test_a_refusal_names_the_place_and_quotes_nothing(records, cause):
    with pytest.raises(Invalid, match=cause) as refusal:
        read(lines(records))
    assert "mia" not in refusal.value.message


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("\0\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "role", "name"]), inner),
    max_leaves=3,
)


@settings(max_examples=400)
@given(st.sampled_from([TRIALS, [ATIF], CLAUDE_CODE, [request(*SPANS)]]), st.integers(0, 999), JUNK)
def test_a_damaged_file_gives_storable_runs_or_a_refusal(records, position, junk):
    records = copy.deepcopy(records)
    candidates = list(places(records))
    container, key = candidates[position % len(candidates)]
    container[key] = junk
    with suppress(Refusal):
        for run in read(lines(records)):
            redacted = redact_run(run, Redactor())
            require_storable(vars(redacted))
            assert merge(redacted, redacted) == redacted


def test_every_public_sample_imports(corpus):
    paths = list((corpus / "trajectories").rglob("*.json*"))
    runs = [run for path in paths for run in read(path.read_bytes())]
    assert {run.format for run in runs} == {"openai", "atif", "claude-code", "otlp"}
    assert all(run.messages for run in runs)
    assert len({run.id for run in runs}) == len(runs)


def test_tau_bench_keeps_its_runs_and_loses_only_its_email_addresses(corpus):
    runs = read((corpus / "trajectories/tau-bench/gpt-4o-airline.json").read_bytes())
    assert (len({run.id for run in runs}), sum(run.success for run in runs)) == (200, 84)
    redactor, email = Redactor(), re.compile(r"\b[\w.]+@[\w.]+\w")
    assert sum(bool(email.search(repr(run))) for run in runs) == 120
    for run in runs:
        assert repr(redact_run(run, redactor)) == email.sub("[email]", repr(run))
