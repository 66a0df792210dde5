"""Whatever is done to a good input, its parser reads it or refuses it. Other parsers have such a test beside them."""

import json
from contextlib import suppress
from datetime import date
from functools import partial

import pytest
import yaml
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from memoryhub.audit.proofs import Checkpoint, exported_link
from memoryhub.bundles.repositories import read_repository
from memoryhub.evals.formats.case_files import read_cases
from memoryhub.evals.formats.results.result_files import read_results
from memoryhub.evals.judges.pair_files import read_pairs
from memoryhub.evals.reported_work import read_work
from memoryhub.evals.specs import parse_case
from memoryhub.evolution.cards.markdown import _entries
from memoryhub.harness.shapes import EXAMPLES, BadShape, check_config
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.errors import Refusal
from memoryhub.lib.files.decoding import decode, require_storable
from memoryhub.lib.files.tables import read_table
from memoryhub.lib.files.workbooks import read_sheets
from memoryhub.lib.text.periods import period_in
from memoryhub.memory.writing.importing import read_drafts
from memoryhub.ops.backup.withdrawals import Withdrawal
from memoryhub.privacy.replaying import Listed
from memoryhub.runs.formats.traces.gathering import read_trace
from memoryhub.runs.formats.traces.otlp import read_otlp
from tests.evals import agent_logs
from tests.lib.files.files import saved, workbook, zipped

ID = "00000000-0000-0000-0000-000000000001"
CALL = {"id": "1", "function": {"name": "find", "arguments": '{"order": 1}'}}
MESSAGES = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello", "tool_calls": [CALL]}]
SPAN = {"traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": [{"key": "user.id", "value": {"stringValue": "u"}}]}
TRACES = {"resourceSpans": [{"scopeSpans": [{"spans": [SPAN]}]}]}
WORK = {"output": "Done", "steps": [{"name": "find", "arguments": {"a": 1}}], "files": {"a.txt": "x"}}
CHAINED = {"sequence": 1, "channel": "web", "action": "a", "from": "", "to": "", "previous": "", "note": ""}
TEXT = json.dumps(CHAINED | {"at": "2026-01-01T00:00:00+00:00", "names": ""})


def as_file(read):
    return lambda value: read(json.dumps(value).encode())


def as_log(records):
    return read_work({"log": json.dumps(records)})


def in_a_workspace(documents):
    named = documents if isinstance(documents, dict) else {}
    files = {
        f"iteration-1/refund/with_skill/{name}": json.dumps(each) for name, each in named.items() if name.isascii()
    }
    return read_results(zipped(files | {"iteration-1/refund/with_skill/outputs/a.txt": "Done"}))


def of_an_object(read):
    return lambda value: isinstance(value, dict) and read(value)


# Each parser, with a value that it reads.
DOCUMENTS = {
    "results": (as_file(read_results), [{"key": "a", "baseline": WORK | {"passed": False}, "candidate": "Yes"}]),
    "promptfoo output": (
        as_file(read_results),
        {
            "results": [
                {
                    "promptIdx": 0,
                    "prompt": {"raw": "Hi", "label": "old"},
                    "testCase": {"vars": {"q": "Hi"}, "assert": [{"type": "equals"}]},
                    "response": {"output": "Hello", "tokenUsage": {"prompt": 1, "completion": 1}},
                    "success": True,
                }
            ]
        },
    ),
    "tau-bench": (as_file(read_results), [{"task_id": 1, "trial": 0, "reward": 1, "traj": MESSAGES, "info": {}}]),
    "workspace": (
        in_a_workspace,
        {
            "grading.json": {"expectations": [{"passed": True}]},
            "timing.json": {"total_tokens": 1, "duration_ms": 1},
            "eval_metadata.json": {"prompt": "Hi", "eval_name": "a"},
        },
    ),
    "a runner's report": (of_an_object(read_work), WORK | {"usage": {"input_tokens": 1, "output_tokens": 1}}),
    "Claude Code's printed log": (as_log, agent_logs.CLAUDE_CODE),
    "Codex's events": (as_log, agent_logs.CODEX),
    "pairs": (as_file(partial(read_pairs, "a.json")), [{"input": "Hi", "output_1": "a", "output_2": "b", "label": 1}]),
    "memories": (
        as_file(partial(read_drafts, defaults={"type": "assertion", "source": "user", "scope": "user"})),
        [{"memory": "Likes tea", "user_id": "u", "created_at": "2026-01-01T00:00:00Z", "confidence": 0.5, "key": "k"}],
    ),
    "a case with tools": (
        parse_case,
        {
            "input": "Hi",
            "tools": [{"name": "find", "parameters": {"type": "object"}, "result": {"a": 1}}],
            "files": {"a.txt": "x", "b.bin": {"base64": "AA=="}},
            "checks": [{"type": "trajectory:tool-args-match", "value": {"name": "find", "args": {"a": 1}}}],
        },
    ),
    "OTLP": (as_file(lambda data: [*map(read_trace, read_otlp(data, is_json=True))]), TRACES),
    "a checkpoint": (
        of_an_object(lambda row: Checkpoint.read(row).is_signed_by("00" * 32)),
        {"format": 1, "sequence": 1, "hash": "", "at": "", "key": "", "signature": "00"},
    ),
    "an exported entry": (
        of_an_object(exported_link),
        CHAINED
        | dict.fromkeys(("from_state", "to_state", "salt", "note_salt", "actor", "object", "reason"), "")
        | {"at": "2026-01-01T00:00:00+00:00", "details": {}, "text": TEXT, "hash": sha256_of(TEXT)},
    ),
    "a listed erasure": (
        of_an_object(Listed.read),
        {"id": ID, "project": ID, "at": "2026-01-01T00:00:00+00:00", "subject_hash": "", "opted_out": False}
        | {"found": [ID], "spare": [], "tombstones": ["a"]},
    ),
    "a listed withdrawal": (
        of_an_object(Withdrawal.read),
        {"at": "2026-01-01T00:00:00+00:00", "project": ID, "action": "member.role", "object": ID}
        | {"to_state": "viewer"},
    ),
    **{kind.value: (partial(check_config, kind), yaml.safe_load(text)) for kind, text in EXAMPLES.items()},
}
FILES = {
    "CSV": (read_table, 'question;"answer"\r\n退货?;"30 ""days"""\r\n'.encode()),
    "a workbook": (read_sheets, saved(workbook(["input", "expected"], ["Hi", 30]))),
    "cases in YAML": (
        partial(read_cases, "a.yaml"),
        b"tests:\n- vars: {q: Hi}\n  assert: [{type: equals, value: a}]\n",
    ),
    "OTLP in protobuf": (
        lambda data: [*map(read_trace, read_otlp(data, is_json=False))],
        ParseDict(
            {
                "resourceSpans": [
                    {"scopeSpans": [{"spans": [SPAN | {"traceId": "A" * 21 + "Q==", "spanId": "A" * 10 + "E="}]}]}
                ]
            },
            ExportTraceServiceRequest(),
        ).SerializeToString(),
    ),
    "a repository": (
        partial(read_repository, "a.zip"),
        zipped(
            {"AGENTS.md": "Be kind.", ".cursor/rules/a.mdc": "---\nglobs: *.py\n---\nTest.", ".memoryhub.json": "{}"}
        ),
    ),
    "a Cursor rule": (
        lambda data: read_repository("a.zip", zipped({".cursor/rules/a.mdc": data})),
        b"---\ndescription: Use: always\nglobs: *.{py,md}, src/**\nalwaysApply: false\n---\nTest.",
    ),
    "EXPERIENCE.md": (
        lambda data: require_storable(list(_entries(decode(data)))),
        b"## A\n- **Cue:** a\n- **Lesson:** b\n",
    ),
    "a period": (lambda data: period_in(decode(data), today=date(2026, 3, 1)), b"on 28 February 2025, or 3 weeks ago"),
}

scalars = st.sampled_from([None, True, 0, -1, 1.5, 10**30, float("nan"), "", " ", "\0", "\ud800", "../a", "(", "名"])
junk = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner), max_leaves=3
)


def places_in(value, path=()):
    yield path
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from places_in(item, (*path, key))


def with_value(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = with_value(value[path[0]], path[1:], new)
    return copy


@pytest.mark.parametrize("name", DOCUMENTS)
def test_any_value_anywhere_in_a_document_is_read_or_refused(name):
    read, sample = DOCUMENTS[name]
    read(sample)

    @settings(max_examples=60)
    @given(st.sampled_from(list(places_in(sample))), junk)
    def reads_or_refuses(path, value):
        with suppress(Refusal, BadShape):
            read(with_value(sample, path, value))

    reads_or_refuses()


@pytest.mark.parametrize("name", FILES)
def test_a_file_with_any_stretch_replaced_is_read_or_refused(name):
    read, sample = FILES[name]
    read(sample)

    @settings(max_examples=60)
    @given(
        st.integers(0, len(sample)),
        st.integers(0, 8),
        st.binary(max_size=4) | st.text("0123456789", max_size=9).map(str.encode),
    )
    def reads_or_refuses(start, length, new):
        with suppress(Refusal):
            read(sample[:start] + new + sample[start + length :])

    reads_or_refuses()
