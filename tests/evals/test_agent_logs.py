import json

import pytest

from memoryhub.evals.reported_work import read_work
from memoryhub.lib.redaction.redactor import Redactor
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.redacting import redact_run
from tests.evals.agent_logs import CLAUDE_CODE, CODEX, command, item, printed, result, says, turn, uses

POST = uses("Bash", {"command": "post"}, "No", is_error=True)


def lines(records):
    return "\n".join(map(json.dumps, records))


def work_of(records, **raw):
    return read_work({"log": lines(records), **raw})


def runs_of(records):
    return [redact_run(run, Redactor()) for run in read_runs(lines(records).encode())]


def test_claude_code_gives_its_whole_answer_and_the_tokens_of_its_result():
    work = work_of(CLAUDE_CODE)

    assert (work.output, work.flaw, work.input_tokens, work.output_tokens) == ("Refunded.", "", 330, 65)
    assert [(step.kind, step.name, step.result) for step in work.steps] == [
        ("load", "refunds", ""),
        ("action", "Bash", "W1"),
    ]


def test_neither_a_subagent_nor_a_reply_that_was_begun_again_is_the_answer():
    nudge = printed("user", {"type": "text", "text": "Go on."}, isSynthetic=True)
    inner = [*uses("Bash", {}, parent_tool_use_id="Agent"), says("Checked.", "inner", parent_tool_use_id="Agent")]

    work = work_of([says("Half", "first"), nudge, inner[0], says("Refunded."), *inner[1:], result()])

    assert (work.output, [step.name for step in work.steps]) == ("Refunded.", ["Bash"])


def test_codex_gives_its_answer_its_steps_and_its_tokens():
    work = work_of(CODEX)

    assert (work.output, work.flaw, work.input_tokens, work.output_tokens) == ("Refunded.", "", 550, 100)
    assert [(step.kind, step.name, step.arguments, step.result) for step in work.steps] == [
        ("load", "refunds", {}, ""),
        ("action", "shell", {"command": "cat order.txt"}, "W1"),
        ("action", "file_change", {"changes": [{"path": "reply.txt", "kind": "add"}]}, ""),
        ("action", "mcp__shop__refund", {"order": "W1"}, "Paid"),
    ]


@pytest.mark.parametrize("ends", [True, False])
def test_a_command_that_outlasts_the_answer_counts_and_does_not_hide_it(ends):
    *events, end = turn(command("1", "serve", exit_code=None, event="started"))

    work = work_of([*events, *[command("1", "serve")] * ends, end])

    assert (work.output, work.flaw, [step.name for step in work.steps]) == ("Refunded.", "", ["shell"])


@pytest.mark.parametrize("fails", [True, False])
def test_a_load_that_failed_did_not_happen(fails):
    skill = [*uses("Skill", {"skill": "refunds"}, is_error=fails), result()]
    subagent = [*uses("Agent", {"subagent_type": "refunds"}, is_error=fails), result()]
    read = turn(command("1", "'cat .agents/skills/refunds/SKILL.md'", exit_code=int(fails)))

    for log in (skill, subagent, read):
        assert [(step.kind, step.name, step.blocked) for step in work_of(log).steps] == [("load", "refunds", fails)]
    assert ("skills" in runs_of(skill)[0].messages[0]) != fails


@pytest.mark.parametrize(
    ("log", "flaw"),
    [
        ([*POST, says("Sorry."), result()], ""),
        ([*POST, says("Bad key sk-1"), result(is_error=True, result="Bad key sk-1")], "ended with an error"),
        ([*POST, says("Sorry."), result(permission_denials=[{"tool_name": "Bash"}]), result()], "denied a use of Bash"),
        ([*POST, says("Let me")], "ends before"),
        (turn(command("1", "post", exit_code=1)), ""),
        (turn(command("1", "post", exit_code=None)), "denied a use of shell"),
        (turn(item("1", "file_change", status="failed")), "denied a use of file_change"),
        (turn(item("1", "mcp_tool_call", server="a", tool="b", error={"message": "No"})), "denied a use of mcp__a__b"),
        (turn(item("1", "collab_tool_call", tool="spawn_agent")), "subagent"),
        (turn(command("1", "post"))[:-1], "ends before"),
        ([*turn(command("1", "post"))[:-1], {"type": "turn.failed", "error": {"message": "sk-1"}}], "with an error"),
    ],
)
def test_a_run_that_broke_off_or_was_denied_a_tool_is_no_answer_but_its_actions_count(log, flaw):
    work = work_of(log)

    assert flaw in work.flaw
    assert "sk-1" not in work.flaw + work.output
    assert (bool(work.flaw), bool(work.output)) == (bool(flaw), "error" not in flaw and "ends" not in flaw)
    assert [(step.kind, step.blocked) for step in work.steps] == [("action", False)]


@pytest.mark.parametrize("damage", ['{}\n{{"type": "assis', "A warning\n{}"])
def test_a_damaged_line_hides_no_action(damage):
    work = read_work({"log": damage.format(lines([*POST, says("Sorry."), result()]))})

    assert (work.flaw, [step.name for step in work.steps]) == ("Part of its log could not be read.", ["Bash"])


def test_each_session_or_thread_of_a_file_is_a_run():
    other = [says("Hello", session_id="s2"), result(session_id="s2")]

    runs = runs_of([*CLAUDE_CODE, *other, *CODEX, *turn()])

    assert [run.format for run in runs] == ["claude-code", "claude-code", "codex", "codex"]
    assert len({run.id for run in runs}) == 4
