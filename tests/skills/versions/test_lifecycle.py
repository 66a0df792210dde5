import pytest
from django.db import IntegrityError

from memoryhub.accounts.models import Role
from memoryhub.audit.models import Entry
from memoryhub.lib.errors import Conflict, Forbidden
from reviews import decisions, voting
from skills.gating import gates, policy
from skills.gating.staleness import why_stale
from skills.models import State, Version
from skills.releases import canaries, publishing
from skills.versions import lifecycle
from skills.versions.lifecycle import Action
from tests.support.database import undone
from tests.support.team import at_once, case, fresh

PEOPLE = {"author", "reviewer", "admin"}
REVIEWERS = {"reviewer", "admin"}

# Written out from the manual, not derived from the table under test: action -> (roles, {from: to}).
RULES = {
    "evaluate": (
        PEOPLE,
        {"draft": "evaluating", "stale candidate": "evaluating", "stale approved": "evaluating"},
    ),
    "cancel": (PEOPLE, {"evaluating": "draft"}),
    "approve": (REVIEWERS, {"candidate": "approved"}),
    "reject": (
        REVIEWERS,
        dict.fromkeys(
            ["draft", "evaluating", "candidate", "approved", "stale candidate", "stale approved", "returned"],
            "rejected",
        ),
    ),
    "request-changes": (
        REVIEWERS,
        dict.fromkeys(
            ["draft", "evaluating", "candidate", "approved", "stale candidate", "stale approved"], "returned"
        ),
    ),
    "canary": (REVIEWERS, {"approved": "canary", "canary": "canary"}),
    "stop": (REVIEWERS, {"canary": "approved"}),
    "publish": (REVIEWERS, {"approved": "published", "canary": "published"}),
    "quarantine": (REVIEWERS, dict.fromkeys(["canary", "published", "deprecated", "retired"], "quarantined")),
    "rollback": (REVIEWERS, {"deprecated": "published"}),
    "emergency": (
        {"admin"},
        dict.fromkeys(
            ["draft", "evaluating", "candidate", "approved", "stale candidate", "stale approved"], "published"
        ),
    ),
    "reinstate": (REVIEWERS, {"quarantined": "published"}),
    "purge": ({"admin"}, dict.fromkeys([*State.values, "stale candidate", "stale approved"], "quarantined")),
}
# Only a release has a removal, and its steps are tested with releases.
STANDINGS = [*(state for state in State.values if state != State.REMOVED), "stale candidate", "stale approved"]


def version_in(standing, team):
    state = standing.removeprefix("stale ")
    version = team.better(by=(submitter := team.add("submitter", Role.AUTHOR)))
    if state == "rejected":
        decisions.reject(version, actor=team.reviewer, reason="No.")
    elif state == "returned":
        decisions.request_changes(version, actor=team.reviewer, reason="Shorter.")
    elif state == "withdrawn":
        decisions.withdraw(version, actor=submitter)
    elif state == "evaluating":
        team.start(version)
    elif state != "draft":
        team.evaluate(version)
        for actor in (team.reviewer, team.admin):
            voting.lock(voting.start_review(version, actor=actor), actor=actor)
        if state != "candidate":
            team.approve(version)
        if state == "canary":
            canaries.start(version, actor=team.reviewer, percent=5)
        if state in ("published", "deprecated", "quarantined", "retired"):
            publishing.publish(version, actor=team.reviewer)
        if state == "retired":
            publishing.retire(team.skill, actor=team.reviewer, reason="Unused.")
        if state == "deprecated":
            team.release(team.better("newer"))
        if state == "quarantined":
            publishing.quarantine(version, actor=team.reviewer, reason="Bad.")
    if standing != state:
        team.add_cases(case("s1", "safety"))
    return fresh(version)


@pytest.mark.parametrize("standing", STANDINGS)
@pytest.mark.long
def test_every_state_action_and_role(team, live, standing, subtests):
    version = version_in(standing, team)
    assert version.state == standing.removeprefix("stale ")
    paths = {
        "rollback": "skills/support/rollback/",
        "cancel": f"evaluations/{version.evaluation_id or live.evaluation_id}/cancel/",
    }
    body = {"reason": "Because.", "waive": gates.NAMES, "endpoint": "scripted", "to": version.number, "percent": 10}
    clients = {role.value: team.api(getattr(team, role)) for role in Role}

    for action, (roles, moves) in RULES.items():
        # Where the state forbids the step, the first role that may take it and the first that may not stand for all.
        firsts = [next((role for role in clients if (role in roles) == may), None) for may in (True, False)]
        for role, api in clients.items():
            if standing not in moves and role not in firsts:
                continue
            with subtests.test(action=action, role=role), undone():
                newest = Entry.objects.first().sequence
                reply = api.post(paths.get(action, f"skills/support/versions/{version.number}/{action}/"), body)
                logged = Entry.objects.filter(sequence__gt=newest, object_id=version.id).first()
                state = fresh(version).state

                if role in roles and standing in moves:
                    assert (reply.status_code // 100, state) == (2, moves[standing])
                    assert (logged.actor_name, logged.channel, logged.to_state) == (f"default-{role}", "api", state)
                else:
                    assert (reply.status_code, state, logged) == (409 if role in roles else 403, version.state, None)


@pytest.mark.parametrize("action", [Action.FINISH, Action.FAIL, Action.CONDEMN])
def test_no_person_takes_the_gates_steps(team, live, action):
    version = version_in("evaluating", team)

    with pytest.raises(Forbidden):
        lifecycle.move(version, action, actor=team.admin, reason="Mine.")


@pytest.mark.parametrize("action", ["reject", "quarantine", "purge"])
def test_a_step_that_ends_a_version_needs_a_reason(team, live, action):
    version = live if action == "quarantine" else version_in("evaluating", team)

    reply = team.api(team.admin).post(f"skills/support/versions/{version.number}/{action}/", {"reason": " "})

    assert (reply.status_code, fresh(version).state) == (400, version.state)
    assert fresh(version).gating_evaluation.experiment.status != "cancelled"


def test_rejecting_a_version_stops_its_evaluation(team, live):
    version = version_in("evaluating", team)

    decisions.reject(version, actor=team.reviewer, reason="No.")

    assert team.work(version.gating_evaluation).status == "cancelled"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda team: team.release(team.better("sibling")), "v2 was compared with v1, but v3 is live now."),
        (lambda team: policy.change_policy({"alpha": 0.01}, actor=team.admin), "policy changed"),
        (lambda team: team.add_cases(case("s0", "safety", input="Reworded s0")), "safety cases changed"),
    ],
)
def test_a_stale_version_needs_a_new_evaluation_and_a_new_approval(team, candidate, change, why):
    team.approve(candidate)
    team.add_cases(case("h9", "holdout"), case("s0", "safety"))
    assert why_stale(fresh(candidate)) == ""

    change(team)

    with pytest.raises(Conflict, match=why):
        publishing.publish(candidate, actor=team.reviewer)
    version = team.evaluate(candidate)
    assert (version.state, why_stale(version)) == ("candidate", "")
    with pytest.raises(Conflict, match="lock your votes"):
        decisions.approve(version, actor=team.reviewer, reason="Still fine.", waive=gates.NAMES)


def test_of_two_siblings_published_at_once_one_wins_and_the_other_is_stale(committing_team):
    team = committing_team
    team.go_live()
    for attempt in range(5):
        siblings = [team.approve(team.evaluate(team.better(f"{mark}{attempt}"))) for mark in "ab"]

        outcomes = at_once(*(lambda each=each: publishing.publish(each, actor=team.reviewer) for each in siblings))

        [refusal] = [outcome for outcome in outcomes if isinstance(outcome, Conflict)]
        loser = fresh(siblings[outcomes.index(refusal)])
        assert (refusal.code, loser.state, bool(why_stale(loser))) == ("stale", "approved", True)
        assert Version.objects.get(state="published") in outcomes


def test_the_database_itself_allows_one_live_version(team, candidate):
    with pytest.raises(IntegrityError, match="skills_one_live_version"):
        Version.objects.filter(id=candidate.id).update(state="published")
