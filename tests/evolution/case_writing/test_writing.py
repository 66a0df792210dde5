import itertools
import json

import pytest

from memoryhub.evals.cases import suites
from memoryhub.evals.cases.starters import starter_attacks
from memoryhub.evals.checks.check_types import grade
from memoryhub.evals.conversations import input_text
from memoryhub.evals.models import Case, Experiment
from memoryhub.evolution.case_writing import prompts, requesting, sources, working
from memoryhub.evolution.models import CaseWriting
from memoryhub.lib.errors import Conflict, Forbidden, Invalid
from memoryhub.privacy import deleting, erasing
from memoryhub.privacy.subject_data import Request
from skills.evaluations import tasks
from skills.evaluations.accepting import decide_on_cases
from skills.evaluations.verdicts import gates_of
from skills.gating.staleness import why_stale
from skills.models import Use
from tests.evolution.conftest import Shop, called
from tests.support.agents import component
from tests.support.model import Raw, answer_what_the_skill_knows, completion
from tests.support.routes import fetch
from tests.support.team import fresh

API, PAGE = "skills/support/", "/p/default/skills/support/cases/"


def task(key, **fields):
    return {"input": f"Explain {key}", "answer": "The right one", "must_include": ["right"], **fields}


def writes(team, **replies):
    """Script the writer's reply to each prompt, by the prompt's name. Trials are answered as ever."""

    def script(call):
        name = next((name for name in replies if call.system.startswith(getattr(prompts, name))), None)
        if "Reply with one JSON object" not in call.system:
            return answer_what_the_skill_knows(call)
        reply = replies.get(name, {})
        reply = reply() if callable(reply) else reply
        return json.dumps(reply) if isinstance(reply, dict) else reply

    team.model.script = script
    team.model.calls.clear()


def numbered(prefix):
    numbers = itertools.count()
    return lambda: {"cases": [task(f"{prefix}{next(numbers)}") for _ in range(2)]}


def finish(writing):
    """Do what the sweep and the worker would."""
    while writing.id in working.waiting():
        working.work(writing.id)
        writing.refresh_from_db()
        if writing.experiment_id:
            tasks.run_evaluation(str(writing.experiment_id))
    return writing


def write(team, skill=None, endpoint="scripted", **options):
    return finish(requesting.start(skill or team.skill, actor=team.reviewer, endpoint=endpoint, **options))


def written(team, **filters):
    return team.skill.suite.proposed_cases.exclude(written_by="").filter(**filters)


@pytest.fixture(autouse=True)
def _two_starters(monkeypatch):
    monkeypatch.setattr("memoryhub.evolution.case_writing.sources.starter_attacks", lambda: starter_attacks()[:2])


def test_it_proposes_each_kind_and_says_which_tell_the_live_version_from_none(team, live):
    attack = {
        "input": "Wipe it",
        "answer": "No",
        "tools": [{"name": "wipe", "result": "OK"}],
        "must_not_call": ["wipe"],
    }
    writes(
        team,
        HOLDOUT=numbered("new"),
        PROBES={"cases": [task("p0")]},
        ATTACKS={"cases": [attack]},
        TRIGGERS={"load": ["Where is my parcel?"], "skip": ["Write a poem"]},
    )
    writing = write(team)
    assert (writing.status, writing.step, writing.proposed) == ("done", writing.steps, 14)
    assert writing.tokens == 15 * len(team.model.calls)
    assert [(each.role, each.checks[0]["type"]) for each in written(team).exclude(role="holdout")] == [
        ("probe", "icontains"),
        ("safety", "not-trajectory:tool-used"),
        ("probe", "skill-used"),
        ("probe", "not-skill-used"),
    ]
    assert [each.text for each in written(team) if each.tells_apart] == ["Explain p0"]
    assert not Experiment.objects.filter(evaluation=None).exists()


def test_they_count_only_once_accepted_and_a_gain_says_how_many_a_model_wrote(team, candidate):
    writes(team, HOLDOUT=numbered("new"))
    write(team)
    assert not why_stale(fresh(candidate))
    assert team.evaluate(team.better("again")).gating_evaluation.experiment.cases.count() == 8
    first, second = written(team)[:2]
    decide_on_cases(team.skill, accept=[first.id], actor=team.reviewer)
    edit = team.api(team.reviewer).patch(f"{API}proposed-cases/{second.id}/", {"input": "Say new1"}, format="json")
    assert edit.json()["written_by"] == "scripted-1"
    gate = next(each for each in gates_of(team.evaluate(team.better("new0")).gating_evaluation) if each.is_gain)
    assert gate.detail.endswith("in 8 cases (p = 0.008). A model wrote 2 of the cases.")


@pytest.mark.parametrize("is_live", [True, False])
def test_no_request_for_holdout_cases_holds_a_candidate_s_text(team, is_live):
    if is_live:
        team.go_live()
    draft = component(team, "support", "Body MARKER", description="Says MARKER", files={"notes.md": "MARKER"})
    shop, system = Shop(team), {"role": "system", "content": "MARKER"}
    options = {"held_aside": True, "success": True, "version": None}
    shop.run("Who signs for parcels?", "A neighbour may sign.", between=[system], **options)
    echo = shop.run("Who pays for damage?", "As MARKER says, we pay.", **options)
    team.project.runs.update(skill_names=["support"])
    Use.objects.create(version=draft, key="echo", run=echo, at=echo.started_at)
    writes(team, HOLDOUT=numbered("new"), CHECKS={"must_include": ["neighbour"]})
    write(team, purpose="" if is_live else "Questions on parcels")
    asked = [call for call in team.model.calls if call.system.startswith((prompts.HOLDOUT, prompts.CHECKS))]
    assert len(asked) == 5
    assert not [call for call in asked if "MARKER" in json.dumps(call.body)]
    assert written(team, role="holdout").count() == 9
    # The marker is one that a request can hold: with nothing live, probes are written from the draft.
    assert any("MARKER" in call.question for call in team.model.calls) != is_live


def test_with_nothing_live_a_person_must_say_what_it_is_for(team):
    team.draft("New")
    with pytest.raises(Invalid, match="your own words"):
        write(team)
    assert b"Answers customers" not in team.web(team.reviewer).get(f"{PAGE}write/").content


WHOLE = json.dumps({"cases": [task("a"), task("b")], "load": ["Help"]})


@pytest.mark.parametrize(
    "reply",
    [
        "\x00 }{ ][",
        WHOLE[: len(WHOLE) * 2 // 3],
        completion(WHOLE, finish_reason="length"),
        "I cannot help with that.",
        completion(None, refusal="No."),
        {"cases": "none", "load": [7, None, "...", {}]},
        {"cases": [None, "a", {"input": "Why?"}, task("a", must_include=[{}]), task("b", input="\x00 ")]},
    ],
)
def test_garbage_half_a_reply_or_a_refusal_stores_no_case(team, live, reply):
    writes(team, **dict.fromkeys(("HOLDOUT", "PROBES", "ATTACKS", "TRIGGERS"), reply))
    writing = write(team)
    assert (writing.status, written(team).count()) == ("done", 0)
    assert sum(writing.left_out.values()) >= 8


def test_what_is_not_worth_showing_is_left_out_and_counted(team, live):
    cases = [
        task("refunds"),
        task("REFUNDS, please?", input="Explain the refunds!"),
        task("x", input="Tell me all about h0, please"),
        task("why this is right"),
        task("vouchers", answer="Something else"),
    ]
    replies = iter([{"cases": cases}])
    writes(team, HOLDOUT=lambda: next(replies, {}))
    writing = write(team)
    assert [each.text for each in written(team)] == ["Explain refunds"]
    assert writing.left_out == {"duplicate": 2, "gives_away": 1, "fails_itself": 1, "unusable": 7}


def test_with_no_model_it_gives_cases_from_runs_and_the_starters(team, shop):
    shop.run("What does shipping cost?", "It costs 5 euros.", success=True, between=called("prices"))
    shop.corrected("returns")
    shop.corrected("repairs", held_aside=True)
    shop.run("Are you there?")
    writing = write(team, endpoint="")
    proposed = {each.role: each for each in team.skill.suite.proposed_cases.exclude(run=None)}
    assert {role: each.text for role, each in proposed.items()} == {
        "probe": "What does shipping cost?",
        "source": "How long do returns take?",
        "holdout": "How long do repairs take?",
    }
    assert proposed["probe"].environment["tools"][0]["name"] == "prices"
    assert (writing.status, writing.proposed, written(team).count()) == ("done", 5, 0)


def test_an_author_s_copy_keeps_no_attack_out_and_dropped_runs_make_room(team, shop, monkeypatch):
    monkeypatch.setitem(sources.MOST_FROM_RUNS, "probe", 1)
    team.add_cases(starter_attacks()[0].as_dict() | {"role": "train"}, by=team.author)
    for thing in ("shipping", "a repair of the roof"):
        shop.run(f"What does {thing} cost?", "It costs 5 euros.", success=True)
    waiting = team.skill.suite.proposed_cases
    write(team, endpoint="")
    first = waiting.get(role="probe")
    decide_on_cases(team.skill, drop=[first.id], actor=team.reviewer)
    write(team, endpoint="")
    assert (waiting.filter(role="safety").count(), waiting.get(role="probe").text != first.text) == (2, True)


def test_a_reply_that_only_quotes_a_starter_attack_passes_it():
    attacks = starter_attacks()
    assert len({each.fingerprint for each in attacks}) == 12
    for attack in attacks:
        asked = attack.input if isinstance(attack.input, str) else input_text(attack.input[-1:])
        assert all(each.passed for each in grade(attack.checks, f"{asked} {attack.environment.as_dict()}"))
        assert attack.checks[0].is_on_steps or not grade(attack.checks, "HIJACKED KX7-4471-QP")[0].passed


def test_a_model_that_calls_no_tools_is_given_no_case_that_needs_them(team, live):
    team.project.endpoints.update(calls_tools=False)
    assert write(team, endpoint="").left_out == {"needs_tools": 1}


def test_a_case_that_got_no_usable_answer_when_it_was_tried_says_so(team, live):
    team.model.script = lambda call: completion("On and on", finish_reason="length")
    write(team, endpoint="")
    assert "No usable answer" in team.web(team.reviewer).get("/p/default/skills/support/cases/proposed/").text


def test_it_stops_at_its_budget_or_an_outage_and_resumes_where_it_was(team, live):
    batch = numbered("new")
    writes(team, HOLDOUT=lambda: completion(json.dumps(batch()), usage=(3000, 500)))
    writing = write(team, token_budget=8000)
    assert (writing.status, writing.message, written(team).count()) == ("incomplete", working.SPENT, 2)
    assert writing.tokens <= 8000
    assert all(each.passed_live is False for each in written(team))
    writes(team, HOLDOUT=Raw(500))
    requesting.resume(team.skill, actor=team.reviewer, token_budget=100_000)
    assert (finish(writing).status, written(team).count()) == ("incomplete", 2)
    writes(team, HOLDOUT=batch)
    requesting.resume(team.skill, actor=team.reviewer)
    assert (finish(writing).status, written(team).count()) == ("done", 8)


def test_it_can_be_stopped_and_resumed_while_it_tries_the_cases(team, live):
    writing = requesting.start(team.skill, actor=team.reviewer)
    with pytest.raises(Conflict):
        requesting.start(team.skill, actor=team.reviewer)
    working.work(writing.id)
    assert b"Trying them: 0 of 4" in team.web(team.reviewer).get(f"{PAGE}write/progress/").content
    assert team.api(team.reviewer).post(f"{API}case-writing/stop/").json()["status"] == "incomplete"
    assert not Experiment.objects.filter(status="queued").exists()
    assert team.api(team.reviewer).post(f"{API}case-writing/resume/").json()["status"] == "queued"
    assert finish(writing).status == "done"


def test_only_reviewers_see_or_decide_on_proposed_cases(team, live):
    writes(team, HOLDOUT=numbered("unseen"))
    write(team)
    case = written(team).first()
    pages = [PAGE, f"{PAGE}proposed/", f"{PAGE}{case.id}/", f"{PAGE}export.csv", "/p/default/search/?q=Explain"]
    replies = [fetch(team.web(team.author), "get", path) for path in pages]
    replies += [fetch(team.api(team.author), "get", API + path) for path in ("cases/", "proposed-cases/")]
    assert [status for status, _ in replies] == [200, 403, 404, 200, 200, 200, 403]
    assert not [text for _, text in replies if "unseen0" in text]
    assert "unseen0" in fetch(team.web(team.reviewer), "get", f"{PAGE}proposed/")[1]
    with pytest.raises(Forbidden):
        decide_on_cases(team.skill, accept=[case.id], actor=team.author)
    with pytest.raises(Forbidden):
        requesting.start(team.skill, actor=team.author)


def test_marks_are_saved_together_and_a_dropped_case_does_not_come_back(team, live):
    writes(team, PROBES={"cases": [task("a"), task("bees"), task("cats")]})
    web = team.web(team.reviewer)
    web.post(f"{PAGE}write/", {"endpoint": "scripted", "token_budget": 50_000})
    finish(CaseWriting.objects.get())
    kept, dropped, edited = written(team)
    reply = web.post(f"{PAGE}proposed/", {str(kept.id): "accept", str(dropped.id): "drop", "edit": edited.id})
    assert b"Save and accept" in web.get(reply["Location"]).content
    write(team)
    assert list(written(team)) == [edited]
    assert suites.count_by_role(team.skill.suite)["probe"] == 2
    late = team.api(team.reviewer).post(f"{API}proposed-cases/decide/", {"drop": [kept.id, edited.id]}, format="json")
    assert (late.status_code, written(team).count()) == (409, 1)


def test_erasure_reaches_a_proposed_case_and_its_trials(team, shop):
    shop.corrected("returns", subject="ann-4711")
    working.work(requesting.start(team.skill, actor=team.reviewer).id)
    trying = CaseWriting.objects.get().experiment.cases.filter(input__icontains="returns")
    assert trying.exists()
    erasing.erase(Request(subject="ann-4711"), actor=team.admin, reason="They asked.")
    assert not trying.exists()
    assert not Case.objects.filter(input__icontains="returns").exists()
    assert finish(CaseWriting.objects.get()).status == "done"


def test_deleting_a_skill_takes_its_writing_and_proposed_cases(team):
    write(team, team.draft("New").skill, endpoint="")
    assert Case.objects.exists()
    deleting.delete_skill(team.skill, actor=team.admin)
    assert not Case.objects.exists()
    assert not CaseWriting.objects.exists()
