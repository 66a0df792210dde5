import csv
import hashlib
import io
import json

from reviews import decisions


def export(team, query):
    return b"".join(team.api(team.viewer).get(f"audit/export/?{query}").streaming_content).decode("utf-8-sig")


def test_the_log_filters_by_actor_action_and_date(team, live):
    def actions(**filters):
        return [event["action"] for event in team.api(team.viewer).get("audit/", filters).json()["results"]]

    assert actions(actor="reviewer", action="version.") == ["version.publish", "version.approve"]
    assert actions(channel="worker") == ["version.finish"]
    assert actions(until="2000-01-01") == []


def test_an_export_can_be_checked_with_no_server(team, live):
    team.api(team.viewer)
    events = [json.loads(line) for line in export(team, "format=jsonl").splitlines()]

    assert [hashlib.sha256(event["text"].encode()).hexdigest() for event in events] == [
        event["hash"] for event in events
    ]
    assert [json.loads(event["text"])["previous"] for event in events[1:]] == [event["hash"] for event in events[:-1]]
    assert team.api(team.viewer).get("audit/verify/").json()["holds"]


def test_a_reason_stays_text_in_a_spreadsheet(team):
    decisions.reject(team.draft("Text"), actor=team.reviewer, reason='=HYPERLINK("x")')

    [row] = csv.DictReader(io.StringIO(export(team, "format=csv&action=reject")))

    assert (row["actor"], row["reason"]) == ("default-reviewer", '\'=HYPERLINK("x")')
