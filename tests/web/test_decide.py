"""Compare and Decide, as their pages are served."""

import re

import pytest

from memoryhub.evals.models import FrozenCase
from reviews import comments, decisions, voting
from skills.releases import canaries
from tests.support.team import HOLDOUT, case

V2 = "/p/default/skills/support/versions/2/"


@pytest.mark.parametrize("stage", ["blind", "locked", "approved", "published"])
def test_decide_takes_at_most_twenty_queries(team, candidate, stage, django_assert_max_num_queries):
    for number in range(3):
        comments.add_comment(candidate, f"Comment {number}", actor=team.author)
    step = {"blind": str, "locked": team.vote, "approved": team.approve, "published": team.publish}[stage]
    step(candidate)
    web = team.web(team.reviewer)

    with django_assert_max_num_queries(20):
        assert web.get(V2).status_code == 200


def test_gates_that_passed_are_folded_and_the_others_are_not(team, candidate):
    voting.lock(voting.start_review(candidate, actor=team.reviewer), actor=team.reviewer)

    shown, _, folded = team.web(team.reviewer).get(V2).text.partition("5 gates passed")

    assert "No blind votes have been locked." in shown
    assert "No loss on 1 safety case." in folded
    assert "+100 points" in folded
    assert "+1 −1 lines" in folded


def test_a_canary_is_started_from_the_page_of_an_approved_version(team, candidate):
    team.approve(candidate)
    web = team.web(team.reviewer)

    assert f'action="{V2}canary/share/"' in web.get(V2).text
    assert "25% of subjects now receive v2." in web.post(f"{V2}canary/share/", {"percent": 25}, follow=True).text


def test_only_a_running_canary_promises_a_chart(team, candidate):
    canaries.start(team.approve(candidate), actor=team.reviewer, percent=10)
    web = team.web(team.reviewer)
    assert "are drawn here" in web.get(f"{V2}canary/").text

    canaries.stop(candidate, actor=team.reviewer)

    assert "are drawn here" not in web.get(f"{V2}canary/").text


@pytest.mark.parametrize("layout", ["unified", "split"])
def test_a_comment_stands_under_its_line_and_none_is_lost(team, candidate, layout):
    web = team.web(team.author)
    for text, side, line in (
        ("Was fine", "old", 6),
        ("Too long", "new", 6),
        ("Far away", "new", 1),
        ("Same", "old", 4),
    ):
        web.post(f"{V2}comment/", {"text": text, "path": "SKILL.md", "side": side, "line": line})
    web.get(f"{V2}changes/", {"diff": layout})

    page = web.get(f"{V2}changes/", {"path": "SKILL.md", "side": "new", "line": 6}).text

    found = re.findall(r'Same|Was fine|Too long|id="new-comment"|Comments on other lines|Far away', page)
    assert found == ["Same", "Was fine", "Too long", 'id="new-comment"', "Comments on other lines", "Far away"]
    assert ("diff split" in page) == (layout == "split")


def test_cases_are_filtered_worst_first_and_stepped_through_within_the_filter(team, live):
    team.add_cases(*(case(key, "holdout", tags=["退款"]) for key in HOLDOUT[:2]))
    version = team.vote(team.evaluate(team.draft("Knows p0 s0 h0 h1 h2")))
    FrozenCase.objects.filter(experiment=version.evaluation_id, key="h5").update(candidate_failed=2, candidate_runs=3)
    web = team.web(team.reviewer)

    def rows(**query):
        return dict(
            re.findall(r'data-row href="([^"]+)">Please tell me all about (\w+)', web.get(f"{V2}cases/", query).text)
        )

    assert [*rows().values()] == ["h3", "h4", "h5", "h0", "h1", "h2", "s0", "p0"]
    for query, keys in (({"outcome": "loss"}, []), ({"flaky": "true"}, ["h5"]), ({"tag": "退款"}, ["h0", "h1"])):
        assert [*rows(**query).values()] == keys
    first, second, third = rows(outcome="win")
    assert re.findall(r'href="([^"]+)" data-key="[jk]"', web.get(second).text) == [first, third]
    flaky = team.api(team.reviewer).get(f"evaluations/{version.evaluation_id}/cases/", {"flaky": "true"})
    assert [each["key"] for each in flaky.json()["results"]] == ["h5"]


def test_compare_shows_a_conversation_and_asks_each_rubric_as_a_question(team):
    turns = [{"role": role, "content": f"{role} **speaks**"} for role in ("user", "assistant", "user")]
    rubrics = [("llm-rubric", "Is polite."), ("not-llm-rubric", "Promises a refund"), ("llm-rubric", "Is it short?")]
    draft = team.draft("First")
    team.add_cases(
        case("talk", "holdout", input=turns, checks=[{"type": kind, "value": text} for kind, text in rubrics])
    )
    team.evaluate(draft)

    page = team.web(team.reviewer).get("/p/default/skills/support/versions/1/compare/1/").text

    assert re.findall(r'<li class="(\w+)">', page) == ["user", "assistant", "user"]
    assert re.findall(r"<li>([^<]+\?)</li>", page) == [
        "Does the answer meet this: “Is polite”?",
        "Does the answer avoid this: “Promises a refund”?",
        "Is it short?",
    ]


def test_raw_text_is_remembered_and_no_way_off_a_pair_loses_its_note(team, live):
    team.model.script = lambda call: f"**right** {len(call.system)}"
    review = voting.start_review(team.evaluate(team.better()), actor=team.reviewer)
    web, pair = team.web(team.reviewer), review.pairs.get(position=2)
    assert "<strong>right</strong>" in web.get(f"{V2}compare/2/").text

    for then, address in (("raw", "2/?text=raw"), ("back", "1/"), ("next", "3/"), ("finish", "lock/")):
        reply = web.post(f"{V2}compare/2/", {"pair": pair.id, "note": f"Before {then}", "then": then}, follow=True)
        pair.refresh_from_db()
        assert (reply.redirect_chain[-1][0], pair.note, pair.choice) == (f"{V2}compare/{address}", f"Before {then}", "")

    assert "**right**" in web.get(f"{V2}compare/4/").text
    voting.lock(review, actor=team.reviewer)
    assert web.post(f"{V2}compare/2/", {"pair": pair.id, "then": "next"}).url == f"{V2}compare/3/"


def test_every_other_step_is_a_link_away(team, live):
    def steps(actor, number=2):
        page = team.web(actor).get(address := f"/p/default/skills/support/versions/{number}/").text
        return set(re.findall(rf'(?:href|action)="{address}([\w-]+)/', page))

    draft = team.better()
    assert steps(team.admin) >= {"evaluate", "trial", "emergency", "purge", "reject", "request-changes", "report"}
    assert steps(team.admin) >= {"edit", "files", "download", "results"}
    assert steps(team.author) & {"withdraw", "reject", "request-changes", "purge"} == {"withdraw"}
    decisions.withdraw(draft, actor=team.author)
    assert "resubmit" in steps(team.author)
    assert "quarantine" in steps(team.reviewer, 1)
