import pytest

from memoryhub.accounts.models import Scope
from reviews import voting
from tests.evals.judges import samples as judges
from tests.evolution.conftest import Shop
from tests.support.agents import tool_call
from tests.support.model import Raw
from tests.support.routes import every_route, furnish, probe
from tests.support.team import case

MARKER = "zebrafish"


@pytest.fixture
def planted(team):
    """The marker is in each part of a holdout case and its trials, an endpoint's error, and a held-aside run."""

    def script(call):
        if call.question.endswith("of some length"):
            return tool_call(MARKER, query=MARKER)
        has_skill = call.system and not call.system.startswith("The task's files")
        if has_skill and "broken" in call.question:
            return Raw(400, f"Cannot read {call.question}".encode())
        return f"right: {call.question}" if has_skill else "right, with no skill"

    team.model.script = script
    first = team.draft("First")
    checks = [{"type": "not-contains", "value": f"{MARKER} check"}]
    parts = {
        "expected": MARKER,
        "checks": checks,
        "tools": [{"name": MARKER, "result": MARKER}],
        "files": {MARKER: MARKER},
    }
    team.add_cases(
        case(f"{MARKER}-key", "holdout", input=f"A {MARKER} question of some length", **parts),
        case("second", "holdout", input=f"A broken {MARKER} question"),
        case("s0", "safety"),
    )
    review = voting.start_review(team.evaluate(first), actor=team.reviewer)
    for pair in review.pairs.all():
        voting.vote(review, pair.id, None, actor=team.reviewer, note=f"Neither knows of the {MARKER}.")
    team.publish(team.vote(first))
    voting.start_review(team.evaluate(team.draft("Second")), actor=team.reviewer)
    judges.script(team, lambda shown: "TIE")
    judges.add_judge(team)
    judges.calibrate()
    furnish(team, team.author)
    Shop(team).run(MARKER, MARKER, task=MARKER, feedback=MARKER, subject="顾客-1", held_aside=True)


def routes_that_tell(team, clients, among=None):
    told = set()
    for route in every_route(team):
        client = clients.get("api" if route.is_api else "web")
        for _, (status, text) in probe(client, route) if client and route.name in (among or [route.name]) else ():
            assert status < 500, route
            if MARKER in text:
                told.add(route.name)
    return told


@pytest.mark.long
def test_an_admin_who_may_review_finds_holdout_text(team, planted):
    telling = {"cases", "result", "export-cases", "api-cases-list", "api-evaluations-cases"}
    telling |= {"runs", "run", "cluster", "export-subject", "api-trajectories-list", "api-clusters-runs"}
    telling |= {"version", "version-cases", "api-versions-notes"}
    telling |= {"judge", "api-judges-counterexamples"}
    voting.look_early(team.skill.versions.first(), actor=team.admin)

    assert routes_that_tell(team, {"web": team.web(team.admin), "api": team.api(team.admin)}, telling) == telling


@pytest.mark.parametrize("role", ["author", pytest.param("viewer", marks=pytest.mark.slow)])
@pytest.mark.long
def test_an_author_or_viewer_finds_it_on_no_route(team, planted, role):
    actor = getattr(team, role)

    assert routes_that_tell(team, {"web": team.web(actor), "api": team.api(actor)}) == set()


@pytest.mark.parametrize("role", ["agent", "admin"])
@pytest.mark.slow
def test_a_token_without_the_review_scope_finds_it_on_no_route(team, planted, role):
    assert routes_that_tell(team, {"api": team.api(getattr(team, role), Scope.WRITE)}) == set()


@pytest.mark.long
def test_an_author_cannot_find_it_by_searching(team, planted):
    def hits(actor):
        evaluation = team.skill.live.evaluation_id
        paths = ("skills/support/cases/", f"evaluations/{evaluation}/cases/", "audit/")
        return [team.api(actor).get(path, {"q": MARKER}).json()["count"] for path in paths]

    assert hits(team.reviewer) == [2, 2, 0]
    assert hits(team.author) == [0, 0, 0]
