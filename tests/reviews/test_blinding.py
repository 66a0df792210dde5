import re
from itertools import islice

import pytest
from django.db.models import Case, Value, When
from django.utils import timezone

from memoryhub.accounts.models import Role, Scope
from memoryhub.audit import checkpoints
from memoryhub.audit.models import Entry
from memoryhub.evals.execution import next_calls
from memoryhub.evals.models import Trial
from memoryhub.llm import endpoints
from reviews import comments, pair_sampling, releasing, voting
from reviews.models import Review
from skills.evaluations import solvers, verdicts
from skills.gating import policy
from skills.releases import environments
from tests.evals.judges import samples as judges
from tests.support.model import answer_what_the_skill_knows, completion
from tests.support.routes import every_route, furnish, probe
from tests.support.team import HOLDOUT, case, fresh, results

V2 = "skills/support/versions/2/"
# These end a reviewer's blindness, or the voting, and are meant to.
REVEALING = {"lock", "look-early", "api-reviews-lock", "api-lifecycle-look-early", "api-releases-look-early"}


def walk(routes, clients):
    replies = {}
    for route in routes:
        if route.name in ("test-endpoint", "api-endpoints-test"):
            continue  # They report a new call's own latency.
        for label, client in clients.items():
            if route.is_api == label.startswith("api"):
                for method, reply in islice(probe(client, route), 1 if route.name in REVEALING else 2):
                    replies[label, method, route.path] = reply
    return replies


def steady(replies, known_ids):
    """Less what differs between any two requests: tokens, and the ids and times of what a POST has just made."""

    def scrub(method, status, text):
        text = re.sub(
            r'(csrfmiddlewaretoken" value="|"exposure":"|"exported_at": "|testserver/me/|/reset/mhr_)[^"]+', r"\1", text
        )
        text = re.sub(r"As of [\d :-]+ UTC|\d+\sminutes? ago", "", text)
        if method == "post" and status < 300:
            text = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "", text)
            text = re.sub(r"[0-9a-f-]{36}", lambda found: found[0] * (found[0] in known_ids), text)
        return status, text

    return {key: scrub(key[1], *reply) for key, reply in replies.items()}


def flip(version):
    """Make each output the other arm's, with its grades, tokens and latency. Every pair's two texts stay put."""
    experiments = [each.experiment for each in version.evaluations.all()]
    trials = Trial.objects.filter(experiment__in=experiments)
    trials.update(arm=Case(When(arm="baseline", then=Value("was baseline")), default=Value("was candidate")))
    trials.update(arm=Case(When(arm="was baseline", then=Value("candidate")), default=Value("baseline")))
    for experiment in experiments:
        next_calls.settle(experiment)
    verdicts.count_votes(fresh(version), voting.votes_by_case(version.gating_evaluation))


@pytest.fixture
def flippable(team, request):
    """v2 wins three cases and loses one, so either way round no gate fails. Each arm has its own token count."""

    def script(call):
        return completion(answer_what_the_skill_knows(call), usage=(len(call.system), 5))

    team.model.script = script
    first = team.draft("Knows s0 h3")
    team.add_cases(*(case(f"h{number}", "holdout") for number in range(4)), case("s0", "safety"), case("t0", "train"))
    policy.change_policy({"approvers": 2}, actor=team.admin)
    team.approve(team.evaluate(first), by=team.admin)
    team.publish(first)
    sibling = team.evaluate(team.draft("Knows h0"))
    assert sibling.state == "rejected"
    version = team.draft("Knows s0 h0 h1 h2 and more besides", note="It now answers h0.")
    if is_in_release := getattr(request, "param", "alone") != "alone":
        releasing.make_release([version, team.draft("More", name="extra")], actor=team.author, note="It is wordier.")
    endpoints.save_endpoint({"name": "second", "base_url": team.model.url, "model": "scripted-2"}, actor=team.admin)
    solvers.evaluate_across(version, actor=team.author, endpoint_name="scripted", also=["second"])
    for evaluation in version.evaluations.all():
        team.work(evaluation)
    version = fresh(version)
    if is_in_release:
        preview = environments.add_environment("preview", actor=team.admin)
        environments.serve(preview, [version], actor=team.author, reason="To see the wordier one.")
    colleague = team.add("colleague", Role.REVIEWER)
    review = voting.start_review(version, actor=colleague)
    voting.vote(review, review.pairs.first().id, None, actor=colleague, note="The wordier one is new.")
    team.vote(version, by=colleague)
    team.approve(version, by=colleague)
    comments.add_comment(version, "The candidate is the one that gets h0 right.", actor=colleague)
    comments.add_comment(version, "This line makes it wordier.", actor=colleague, path="SKILL.md", line=6)
    return fresh(version)


@pytest.mark.long
@pytest.mark.parametrize(
    ("flippable", "scope"),
    [
        ("alone", Scope.REVIEW),
        pytest.param("alone", Scope.WRITE, marks=pytest.mark.slow),
        pytest.param("in a staged release", Scope.REVIEW, marks=pytest.mark.slow),
    ],
    indirect=["flippable"],
)
def test_no_route_changes_when_the_arms_are_flipped(team, flippable, monkeypatch, scope):
    blind = team.add("blind", Role.ADMIN)
    review = voting.start_review(flippable, actor=blind)
    voting.vote(review, review.pairs.first().id, "left", actor=blind)
    judges.script(team)
    judges.add_judge(team)
    judges.calibrate()
    furnish(team, blind)
    clients = {"web": team.web(blind), "api": team.api(blind, scope)}
    routes = every_route(team)
    checkpoints.sign_head()
    known_ids = " ".join(route.path for route in routes)
    # Charts end today, so both walks must fall on one day.
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)

    before, gates_before = steady(walk(routes, clients), known_ids), results(flippable)
    flip(flippable)
    after = steady(walk(routes, clients), known_ids)

    assert (fresh(flippable).state, gates_before["preference"], results(flippable)["preference"]) == (
        "candidate", "pass", "unknown",
    )  # fmt: skip
    assert before == after
    assert max(status for status, _ in before.values()) < 500
    everything = " ".join(text for _, text in before.values())
    assert "The right answer to h0" in everything
    assert not any(hint in everything for hint in ("It now answers h0.", "the one that gets h0 right", "wordier"))

    # The walk can tell the two apart once it is allowed to.
    voting.lock(review, actor=blind)
    clients = {"api": team.api(blind)}
    results_only = [route for route in routes if route.name == "api-evaluations-detail"]
    before = steady(walk(results_only, clients), known_ids)
    flip(flippable)
    assert before != steady(walk(results_only, clients), known_ids)


def test_an_approval_s_waivers_are_neither_shown_nor_searchable_while_blind(team, flippable):
    def found(actor):
        return [event["object"] for event in team.api(actor).get("audit/", {"q": "Looks right"}).json()["results"]]

    assert "support v3" in found(team.viewer)
    assert "support v3" not in found(team.reviewer)


def test_another_evaluation_does_not_show_the_baseline_s_side_of_a_dealt_pair(team, flippable):
    sibling = team.skill.versions.get(number=2)

    def keys():
        cases = team.api(team.reviewer).get(f"evaluations/{sibling.evaluation_id}/cases/").json()["results"]
        return [each["key"] for each in cases]

    assert keys() == ["s0"]
    team.vote(flippable)
    assert keys() == ["h0", "h1", "h2", "h3", "s0"]


def test_gates_totals_and_diff_wait_for_the_lock(team, candidate):
    api = team.api(team.reviewer)

    def sight():
        experiment = api.get(f"evaluations/{candidate.evaluation_id}/").json()
        known = [api.get(V2).json()["gates"], experiment["gates"], experiment["holdout"]]
        return [each is not None for each in known], api.get(f"{V2}diff/").status_code

    assert sight() == ([False] * 3, 409)
    team.vote(candidate)
    assert sight() == ([True] * 3, 200)


def test_looking_early_is_recorded_and_the_votes_do_not_count(team, candidate):
    assert team.api(team.reviewer).post(f"{V2}look-early/").json()["gates"]
    assert Entry.objects.first().action == "review.look_early"

    team.vote(candidate)
    assert results(candidate)["preference"] == "unknown"
    team.vote(candidate, by=team.admin)
    assert results(candidate)["preference"] == "pass"


def test_reading_the_text_is_recorded_once_and_does_not_unblind(team, candidate):
    api = team.api(team.reviewer)

    assert [api.get(f"{V2}{path}").status_code for path in ("files/SKILL.md", "download/")] == [200, 200]

    assert Entry.objects.filter(action="review.read").count() == 1
    assert api.get(V2).json()["gates"] is None
    team.vote(candidate)
    assert results(candidate)["preference"] == "pass"
    assert "Had read its text." in team.web(team.viewer).get(f"/p/default/{V2}evidence/").text


def test_cancelling_a_second_evaluation_does_not_uncover_the_first(team, candidate):
    team.add_cases(case("s1", "safety"))
    api = team.api(team.reviewer)

    api.post(f"evaluations/{team.start(candidate).pk}/cancel/")

    assert fresh(candidate).state == "draft"
    assert team.api(team.author).get(V2).json()["gates"] == []
    assert api.get(f"evaluations/{candidate.evaluation_id}/cases/").json()["count"] == 0


def test_nobody_else_can_open_a_review(team, candidate):
    team.vote(candidate)

    assert team.api(team.admin).get(f"reviews/{Review.objects.last().id}/").status_code == 404


def test_whoever_approved_the_live_version_cannot_look_its_outputs_up_for_the_next_review(team, live):
    second = team.publish(team.vote(team.evaluate(team.draft("Knows p0 s0 h0 h1"))))
    api, old_review = team.api(team.reviewer), voting.my_review(second, team.reviewer)

    def labelled():
        cases = api.get(f"evaluations/{second.evaluation_id}/cases/", {"role": "holdout"}).json()["results"]
        return [each["key"] for each in cases], len(api.get(f"reviews/{old_review.id}/").json()["revealed"])

    assert labelled() == (HOLDOUT, 2)
    third = team.evaluate(team.draft("Knows p0 s0 h1 h2"))
    assert labelled() == (["h1", "h3", "h4", "h5"], 1)
    team.vote(third)
    assert labelled() == (HOLDOUT, 2)


def test_evaluating_again_does_not_undo_having_looked_early(team, candidate):
    voting.look_early(candidate, actor=team.reviewer)
    team.add_cases(case("s1", "safety"))

    assert results(team.vote(team.evaluate(candidate)))["preference"] == "unknown"


def test_a_failed_try_at_loading_the_skill_is_not_shown_as_an_action(team):
    def script(call):
        if call.body["messages"][-1]["role"] == "tool":
            return f"Done, with {len(call.body['tools'])} tools."
        fumbled = {"id": "1", "type": "function", "function": {"name": "load_skill", "arguments": "{"}}
        calls = [{**fumbled, "function": {"name": "find", "arguments": "{}"}}, *([fumbled] if call.system else [])]
        return completion(None, finish_reason="tool_calls", tool_calls=calls)

    team.model.script = script
    draft = team.draft("First")
    team.add_cases(case("h0", "holdout", tools=[{"name": "find", "result": "Found"}]))

    [pair] = pair_sampling.blind_pairs(voting.start_review(team.evaluate(draft), actor=team.reviewer))

    assert [[action.tool for action in side] for side in (pair.left_actions, pair.right_actions)] == [["find"]] * 2
