import pytest
from django.utils import timezone

from memoryhub.audit.models import Entry
from memoryhub.evals.models import Experiment
from memoryhub.evolution import playground
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from memoryhub.privacy import erasing, purging
from memoryhub.privacy.subject_data import Request
from skills.models import Exchange, Version
from tests.support.database import whole_database
from tests.support.team import case, skill_md

PLAYGROUND = "skills/support/playground/"
EDIT = skill_md("Knows t0 and x1")
TYPED = "Please tell me all about x1"


def ask(team, live, by=None, **options):
    exchange = playground.ask(live, actor=by or team.author, **{"text": EDIT, "message": TYPED} | options)
    team.work(exchange)
    return exchange


def test_both_versions_answer_and_nothing_changes(team, live):
    team.add_cases(case("t0", "train"))
    author, head = team.api(team.author), Entry.objects.first()
    body = {"version": 1, "text": EDIT, "message": TYPED, "cases": ["t0"]}

    queued = author.post(PLAYGROUND, body, format="json").json()
    assert [each["edit"]["status"] for each in queued["answers"]] == ["pending", "pending"]
    team.work(Exchange.objects.get())
    done = author.get(f"{PLAYGROUND}{queued['id']}/").json()

    assert done["status"] == "done"
    assert [("right" in each["live"]["output"], "right" in each["edit"]["output"]) for each in done["answers"]] == [
        (False, True)
    ] * 2
    assert (done["answers"][1]["edit"]["status"], Version.objects.count()) == ("passed", 1)
    assert Entry.objects.first() == head


def test_one_click_keeps_the_exchange_and_one_submits_the_draft(team, live):
    web, form = team.web(team.author), {"text": EDIT, "message": TYPED, "endpoint_name": "scripted"}
    page = web.post(f"/p/default/{PLAYGROUND}", form).url
    assert "Waiting for the model" in web.get(page).text
    team.work(Exchange.objects.get())

    web.post(f"{page}keep/")
    web.post(page, form | {"submit": ""})

    kept = team.skill.suite.cases.get(role="train")
    assert (kept.input, "right" in kept.expected) == (TYPED, True)
    assert team.skill.versions.get(number=2).instructions == "Knows t0 and x1"


def test_it_runs_no_case_that_judges_versions_and_tells_an_author_of_none(team, live):
    holdout_input = "please tell me  all about H0"
    for by, options in ((team.reviewer, {"cases": ["h0"]}), (team.reviewer, {"message": holdout_input})):
        with pytest.raises(Invalid, match="train case"):
            ask(team, live, by, **options)

    assert playground.answers(ask(team, live, message=holdout_input))[0].case.checks == []


def test_a_reviewer_cannot_ask_it_which_side_of_a_blind_pair_is_live(team, live, candidate):
    with pytest.raises(Conflict, match="locked your votes on v2"):
        ask(team, live, team.reviewer)

    team.vote(candidate)
    assert playground.answers(ask(team, live, team.reviewer))


def test_a_secret_is_not_sent_and_an_exchange_is_its_asker_s_alone(team, live):
    with pytest.raises(Invalid, match="holds a secret"):
        ask(team, live, text=skill_md("Use ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ2kL4"))
    with pytest.raises(NotFound):
        playground.find_exchange(ask(team, live).id, team.skill, actor=team.admin)


@pytest.mark.parametrize("end", ["a day", "an erasure", "a purge"])
def test_what_was_typed_does_not_stay(team, live, end):
    exchange = ask(team, live, text=skill_md("A marker-in-the-edit"), message="A marker-in-the-message")
    playground.forget_old_exchanges()
    assert "marker-in-the" in "".join(whole_database())

    if end == "a day":
        Exchange.objects.update(created_at=timezone.now() - playground.KEPT_FOR)
        playground.forget_old_exchanges()
    elif end == "an erasure":
        erasing.erase(Request(subject="anyone"), actor=team.admin, reason="They asked.")
    else:
        purging.purge(live, actor=team.admin, reason="A secret.")

    assert "marker-in-the" not in "".join(whole_database())
    assert not Experiment.objects.filter(id=exchange.experiment_id).exists()
