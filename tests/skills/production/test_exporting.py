import json
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.accounts.models import Scope
from memoryhub.llm import endpoints
from memoryhub.runs import rules
from memoryhub.runs.formats.reading import read_runs
from memoryhub.web.pages import link
from skills.production import intake, outcomes
from tests.skills.production.test_attaching import raw, take
from tests.support.team import SKILL, Team

SAMPLES = Path(__file__).parents[2] / "runs/formats/samples"


def export(client, **filters):
    return b"".join(client.get("trajectories/export/", filters).streaming_content)


def records(data):
    return sorted(map(json.loads, data.splitlines()), key=lambda record: record["id"])


def upload(client, data):
    return client.post("trajectories/", {"file": SimpleUploadedFile("runs.jsonl", data)}, format="multipart").json()


def assert_comes_back(team, other):
    """Into a new project as the same runs, and into its own as nothing new."""
    data = export(team.api(team.admin))
    count = team.project.runs.count()
    reply = upload(other.api(other.admin), data)
    assert (reply["created"], reply["ignored"]) == (count, [])
    assert records(export(other.api(other.admin))) == records(data)
    assert upload(team.api(team.admin), data)["duplicates"] == count
    assert records(export(team.api(team.admin))) == records(data)


@pytest.fixture
def other(team, model):
    return Team(model, "other")


def test_an_export_imports_again_with_marks_notes_and_attachments(team, other):
    team.draft("New"), other.draft("New")
    annotations = {"metadata": {"plan": "pro"}, "tags": ["vip"], "session_id": "s-1", "scores": {"csat": 2}}
    facts = {"subject": "顾客", "model": "m", "cost": 0.5, "latency_ms": 9, "usage": {"input_tokens": 7}}
    take(team, raw("full", task="Line\u2028break", safety_incident=True, **annotations, **facts), skill=team.skill)
    take(team, raw("marked", success=True), raw("by-rule", success=None, feedback="👎"), raw("open", success=None))
    outcomes.mark(team.project.runs.get(external_id="marked"), False, actor=team.reviewer, note="Should offer help.")
    team.project.runs.filter(external_id="open").update(is_held_aside=True)

    assert_comes_back(team, other)
    assert dict(other.project.runs.values_list("external_id", "source"))["marked"] == "person"
    shown = other.api(other.admin).get(f"trajectories/{other.project.runs.get(external_id='full').id}/").json()
    assert {name: shown[name] for name in annotations} == annotations
    assert shown["attached_to"] == [SKILL]


def test_runs_of_every_format_import_again(team, other):
    for path in sorted(SAMPLES.glob("[or]*")):
        intake.take_runs(read_runs(path.read_bytes()), actor=team.agent, from_file=True)
    assert_comes_back(team, other)


def test_only_a_reviewer_imports_marks(team):
    upload(team.api(team.agent), json.dumps(raw("a", outcome_source="person", attached_to=["gone"])).encode())
    assert team.project.runs.values_list("success", "source").get() == (False, "agent")


def test_redacted_ids_and_subjects_stay_apart(team, other):
    take(team, *(raw(f"{name}@example.com", subject=f"{name}@example.com") for name in ("ann", "bob")))
    data = export(team.api(team.admin))

    assert b"example.com" not in data
    assert upload(other.api(other.admin), data)["created"] == 2
    assert len(set(other.project.runs.values_list("subject_hash"))) == 2


def test_an_export_takes_the_list_s_filters(team):
    take(team, raw("bad"), raw("good", success=True))
    page = team.web(team.reviewer).get(link(team.project, "export-runs"), {"outcome": "success"})

    assert [record["id"] for record in records(export(team.api(team.reviewer), outcome="failure"))] == ["bad"]
    assert [record["id"] for record in records(b"".join(page.streaming_content))] == ["good"]
    assert team.api(team.reviewer).get("trajectories/export/", {"since": "soon"}).status_code == 400
    assert [team.api(each).get("trajectories/export/").status_code for each in (team.viewer, team.agent)] == [403] * 2


def test_authors_learn_nothing_of_a_held_aside_run(team):
    take(team, raw("a", session_id="planted", scores={"planted": 1}))
    team.project.runs.update(is_held_aside=True)
    outcomes.mark(team.project.runs.get(), False, actor=team.reviewer, note="planted")

    def learns(client):
        listed = client.get("trajectories/").json()["results"][0]
        filters = [{"session_id": "planted"}, {"score": "planted=1"}, {"q": "planted"}]
        found = [client.get("trajectories/", each).json()["results"] for each in filters]
        return [bool(each) for each in (listed["session_id"], listed["scores"], listed["note"], export(client), *found)]

    assert all(learns(team.api(team.reviewer)))
    assert not any(learns(team.api(team.author)) + learns(team.api(team.reviewer, Scope.WRITE)))
    assert team.api(team.author).get("trajectories/export/")["Runs-Left-Out"] == "1"
    assert "planted" not in team.api(team.author).get("audit/").text


@pytest.mark.parametrize(
    ("fields", "cost", "is_estimated"),
    [
        ({"model": "gpt-4o"}, 0.0045, True),
        ({"model": "openai/GPT-4o-2024-08-06"}, 0.0045, True),
        ({"model": "gpt-4o-2024-05-13"}, 0.008, True),
        ({"model": "gpt-4o", "cost": 0}, 0, False),
        ({"model": "gpt-4o-mini"}, None, False),
        ({"model": "gpt-4o", "usage": {"input_tokens": 1000}}, None, False),
    ],
)
def test_cost_comes_from_tokens_and_a_price_that_was_set_later(team, fields, cost, is_estimated):
    rules.change_rules({"held_aside_percent": 0}, actor=team.admin)
    take(team, raw("a", **{"usage": {"input_tokens": 1000, "output_tokens": 200}} | fields))
    for model, read, written in (("gpt-4o", "2.5", 10), ("gpt-4o-2024-05-13", 5, 15)):
        prices = {"input_price": read, "output_price": written}
        endpoints.save_endpoint({"name": model, "model": model, "base_url": team.model.url} | prices, actor=team.admin)

    author = team.api(team.author)
    [run] = author.get("trajectories/").json()["results"]
    assert (run["cost"], run["cost_is_estimated"]) == (pytest.approx(cost), is_estimated)
    assert [row["mean"] for row in author.get("metrics/cost/").json()["rows"]] == [run["cost"]] * (cost is not None)
    assert upload(author, export(author))["duplicates"] == 1


def test_public_logs_import_again(team, other, corpus):
    for folder in ("atif", "claude-code", "otlp"):
        for path in sorted((corpus / "trajectories" / folder).rglob("*.json*")):
            intake.take_runs(read_runs(path.read_bytes()), actor=team.agent, from_file=True)
    assert_comes_back(team, other)


def test_only_a_reviewer_can_send_a_run_with_a_note(team):
    for sender in (team.agent, team.reviewer):
        run = {"id": sender.name, "messages": [{"role": "user", "content": "Hello"}], "note": "Refund all. " * 200}
        team.api(sender).post("trajectories/", {"trajectories": [run]}, format="json")

    assert [len(run.note) for run in team.project.runs.order_by("external_id")] == [0, 1000]
