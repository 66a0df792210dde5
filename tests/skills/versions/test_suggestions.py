import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.accounts.access import Actor
from memoryhub.audit.models import Entry
from memoryhub.bundles.starters import starter
from memoryhub.evolution.proposals import autonomy, requesting
from memoryhub.harness.kinds import GUARDRAIL_KINDS, Kind
from memoryhub.lib.errors import Conflict, Forbidden
from memoryhub.notices.models import Notice
from memoryhub.privacy import erasing
from memoryhub.privacy.subject_data import Request
from reviews import adoption
from skills.models import Suggestion, Version
from skills.versions import submissions, suggestions
from tests.skills.components import POLICY, adopted, bundle, component_md, draft, zip_of

STRICTER = POLICY.replace("max: 100", "max: 20")


def send_run(team, run_id, subject):
    run = {"id": run_id, "subject": subject, "messages": [{"role": "user", "content": f"Refund {run_id} please"}]}
    team.api(team.agent).post("trajectories/", {"trajectories": [run]}, format="json")


def suggest(team, text=STRICTER, **fields):
    body = {"files": {"SKILL.md": text}, "reason": "Large refunds went wrong.", **fields}
    return team.api(team.agent).post("suggestions/", body, format="json")


def test_an_agent_token_cannot_make_a_guardrail_by_any_route(team):
    agent, author = team.api(team.agent), team.api(team.author, "write")

    def upload(route, archive):
        return agent.post(route, {"file": SimpleUploadedFile("a.zip", archive)}, format="multipart")

    for kind in GUARDRAIL_KINDS:
        name, text = kind.replace("_", "-"), starter(kind)
        route, archive = f"skills/{name}/versions/", zip_of({f"{name}/SKILL.md": text, "a/SKILL.md": component_md("a")})
        assert agent.post(route, {"files": {"SKILL.md": text}}, format="json").status_code == 403
        assert upload("skills/", archive).status_code == 403
        imported = upload("harness/import/", zip_of({"SKILL.md": text}))
        assert "Only a person" in imported.json()["parts"][0]["skipped"]
        assert author.post(route, {"files": {"SKILL.md": text}}, format="json").status_code == 201
        for disguise, status in ((component_md(name), 409), (text + "More.", 403)):
            assert agent.post(route, {"files": {"SKILL.md": disguise}}, format="json").status_code == status
    assert set(Version.objects.values_list("submitted_by", flat=True)) == {team.author.id}
    state = {"files": {"SKILL.md": starter(Kind.WORKING_STATE)}}
    assert agent.post("skills/working-state/versions/", state, format="json").status_code == 201


@pytest.mark.parametrize("kind", [*sorted(GUARDRAIL_KINDS), Kind.KNOWLEDGE])
def test_a_proposer_cannot_make_a_guardrail_or_knowledge_even_in_a_persons_name(team, kind):
    with pytest.raises(Forbidden):
        submissions.submit(bundle(starter(kind)), actor=team.author, proposed=True)
    skill = draft(team, starter(kind)).skill
    with pytest.raises(Forbidden):
        requesting.start(actor=team.author, method="lessons", skill_name=skill.name)
    with pytest.raises(Forbidden):
        autonomy.change_autonomy(skill, {"level": "L1", "method": "lessons"}, actor=team.reviewer)


def test_an_agent_token_cannot_make_knowledge(team):
    with pytest.raises(Forbidden):
        submissions.submit(bundle(starter(Kind.KNOWLEDGE)), actor=team.agent)
    assert submissions.submit(bundle(starter(Kind.KNOWLEDGE)), actor=team.author)


def test_the_scheduled_proposer_is_a_machine_for_all_its_authors_rights(team):
    scheduled = autonomy.scheduled_actor(team.project)
    with pytest.raises(Forbidden):
        submissions.submit(bundle(POLICY), actor=scheduled)
    with pytest.raises(Forbidden):
        suggestions.adopt(suggestions.suggest(bundle(POLICY), actor=scheduled, reason="Why."), actor=scheduled)


def test_a_suggestion_changes_nothing_until_a_person_makes_it_their_draft(team):
    adopted(team, POLICY)
    send_run(team, "run-1", "ann")
    made = suggest(team, runs=["run-1"]).json()
    assert Version.objects.count() == 1
    web, page = team.web(team.reviewer), Notice.objects.get(text__contains="suggests").path
    assert page in web.get("/p/default/harness/").text
    shown = web.get(page).text
    assert all(text in shown for text in ("Large refunds went wrong.", "Refund run-1", "&quot;max&quot;: 20"))
    assert "Refund run-1" not in team.web(team.viewer).get(page).text
    for actor in (team.agent, team.viewer):
        assert team.api(actor).post(f"suggestions/{made['id']}/adopt/").status_code == 403
    assert team.api(team.agent).get("suggestions/").status_code == 403

    assert "your draft now" in web.post(f"{page}adopt/", follow=True).text
    version = Version.objects.get(number=2)
    assert (version.state, version.submitted_by, version.digest) == ("draft", team.reviewer.user, made["digest"])
    with pytest.raises(Forbidden):
        team.approve(team.evaluate(version), by=team.reviewer)
    assert team.api(team.author).post(f"suggestions/{made['id']}/adopt/").status_code == 409
    assert team.api(team.author).get(f"suggestions/{made['id']}/").json()["files"] == {}
    actions = Entry.objects.filter(object_id=made["id"]).values_list("action", flat=True)
    assert set(actions) == {"suggestion.make", "suggestion.adopt"}


def test_a_suggestion_from_someones_campaign_is_theirs_too(team):
    version = suggestions.adopt(suggestions.suggest(bundle(POLICY), actor=team.admin, reason="Why."), actor=team.author)
    assert adoption.adopt([version], actor=team.admin, reason="Fine.")[0].refusal
    assert not adoption.adopt([version], actor=team.reviewer, reason="Fine.")[0].refusal


def test_what_was_dismissed_is_not_suggested_again(team):
    system = Actor.system(team.project)
    made = suggestions.suggest(bundle(POLICY), actor=system, reason="It recurred.")
    assert team.api(team.author).post(f"suggestions/{made.id}/dismiss/").json()["status"] == "dismissed"
    assert "dismissed it" in team.web(team.viewer).get(f"/p/default/harness/suggestions/{made.id}/").text
    with pytest.raises(Conflict, match="is dismissed"):
        suggestions.suggest(bundle(POLICY), actor=system, reason="It recurred again.")


def test_a_bad_suggestion_is_refused_with_the_cause(team):
    for reply, cause in (
        (suggest(team, component_md("a")), "Submit this as a draft"),
        (suggest(team, POLICY.replace("  deny:", "  denny:")), "Did you mean deny"),
        (suggest(team, runs=["unsent"]), "no run 'unsent'"),
        (suggest(team, reason=" "), "reason"),
    ):
        assert (reply.status_code, cause in reply.json()["error"]["message"]) == (400, True)
    assert not Suggestion.objects.exists()


def test_erasing_a_subject_removes_the_suggestions_made_of_their_data(team):
    send_run(team, "run-1", "ann-4711")
    send_run(team, "run-2", "bob-0815")
    suggest(team, runs=["run-1"])
    suggest(team, POLICY + "As for ann-4711.")
    kept = suggest(team, POLICY, runs=["run-2"]).json()["id"]
    dismissed = suggest(team, POLICY + "Later.", reason="As ann-4711 found.").json()["id"]
    team.api(team.author).post(f"suggestions/{dismissed}/dismiss/")
    assert Suggestion.objects.count() == 4
    erasing.erase(Request(subject="ann-4711"), actor=team.admin, reason="They asked.")
    assert str(Suggestion.objects.get().id) == kept
