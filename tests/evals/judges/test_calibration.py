import uuid
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from memoryhub.accounts.models import Scope
from memoryhub.audit.models import Entry
from memoryhub.evals.judges import calibration, judge_admin, judge_calls
from memoryhub.evals.models import Arm, JudgeCall
from memoryhub.lib.errors import Conflict
from memoryhub.llm import endpoints
from memoryhub.llm.replies import Reply
from memoryhub.privacy import erasing, purging
from memoryhub.privacy.subject_data import Request
from reviews import decisions
from skills.evaluations.verdicts import closed_experiments
from tests.evals.judges.samples import add_judge, calibrate, fair, label, pairs, script, standing
from tests.support.model import Raw, completion
from tests.support.team import HOLDOUT, case


def test_recorded_verdicts_give_the_published_figures(team, corpus):
    api = team.api(team.admin)

    created = []
    for name in ("gpt-4", "chatgpt", "falcon", "palm2"):
        with (corpus / "judgments" / f"natural-{name}.json").open("rb") as file:
            reply = api.post("calibration/pairs/", {"file": file, "recorded_by": name}, format="multipart")
        created.append(reply.json()["created"])

    judges = api.get("judges/").json()["results"]
    figures = {judge["name"]: judge["figures"] for judge in judges}
    assert created == [100, 0, 0, 0]
    for name, published in {"gpt-4": (0.935, 0.97), "chatgpt": (0.79, 0.68), "falcon": (0.76, 0.6)}.items():
        assert (figures[name]["accuracy"], figures[name]["consistency"]) == pytest.approx(published)
    assert [round(figures["gpt-4"][name], 3) for name in ("kappa_over_orders", "kappa")] == [0.867, 0.841]
    assert [figures["palm2"][name] for name in ("unscored_verdicts", "unscored_pairs", "pairs")] == [6, 3, 97]
    assert {name for name in figures if figures[name]["is_position_biased"]} == {"chatgpt", "falcon"}
    assert not any(judge["counts"] for judge in judges)


@pytest.mark.model
@pytest.mark.slow
def test_the_built_in_model_is_position_biased_and_does_not_count(team, builtin_model_url, settings):
    settings.BUILTIN_MODEL_URL = builtin_model_url
    sums = [(f"What is {n} + {n}?", 2 * n, 2 * n + 1) for n in range(1, 11)]
    label(team, [{"input": task, "output_1": right, "output_2": wrong, "label": 1} for task, right, wrong in sums])
    judge = judge_admin.add_judge(name="small", endpoint="built-in", actor=team.admin)

    calibrate()

    assert "position-biased" in standing(judge).objection
    assert calibration.panel_of(team.project, closed_experiments()) == []


def test_a_judge_counts_from_its_fiftieth_pair_and_is_asked_about_each_once_in_both_orders(team):
    script(team)
    label(team, pairs(49))
    judge = add_judge(team)
    calibrate()
    assert not standing(judge).counts

    label(team, pairs(50))
    calibrate()

    assert standing(judge).counts
    assert len(team.model.calls) == len({call.question for call in team.model.calls}) == 100


def test_a_judge_does_not_count_on_a_good_start(team, judge):
    label(team, pairs(4))

    calibration.claim_due(closed_experiments())

    assert standing(judge).objection == "It has ruled on only 2 of its 4 pairs."


@pytest.mark.parametrize(
    "reply", ["Hard to say.", "YES", Raw(400, b"Task 0"), completion("A", finish_reason="length")], ids=repr
)
def test_a_bad_reply_is_unscored_and_never_a_tie(team, few_pairs, reply):
    script(team, lambda shown: reply if (shown["task"], shown["output A"]) == ("Task 0", "right") else fair(shown))
    judge = add_judge(team)

    calibrate()

    figures = standing(judge).figures
    assert (figures.pairs, figures.unscored_pairs, figures.unscored_verdicts) == (1, 1, 1)
    assert not JudgeCall.objects.filter(flaw__contains="Task").exists()


def test_a_calibration_stops_with_its_endpoint_and_is_taken_up_again(team, few_pairs):
    team.model.script = lambda call: Raw(401)
    judge, api = add_judge(team), team.api(team.admin)
    calibrate()
    stopped = api.get(f"judges/{judge.id}/").json()
    assert (stopped["status"], stopped["waiting"], stopped["figures"]["unscored_pairs"]) == ("incomplete", 2, 0)

    script(team)
    api.post(f"judges/{judge.id}/calibrate/")
    calibrate()

    assert (standing(judge).counts, judge.judge_version.number) == (True, 1)


def test_a_dead_worker_s_ruling_passes_to_another_and_its_late_answer_is_dropped(team, few_pairs):
    judge_version, slow, quick = add_judge(team).judge_version, uuid.uuid4(), uuid.uuid4()
    calibration.claim_due(closed_experiments())
    held = judge_calls.claim(judge_version, None, judge_version.endpoint, slow)[0]
    assert judge_calls.claim(judge_version, None, judge_version.endpoint, quick) == []
    JudgeCall.objects.update(leased_until=timezone.now() - timedelta(seconds=1))

    judge_calls.record(judge_calls.claim(judge_version, None, judge_version.endpoint, quick)[0], Reply("A"), quick)
    judge_calls.record(held, Reply("B"), slow)

    assert JudgeCall.objects.get(id=held.id).answer == "first"


def test_new_instructions_reset_the_calibration_and_the_old_counterexamples_stay(team, judge):
    api, path = team.api(team.admin), f"judges/{judge.id}/"
    label(team, [pairs(3)[2] | {"label": 2}])
    calibrate()

    assert api.patch(path, {"instructions": judge.judge_version.instructions}).json()["figures"]["pairs"] == 3
    changed = api.patch(path, {"instructions": "Be strict."}).json()

    assert (changed["edition"], changed["figures"]["pairs"], changed["counts"]) == (2, 0, False)
    assert Entry.objects.first().action == "judge.change"
    assert api.get(f"{path}counterexamples/").json()["count"] == 0
    [kept] = api.get(f"{path}counterexamples/", {"edition": 1}).json()["results"]
    assert (kept["input"], kept["people"], kept["combined"]) == ("Task 2", "second", "first")


def test_another_model_behind_its_endpoint_voids_the_calibration(team, judge):
    endpoints.save_endpoint({"concurrency": 2}, actor=team.admin, endpoint=judge.judge_version.endpoint)
    assert standing(judge).counts

    endpoints.save_endpoint({"model": "kinder"}, actor=team.admin, endpoint=judge.judge_version.endpoint)

    assert "void" in standing(judge).objection
    assert judge_admin.change_judge(judge, actor=team.admin).judge_version.model == "kinder"
    assert standing(judge).figures.pairs == 0


def test_another_tool_s_verdicts_cannot_vouch_for_a_judge(team, judge):
    recorded = [pairs(3)[2] | {"verdict": 1, "verdict_swapped": 1}]

    with pytest.raises(Conflict, match="its own answers"):
        label(team, recorded, recorded_by=judge.name)

    assert label(team, recorded, recorded_by="other").created == 1


def test_only_an_admin_with_the_review_scope_changes_judges_or_labels(team, judge):
    def statuses(api):
        return [
            api.post("judges/", {"name": "new", "endpoint": "scripted"}).status_code,
            api.patch(f"judges/{judge.id}/", {"is_enabled": False}).status_code,
            api.post("calibration/pairs/", {"pairs": pairs(3)}, format="json").status_code,
            api.delete("calibration/pairs/?name=API").status_code,
            api.delete(f"judges/{judge.id}/").status_code,
        ]

    assert statuses(team.api(team.reviewer)) == statuses(team.api(team.admin, Scope.WRITE)) == [403] * 5
    assert statuses(team.api(team.admin)) == [201, 200, 201, 204, 204]
    assert Entry.objects.filter(action__startswith="judge.").count() == 2 + 5


def test_votes_calibrate_only_once_they_have_closed(team, candidate):
    script(team)
    judge, api = add_judge(team), team.api(team.reviewer)

    def seen():
        calibrate()
        paths = (f"judges/{judge.id}/counterexamples/", "calibration/disagreements/")
        reviewers = api.get("calibration/reviewers/").json()
        return standing(judge).on_votes.pairs, reviewers["share"], *(api.get(path).json()["count"] for path in paths)

    team.vote(candidate)
    team.vote(candidate, by=team.add("second", "reviewer"))
    team.vote(candidate, by=team.admin, prefer=Arm.BASELINE)
    assert seen() == (0, None, 0, 0)

    decisions.reject(candidate, actor=team.reviewer, reason="Not now.")
    assert seen() == (6, pytest.approx(1 / 3), 0, 6)
    assert "Second: 2" in team.web(team.reviewer).get("/p/default/evaluations/judges/").text
    assert team.api(team.author).get("calibration/disagreements/").status_code == 403

    # These two would show the baseline's side of a pair in the next review.
    again = team.evaluate(team.draft("Knows p0 s0 h0 h1"))
    assert seen()[-1] == 4

    # Its two pairs are among the six, word for word.
    decisions.reject(team.vote(again), actor=team.reviewer, reason="Nor now.")
    assert seen()[0] == 6


def test_purged_outputs_are_sent_to_no_judge(team, candidate):
    script(team)
    decisions.reject(team.vote(candidate), actor=team.reviewer, reason="Not now.")
    purging.purge(candidate, actor=team.admin, reason="It holds a secret.")
    judge, team.model.calls = add_judge(team), []

    calibrate()

    assert (team.model.calls, standing(judge).figures.unscored_pairs) == ([], len(HOLDOUT))


def test_erasure_reaches_labelled_pairs_and_instructions(team, judge):
    label(team, [{"input": "Where is it?", "output_1": "With cust-77123", "output_2": "Lost", "label": 1}])
    judge_admin.change_judge(judge, instructions="Mind the case of cust-77123.", actor=team.admin)
    calibrate()

    receipt = erasing.erase(Request(subject="cust-77123"), actor=team.admin, reason="They asked.")

    assert (receipt.counts["labelled_pairs"], team.project.labelled_pairs.count()) == (1, 2)
    assert (judge.judge_version.instructions, standing(judge).counts) == ("[erased]", False)


def test_an_author_reads_figures_but_no_text_that_may_quote_the_holdout(team, judge):
    team.draft("First")
    team.add_cases(case("h0", "holdout", input="zebrafish"))
    judge_admin.change_judge(judge, instructions="Mind the zebrafish.", actor=team.admin)
    label(team, [pairs(1)[0] | {"input": "zebrafish", "label": 2}])
    calibrate()

    def mentions(actor):
        page = team.web(actor).get(f"/p/default/evaluations/judges/{judge.id}/").text
        paths = ("judges/", f"judges/{judge.id}/editions/", f"judges/{judge.id}/counterexamples/")
        return ["zebrafish" in text for text in (page, *(team.api(actor).get(path).text for path in paths))]

    assert (mentions(team.reviewer), mentions(team.author)) == ([True] * 4, [False] * 4)


def test_the_screens_add_change_import_and_keep_what_was_typed(team):
    web, root = team.web(team.admin), "/p/default/evaluations/judges/"
    values = {"name": "arbiter", "endpoint": "scripted", "instructions": "Be fair."}

    def upload(label):
        file = SimpleUploadedFile("pairs.csv", f"input,a,b,label\nHi,Hello,Go away,{label}\n".encode())
        return web.post(root, {"file": file}, follow=True).text

    page = web.post(f"{root}add/", values).url
    again = web.post(f"{root}add/", values).text
    assert "exists already" in again
    assert "Be fair." in again
    assert "It is switched off." in web.post(page, values, follow=True).text
    assert "Line 2: The label is" in upload("maybe")
    assert "1 new" in upload("a")
    assert "1 relabelled" in upload("b")
    assert "1 in all" in web.post(f"{root}pairs/remove/", {"source": "pairs.csv"}, follow=True).text
    assert "No judges yet" in web.post(f"{page}remove/", follow=True).text
