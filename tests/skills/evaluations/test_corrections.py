"""Correcting a case lets a waiting version be evaluated again, on the outputs that it gave."""

import pytest

from memoryhub.lib.errors import Conflict, Forbidden
from memoryhub.llm import endpoints
from skills.evaluations import starting, stopping
from tests.support.team import case, fresh, results

TYPO = [{"type": "contains", "value": "rihgt"}]


@pytest.fixture
def waiting(team, live):
    """Two of its cases have a check that no answer passes."""
    team.add_cases(case("h0", "holdout", checks=TYPO), case("f0", "source", checks=TYPO), case("f1", "source"))
    version = team.evaluate(team.better("f0 f1"))
    team.model.calls.clear()
    return version


def shown(team):
    return team.api(team.author).get("skills/support/versions/2/").json()


def test_its_outputs_are_graded_again_once(team, waiting):
    assert (results(waiting)["target"], shown(team)["corrected"]) == ("pass", False)
    with pytest.raises(Conflict, match="has been evaluated"):
        team.start(waiting)

    team.add_cases(case("h0", "holdout"))

    assert (shown(team)["corrected"], shown(team)["stale"]) == (True, False)
    assert "Evaluate it again" in team.web(team.author).get("/p/default/skills/support/versions/2/").text
    evaluation = team.work(team.start(waiting))
    assert (evaluation.cases.get(key="h0").outcome, team.model.calls) == ("win", [])
    with pytest.raises(Conflict, match="has been evaluated"):
        team.start(waiting)


@pytest.mark.parametrize("role", ["holdout", "safety"])
def test_only_a_reworded_case_is_asked_again(team, waiting, role):
    key = f"{role[0]}0"
    team.add_cases(case(key, role, input=f"Reworded {key}"))
    team.evaluate(waiting)
    assert {call.question for call in team.model.calls} == {f"Reworded {key}"}


@pytest.mark.parametrize("is_cancelled_first", [False, True])
def test_an_author_gets_no_new_outputs_by_it(team, waiting, is_cancelled_first):
    endpoints.save_endpoint({"name": "other", "base_url": team.model.url, "model": "other-1"}, actor=team.admin)
    team.add_cases(case("f0", "source"), case("h1", "holdout", input="Reworded h1"))
    if is_cancelled_first:
        stopping.cancel(team.start(waiting), actor=team.author)

    for options in ({"endpoint_name": "other"}, {"endpoint_name": "scripted", "repeats": 3}):
        with pytest.raises(Conflict, match="graded again, not made anew"):
            starting.evaluate(waiting, actor=team.author, **options)
    team.add_cases(case("f1", "source", input="Once more, f1"), by=team.author)
    with pytest.raises(Forbidden, match="a reviewer must start"):
        team.start(waiting)

    team.work(starting.evaluate(waiting, actor=team.reviewer, endpoint_name="scripted"))
    assert fresh(waiting).state == "candidate"
