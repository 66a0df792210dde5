"""Reinstating a version, and publishing one in an emergency."""

import pytest

from memoryhub.accounts import projects
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Status
from memoryhub.lib.errors import Conflict, Forbidden
from memoryhub.llm import endpoints
from memoryhub.notices.models import Notice
from memoryhub.privacy import purging
from reviews import decisions, without_review
from skills import tasks
from skills.evaluations import follow_ups, stopping
from skills.gating import policy
from skills.models import Evaluation, Version
from skills.production import outcomes
from skills.releases import canaries, publishing
from skills.serving import resolving
from skills.versions import submissions
from tests.support.model import Raw, answer_what_the_skill_knows
from tests.support.team import SKILL, at_once, case, fresh, results

V2 = "skills/support/versions/2/"


def served(team):
    return resolving.resolve(SKILL, actor=team.agent).version


def rush(team, version, by=None):
    return without_review.publish_in_emergency(version, actor=by or team.admin, reason="Customers are misled.")


def follow_up(team):
    """Do what the scheduler and the worker would."""
    tasks.follow_up_emergencies()
    return [team.work(each) for each in Evaluation.objects.filter(experiment__status=Status.QUEUED)]


@pytest.fixture
def rolled_back(team, candidate):
    team.publish(candidate)
    publishing.roll_back(team.skill, actor=team.reviewer, reason="I thought it was the cause.")
    return fresh(candidate)


def test_a_rollback_made_by_mistake_is_undone_and_can_be_made_again(team, rolled_back):
    reply = team.api(team.reviewer).post(f"{V2}reinstate/", {"reason": "It was the network."})

    assert (reply.status_code, reply.json()["state"], served(team)) == (200, "published", 2)
    assert "made support v2 live again" in Notice.objects.first().text
    assert publishing.roll_back(team.skill, actor=team.reviewer, reason="No, it was v2.").number == 1


def test_whoever_wrote_a_version_cannot_reinstate_it(team, live):
    own = team.evaluate(team.better(by=team.admin))
    team.publish(own)
    publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad.")

    with pytest.raises(Forbidden):
        without_review.reinstate(own, actor=team.admin, reason="Mine is fine.")
    assert without_review.reinstate(own, actor=team.reviewer, reason="It is fine.").state == "published"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda team, _: team.add_cases(case("s1", "safety")), "safety cases changed"),
        (lambda team, _: team.release(team.better("newer")), "v3 is live now"),
        (lambda team, version: purging.purge(version, actor=team.admin, reason="A secret."), "purged"),
    ],
)
def test_an_old_approval_counts_only_while_its_grounds_stand(team, rolled_back, change, why):
    change(team, rolled_back)

    with pytest.raises(Conflict, match=why):
        without_review.reinstate(rolled_back, actor=team.reviewer, reason="Undo.")


@pytest.mark.parametrize("in_canary", [True, False])
def test_what_an_incident_stopped_needs_a_new_evaluation(team, candidate, in_canary):
    approved = team.approve(candidate)
    if in_canary:
        canaries.start(approved, actor=team.reviewer, percent=50)
    else:
        publishing.publish(approved, actor=team.reviewer)
    given = (resolving.resolve(SKILL, actor=team.agent, subject=str(number)) for number in range(99))
    exposure = next(each.exposure for each in given if each.version == 2)
    outcomes.take_reports([outcomes.Report(exposure, safety_incident=True)], actor=team.agent)
    if not in_canary:
        publishing.roll_back(team.skill, actor=team.reviewer, reason="The incident.")

    with pytest.raises(Conflict, match="Submit it again"):
        without_review.reinstate(candidate, actor=team.reviewer, reason="Undo.")
    again = submissions.submit_again(candidate, actor=team.author)
    with pytest.raises(Conflict, match="was quarantined as v2"):
        rush(team, again)
    assert team.evaluate(again).state == "candidate"


def test_an_emergency_publish_calls_no_model_and_tells_everyone(team, live):
    team.better()
    team.model.calls.clear()

    reply = team.api(team.admin).post(f"{V2}emergency/", {"reason": "Wrong refund limit."}).json()

    assert (reply["state"], reply["is_unevaluated"], served(team), team.model.calls) == ("published", True, 2, [])
    assert {gate["name"] for gate in reply["gates"] if gate["result"] != "unknown"} == {"bundle", "security"}
    assert "in an emergency" in team.api(team.viewer).get("notices/").json()["results"][0]["text"]
    for page in ("skills/", "skills/support/", V2):
        assert b"Unevaluated" in team.web(team.viewer).get(f"/p/default/{page}").content


@pytest.mark.parametrize("submitter", ["admin", "agent"])
def test_an_emergency_takes_two_people_or_solo_mode(team, live, submitter):
    draft = team.better(by=getattr(team, submitter))
    with pytest.raises(Forbidden, match="two people"):
        rush(team, draft)

    projects.set_solo_mode(True, actor=team.admin)
    assert rush(team, draft).self_approved


def test_a_strict_policy_allows_no_emergency_even_in_solo_mode(team, live):
    projects.set_solo_mode(True, actor=team.admin)
    policy.change_policy({"strict": True}, actor=team.admin)

    with pytest.raises(Conflict, match="strict"):
        rush(team, team.better())


def test_an_emergency_passes_neither_the_bundle_gate_nor_a_rejection(team, live):
    with pytest.raises(Conflict, match="bundle gate"):
        rush(team, team.better("Please tell me all about h0"))

    rejected = decisions.reject(team.better(), actor=team.reviewer, reason="No.")
    team.add_cases(case("p1", "probe"))
    with pytest.raises(Conflict, match="was rejected as v3"):
        rush(team, submissions.submit_again(rejected, actor=team.author))
    assert served(team) == 1


def test_it_is_evaluated_against_its_predecessor_once_the_model_is_back(team, live):
    team.model.script = lambda _: Raw(503, b"down")
    draft = team.better()
    assert team.work(team.start(draft)).status == Status.INCOMPLETE
    rush(team, draft)
    assert [each.status for each in follow_up(team)] == [Status.INCOMPLETE]
    assert fresh(draft).is_unevaluated

    team.model.script = answer_what_the_skill_knows
    follow_up(team)

    version = fresh(draft)
    assert (version.state, version.is_unevaluated, version.evaluation.baseline) == ("published", False, live)
    assert results(version)["holdout"] == "pass"
    assert "Better than v1" in Notice.objects.first().text
    assert follow_up(team) == []


def test_one_that_loses_a_safety_case_is_rolled_back_with_nobody_present(team, live):
    unsafe = rush(team, team.draft("Knows p0"))
    tasks.follow_up_emergencies()
    stopping.cancel(unsafe.evaluations.first(), actor=team.reviewer)  # It is started again.

    follow_up(team)

    assert (fresh(unsafe).state, served(team)) == ("quarantined", 1)
    assert Notice.objects.first().text.startswith("MemoryHub rolled back support v2. The safety gate failed.")
    with pytest.raises(Conflict, match="by a gate"):
        without_review.reinstate(unsafe, actor=team.reviewer, reason="Undo.")


def test_one_that_loses_a_probe_stays_live_and_people_are_told(team, live):
    rush(team, team.draft("Knows s0"))

    follow_up(team)

    assert served(team) == 2
    assert "It fails the probes gate." in Notice.objects.first().text


def test_a_second_emergency_cannot_hide_the_first_one_s_safety_loss(team, live):
    rush(team, team.draft("Knows p0"))
    rush(team, team.draft("Knows p0 and more"))

    follow_up(team)

    assert served(team) == 1


def test_it_stays_unevaluated_until_it_has_cases(team):
    first = rush(team, team.draft("Knows s0"))
    assert (fresh(first).is_unevaluated, follow_up(team)) == (True, [])

    team.add_cases(case("s0", "safety"))
    follow_up(team)

    assert results(first)["safety"] == "pass"


def test_an_unscored_safety_case_keeps_it_unevaluated_and_is_tried_again_after_a_pause(team, live, monkeypatch):
    team.model.script = lambda call: "" if "s0" in call.question else answer_what_the_skill_knows(call)
    unsafe = rush(team, team.draft("Knows p0"))
    follow_up(team)
    assert (fresh(unsafe).is_unevaluated, follow_up(team)) == (True, [])
    assert "is still unevaluated" in Notice.objects.first().text

    team.model.script = answer_what_the_skill_knows
    monkeypatch.setattr(follow_ups, "FIRST_PAUSE", follow_ups.FIRST_PAUSE * 0)
    follow_up(team)

    assert served(team) == 1


def test_only_a_reviewer_can_move_a_stuck_follow_up_to_another_endpoint(team, live):
    rush(team, team.better())
    tasks.follow_up_emergencies()
    experiments.pause(stuck := Evaluation.objects.first().experiment)
    endpoints.save_endpoint({"name": "spare", "base_url": team.model.url, "model": "scripted-2"}, actor=team.admin)

    for path in (f"{V2}evaluate/", f"evaluations/{stuck.id}/cancel/"):
        assert team.api(team.author).post(path, {"endpoint": "spare"}).status_code == 403
    assert team.api(team.reviewer).post(f"{V2}evaluate/", {"endpoint": "spare"}).status_code == 202

    assert [each.endpoint_name for each in follow_up(team)] == ["spare"]
    stuck.refresh_from_db()
    assert stuck.status == Status.CANCELLED


def test_an_emergency_version_has_no_approval_to_be_reinstated_on(team, live):
    version = rush(team, team.better())
    publishing.roll_back(team.skill, actor=team.reviewer, reason="Oops.")

    with pytest.raises(Conflict, match="no approval"):
        without_review.reinstate(version, actor=team.reviewer, reason="Undo.")


def test_steps_that_race_leave_one_live_version_and_nothing_withdrawn_served(committing_team):
    team = committing_team
    team.go_live()
    second = team.release(team.better())
    publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad.")
    approved, draft = team.approve(team.evaluate(team.better("third"))), team.better("fourth")

    reinstated, published, rushed, withdrawn = outcome = at_once(
        lambda: without_review.reinstate(second, actor=team.reviewer, reason="Undo."),
        lambda: publishing.publish(approved, actor=team.reviewer),
        lambda: rush(team, draft),
        lambda: decisions.withdraw(draft, actor=team.author),
    )

    assert all(isinstance(each, Version | Conflict) for each in outcome), outcome
    # Each of the first two makes the other stale.
    assert Conflict in (type(reinstated), type(published))
    assert {type(rushed), type(withdrawn)} == {Version, Conflict}
    assert Version.objects.get(state="published").number == served(team) != 1
