"""Withdrawing a version, and submitting earlier content again."""

import pytest

from memoryhub.lib.errors import Conflict, Forbidden
from memoryhub.llm import endpoints
from memoryhub.privacy import purging
from reviews import decisions, voting
from reviews.models import Choice, Discount
from reviews.queue import queue
from skills.evaluations import starting
from skills.versions import submissions
from tests.support.team import case, fresh, results

V2 = "skills/support/versions/2/"


@pytest.mark.parametrize("role", ["author", "agent"])
def test_only_whoever_submitted_a_version_withdraws_it(team, live, role):
    team.better(by=getattr(team, role))

    assert team.api(team.admin).post(f"{V2}withdraw/").status_code == 403
    assert team.api(getattr(team, role)).post(f"{V2}withdraw/").json()["state"] == "withdrawn"
    assert queue(team.reviewer) == []


def test_withdrawing_stops_its_evaluation_and_cannot_take_down_what_is_live(team, live):
    evaluation = team.start(draft := team.better())

    decisions.withdraw(draft, actor=team.author)

    assert (team.work(evaluation).status, fresh(draft).state) == ("cancelled", "withdrawn")
    with pytest.raises(Conflict):
        decisions.withdraw(live, actor=team.author)


def test_results_follow_withdrawn_content_so_it_is_no_way_to_rerun_until_green(team, candidate):
    endpoints.save_endpoint({"name": "kinder", "base_url": team.model.url, "model": "scripted-2"}, actor=team.admin)
    decisions.withdraw(candidate, actor=team.author)
    again = team.better()
    team.model.calls.clear()

    for options in ({"endpoint_name": "kinder"}, {"endpoint_name": "scripted", "repeats": 3}):
        with pytest.raises(Conflict, match="scripted"):
            starting.evaluate(again, actor=team.author, **options)
    team.evaluate(again)

    assert (results(again), team.model.calls) == (results(candidate), [])


def test_withdrawing_in_the_middle_of_a_second_grading_loses_no_result(team, live):
    team.add_cases(case("h0x", "source", input="What of h0", checks=[{"type": "contains", "value": "answer"}]))
    team.add_cases(case("h1x", "source", input="What of h1"))
    candidate = team.evaluate(team.better())
    team.add_cases(case("h0x", "source", input="What of h0"))
    team.start(candidate)
    decisions.withdraw(candidate, actor=team.author)

    with pytest.raises(Conflict, match="for the repeats"):
        team.start(team.better(), repeats=3)


def test_votes_follow_withdrawn_content_too(team, candidate):
    team.vote(candidate, prefer=Choice.BOTH_BAD)
    decisions.withdraw(candidate, actor=team.author)

    again = team.vote(team.evaluate(team.better(**{"evals/note.txt": "No agent receives this."})))

    assert (results(again)["preference"], again.evaluation.votes["both_fail"]) == ("unknown", 6)
    assert again.evaluation.reviews.get().discount == Discount.VOTED_BEFORE


def test_a_withdrawn_version_holds_back_no_case_of_a_later_one(team, candidate):
    decisions.withdraw(candidate, actor=team.author)
    later = team.vote(team.evaluate(team.better("later")))

    assert team.api(team.reviewer).get(f"evaluations/{later.evaluation_id}/cases/").json()["count"] == 8


def test_withdrawing_unblinds_nobody_and_wipes_no_early_look(team, candidate):
    voting.look_early(candidate, actor=team.admin)
    decisions.withdraw(candidate, actor=team.author)

    assert team.api(team.reviewer).get(V2).json()["gates"] is None
    assert voting.discount_of(team.evaluate(team.better()), team.admin) == Discount.LOOKED_EARLY


def test_earlier_content_can_be_submitted_again_once_and_is_still_its_writer_s(team, live):
    second = team.better(by=team.admin)
    team.release(second)
    team.release(team.better("third"))

    reply = team.api(team.author).post(f"{V2}resubmit/").json()

    assert (reply["number"], reply["state"], reply["digest"], reply["retry_of"]) == (4, "draft", second.digest, 2)
    with pytest.raises(Conflict, match="identical to support v4"):
        submissions.submit_again(second, actor=team.author)
    with pytest.raises(Forbidden):
        team.approve(team.evaluate(team.skill.versions.first()), by=team.admin)


def test_purged_content_stays_out(team, live):
    purging.purge(team.better(), actor=team.admin, reason="It names a customer.")

    with pytest.raises(Conflict, match="identical"):
        team.better()
