import json

import pytest

from memoryhub.accounts.models import Scope
from memoryhub.campaigns import states
from memoryhub.campaigns.models import Campaign
from memoryhub.campaigns.stages import outside_proposer
from memoryhub.evals.models import Case, Experiment
from skills.evaluations import starting
from tests.support.architectures import draft_architecture
from tests.support.campaigns import adopt, knows_topics, plan, work
from tests.support.routes import Route, every_route, furnish, probe
from tests.support.team import case, skill_md

pytestmark = pytest.mark.long

MARKER = "zebrafish"
# The routes that hold the marker when nothing is kept back.
TELLING = {"api-cases-list", "api-cases-export", "api-evaluations-cases", "bundled", "campaign", "attempt", "traces"}
OUTSIDE = {"rounds": 2, "candidates": 1}


@pytest.fixture
def campaign(team):
    """It waits for an outside proposer. The marker is in each part of one of its selection cases.

    That case came in a bundle, has a twin among the source cases, and was run by a dry run and an earlier campaign.
    """
    team.model.script = lambda call: f"{knows_topics(call)}: {call.question}"
    plain = [case(f"t{n}", "train", input=f"Question {n} is on sizes", expected="Know sizes") for n in range(8)]
    checks = [{"type": "contains", "value": "right"}, {"type": "not-contains", "value": f"{MARKER} check"}]
    marked = case(MARKER, "train", input=f"A {MARKER} is on sizes", expected=f"Know sizes, {MARKER}", checks=checks)
    first = team.draft("Knows nothing", **{"evals/cases.json": json.dumps([*plain, marked])})
    team.add_cases(marked | {"key": "twin", "role": "source"}, case("h0", "holdout"), case("s0", "safety"))
    first = adopt(team, first)
    team.work(starting.dry_run(first, actor=team.author, endpoint_name="scripted"))
    furnish(team, team.author)

    def planned(method, *, selects, **options):
        for seed in range(50):
            if (MARKER in (found := plan(team, method, seed=seed, **options)).selection_keys) == selects:
                return work(states.start(found, actor=team.reviewer))
            Experiment.objects.filter(id=found.frozen_setup_id).delete()
        raise AssertionError("No seed splits the cases that way.")

    assert MARKER in planned("lessons", selects=False, rounds=1).winner.bundle.skill_md
    return planned("meta_harness", selects=True, **OUTSIDE)


def routes(team):
    """Every route, and under each campaign of the skill, each attempt and each batch."""
    yield from every_route(team)
    api, web = "/api/v1/projects/default/", "/p/default/"
    for root in (api, web):
        yield Route("bundled", f"{root}skills/support/versions/1/files/evals/cases.json")
    for campaign in Campaign.objects.filter(skill=team.skill):
        for home in (f"{api}campaigns/{campaign.id}/", f"{web}learning/campaigns/{campaign.id}/"):
            yield from (Route("campaign", home + path) for path in ("", "report/", "attempts/", "batches/"))
            yield from (Route("attempt", f"{home}attempts/{each.number}/") for each in campaign.attempts.all())
            for batch in campaign.batches.all():
                yield Route("traces", f"{home}batches/{batch.id}/{'traces/' * home.startswith(api)}")


def routes_that_tell(team, *, api=None, web=None, among=None):
    told = set()
    for route in (each for each in routes(team) if among is None or each.name in among):
        for _, (status, text) in probe(client, route) if (client := api if route.is_api else web) else ():
            assert status < 500, route
            if MARKER in text:
                told.add(route.name)
    return told


@pytest.mark.slow
def test_no_token_and_no_author_reads_the_selection_set_until_the_campaign_has_ended(team, campaign, monkeypatch):
    files = {"SKILL.md": skill_md("Know sizes")}
    outside_proposer.propose(campaign, files, actor=team.author, hypothesis="It knows more.")
    states.conclude(work(campaign), actor=team.author)
    # It stops just short of its end, with the selection set run.
    monkeypatch.setattr(states, "end", lambda *arguments: None)
    assert work(campaign).batches.filter(stage="ablation", results__has_key=MARKER).exists()
    author = {"api": team.api(team.author, Scope.WRITE), "web": team.web(team.author)}

    assert routes_that_tell(team, **author) == set()
    Case.objects.filter(role="source").delete()
    assert routes_that_tell(team, api=team.api(team.admin, Scope.REVIEW), among=TELLING) == set()
    assert MARKER in team.web(team.reviewer).get("/p/default/skills/support/cases/").text
    assert "keeps 3 cases from its outside proposer" in author["web"].get("/p/default/skills/support/cases/").text

    states.cancel(campaign, actor=team.author)
    assert routes_that_tell(team, api=author["api"], among=TELLING) == TELLING


def test_the_proposer_s_token_cannot_have_it_run_or_learnt_from(team, campaign):
    api, earlier = team.api(team.author, Scope.WRITE), Campaign.objects.get(skill=team.skill, method="lessons")
    again = plan(team, "lessons", seed=earlier.seed)

    def tries():
        trial = api.post("skills/support/versions/1/trial/", {"endpoint": "scripted"}).json()
        ran_it = Experiment.objects.get(id=trial["id"]).cases.filter(key=MARKER).exists()
        steps = (api.post(f"campaigns/{again.id}/start/"), api.post(f"campaigns/{earlier.id}/send/"))
        return [
            ran_it,
            api.get("skills/support/cases/", {"q": MARKER}).json()["count"],
            *(r.status_code for r in steps),
        ]

    assert tries() == [False, 0, 409, 409]
    states.cancel(campaign, actor=team.author)
    assert tries() == [True, 2, 200, 200]


def test_a_memory_that_was_made_of_it_does_not_repeat_it(team, campaign):
    adopt(team, draft_architecture(team, {"encode": ["example"], "retrieve": {"method": "keyword", "k": 20}}))
    team.model.script = lambda call: call.system
    trial = team.work(starting.dry_run(team.skill.live, actor=team.author, endpoint_name="scripted"))

    def tells():
        return MARKER in team.api(team.author).get(f"evaluations/{trial.id}/cases/").text

    assert not tells()
    states.cancel(campaign, actor=team.author)
    assert tells()


def test_an_edit_in_the_browser_keeps_the_files_that_its_author_cannot_read(team, campaign):
    team.web(team.author).post("/p/default/skills/support/versions/1/edit/", {"text": skill_md("Edited")})

    assert "evals/cases.json" in team.skill.versions.get(number=2).bundle().files
