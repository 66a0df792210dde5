"""What one upload of runs may cost, and how uploads share the database."""

import json
import threading
import time

import pytest
from django.db import connection

from memoryhub.lib import limits
from memoryhub.lib.errors import TooLarge
from memoryhub.runs import rules, storing
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.formats.reported import parse_run
from memoryhub.runs.models import Run
from skills.production import intake
from tests.support.team import at_once

STATE = [{}] * 400
MESSAGE = {"role": "user", "content": "Hi", "state": STATE}


def upload(team, records):
    data = "\n".join(map(json.dumps, records)).encode()
    return intake.take_runs(read_runs(data), actor=team.agent)


def saying(text, run_id="r1"):
    return {"id": run_id, "messages": [{"role": "user", "content": text}]}


def span(number):
    attributes = [{"key": "gen_ai.input.messages", "value": {"stringValue": json.dumps([MESSAGE])}}]
    spans = [{"traceId": f"{number + 1:032}", "spanId": "1" * 16, "attributes": attributes}]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


@pytest.mark.parametrize(
    "record",
    [
        lambda number: MESSAGE,
        lambda number: {"type": "user", "sessionId": str(number), "message": MESSAGE},
        lambda number: {"type": "item.completed" if number else "thread.started", "item": {"id": number, "x": STATE}},
        span,
    ],
    ids=["messages", "claude-code", "codex", "otlp"],
)
def test_runs_that_are_held_until_their_file_ends_have_a_limit(team, monkeypatch, record):
    monkeypatch.setattr(limits, "KEPT_BYTES", limits.MIB, raising=False)

    assert upload(team, map(record, range(10))).created
    with pytest.raises(TooLarge, match="more than 1 MiB"):
        upload(team, map(record, range(100)))


def test_values_add_up_within_a_record_and_not_over_runs_that_are_let_go(team, monkeypatch):
    monkeypatch.setattr(limits, "JSON_VALUES", 1000)
    monkeypatch.setattr("memoryhub.runs.formats.documents.LONG_CHARACTERS", 100)
    monkeypatch.setattr("memoryhub.lib.files.decoding.PART_BYTES", 100)

    assert upload(team, ({"id": number, "messages": [MESSAGE]} for number in range(5))).created == 5
    with pytest.raises(TooLarge, match="1,000 values"):
        upload(team, [{"messages": [MESSAGE], "other": STATE}])


@pytest.mark.parametrize("run", [{"messages": [MESSAGE]}, saying(json.dumps(STATE))])
def test_one_run_has_a_limit_on_values_also_inside_a_string(team, monkeypatch, run):
    monkeypatch.setattr(limits, "RUN_VALUES", 500, raising=False)

    with pytest.raises(TooLarge, match="500 values"):
        upload(team, [run])


def test_one_run_can_name_only_so_many_people(team, monkeypatch):
    monkeypatch.setattr(limits, "RUN_MENTIONS", 50, raising=False)
    people = [{"street": f"{number} Main Street"} for number in range(100)]

    assert upload(team, [saying(json.dumps(people[:2]))]).created
    with pytest.raises(TooLarge, match="50 different mentions"):
        upload(team, [saying(json.dumps(people), "r2")])


def test_redaction_that_outlasts_its_time_refuses_the_upload(team, monkeypatch):
    monkeypatch.setattr(limits, "WORK_SECONDS", 0.5, raising=False)
    # Each match is one letter, and is found only after a search to the end of the text.
    rules.change_rules({"redaction_patterns": "a*b|a"}, actor=team.admin)

    with pytest.raises(TooLarge, match=r"more than 0\.5 seconds"):
        upload(team, [saying("Hi", "r0"), saying("a" * 100_000)])
    assert not Run.objects.exists()


def test_a_search_that_could_not_be_stopped_in_time_is_not_begun(team):
    rules.change_rules({"redaction_patterns": "a[ab]{900}c"}, actor=team.admin)

    assert upload(team, [saying("x" * 1000)]).created
    with pytest.raises(TooLarge, match=r"a text of more than [\d,]+ bytes"):
        upload(team, [saying("x" * 3_000_000, "r2")])


def is_anyone_waiting():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_stat_clear_snapshot()")
        cursor.execute("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
        return bool(cursor.fetchone())


@pytest.mark.parametrize("exist", [False, True])
def test_a_short_upload_in_the_middle_of_a_long_one_does_not_deadlock(committing_team, monkeypatch, exist):
    agent, halfway, store = committing_team.agent, threading.Event(), storing.save
    runs = [parse_run(saying("Hi", f"r{number}")) for number in range(101)]
    # The long one comes last to the run that the short one takes first.
    runs.sort(key=lambda run: storing.id_hash(agent.project, run.id), reverse=True)
    intake.take_runs(runs if exist else [], actor=agent)

    def store_and_pause(batch):
        store(batch)
        if len(batch) == 100:
            meanwhile.extend(at_once(lambda: intake.take_runs([parse_run(saying("Hi", "x"))], actor=agent)))
            halfway.set()
            while not is_anyone_waiting():
                time.sleep(0.01)

    def short():
        assert halfway.wait(30)
        return intake.take_runs([runs[0], runs[-1]], actor=agent)

    meanwhile = []
    monkeypatch.setattr(storing, "save", store_and_pause)
    taken = at_once(lambda: intake.take_runs(runs, actor=agent), short)

    assert taken == [intake.Intake(**{"duplicates" if exist else "created": 101}), intake.Intake(duplicates=2)]
    assert meanwhile == [intake.Intake(created=1)]
