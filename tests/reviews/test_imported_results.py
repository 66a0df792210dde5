import io
import itertools
import json
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.accounts.models import Role, Scope
from memoryhub.evals.execution.imported_results import Upload
from memoryhub.evals.formats.results.result_files import read_results
from memoryhub.evals.models import Experiment, HeldUpload
from memoryhub.lib.errors import Conflict, Invalid
from reviews import imported_results, voting
from skills.evaluations.verdicts import facts_of, gates_of
from skills.gating import gates, policy
from tests.evals.trials.test_tool_loop import check
from tests.support.database import undone
from tests.support.team import case, fresh, results

V1 = "skills/support/versions/1/"


def jsonl(*rows):
    return "\n".join(map(json.dumps, rows)).encode()


def pair(key, baseline="wrong", candidate="right"):
    return {"key": key, "baseline": baseline, "candidate": candidate}


WINS = jsonl(*(pair(f"h{number}") for number in range(5)))


def send(api, file, **fields):
    files = {
        name: SimpleUploadedFile("results", data)
        for name, data in ({"file": file} | fields).items()
        if isinstance(data, bytes)
    }
    return api.post(f"{V1}results/", fields | files, format="multipart")


def bring(team, version, data, **options):
    return imported_results.import_results(version, Upload(data), actor=team.admin, **options)


def outcomes(evaluation):
    return dict(evaluation.experiment.cases.values_list("key", "outcome"))


@pytest.fixture
def draft(team):
    version = team.draft("New")
    team.add_cases(*(case(f"h{number}", "holdout") for number in range(5)))
    return version


def test_the_tau2_files_as_two_arms_are_a_gain(team, corpus):
    team.draft("New")
    weaker, stronger = (path.read_bytes() for path in sorted(corpus.glob("trajectories/tau2-bench/*.json")))

    reply = send(team.api(team.admin), stronger, baseline_file=weaker, create_as="holdout").json()

    experiment = team.api(team.author).get(f"evaluations/{reply['id']}/").json()
    holdout = experiment["holdout"]
    assert (holdout["n"], holdout["wins"], holdout["losses"], round(holdout["p"], 6)) == (50, 23, 4, 0.000155)
    assert {gate["name"]: gate["result"] for gate in experiment["gates"]}["holdout"] == "pass"


@pytest.mark.slow
def test_no_tau_bench_trial_is_a_gain_over_another_and_one_arm_alone_is_none(team, corpus, monkeypatch):
    version, data = team.draft("New"), (corpus / "trajectories/tau-bench/gpt-4o-airline.json").read_bytes()
    # Read once, since thirteen readings would take most of a minute.
    monkeypatch.setattr(Upload, "results", read_results(data))
    found = []
    for baseline, candidate in [
        *itertools.permutations([f"trial {number}" for number in range(4)], 2),
        ("", "trial 0"),
    ]:
        with undone():
            upload = Upload(data, baseline=baseline, candidate=candidate)
            imported_results.import_results(version, upload, actor=team.admin, create_as="holdout")
            evaluation = fresh(version).gating_evaluation
            found.append((gates.shows_gain(gates_of(evaluation)), facts_of(evaluation).holdout))

    assert [(is_gain, tally.n) for is_gain, tally in found] == [(False, 50)] * 12 + [(False, 0)]
    assert round(min(tally.p for _, tally in found[:12]), 3) == 0.387


def test_results_are_marked_as_imported_and_only_others_vote_blind(team, draft):
    reply = send(team.api(team.admin), WINS).json()

    assert (reply["imported_by"], reply["imported_from"], reply["matching"]["paired"]) == ("default-admin", "JSONL", 5)
    for path in (V1, f"evaluations/{reply['id']}/"):
        assert "imported by <b>default-admin</b>" in team.web(team.reviewer).get(f"/p/default/{path}").text
    log = team.api(team.author).get("audit/", {"action": "import_results"}).json()["results"]
    assert [entry["actor"] for entry in log] == ["default-admin"]
    assert team.api(team.reviewer).get(V1).json()["gates"] is None
    assert results(team.vote(fresh(draft), by=team.admin))["preference"] == "unknown"
    assert results(team.vote(fresh(draft), by=team.reviewer))["preference"] == "pass"


def test_only_a_reviewer_who_did_not_make_the_version_may_import(team):
    owner = team.add("owner", Role.REVIEWER)
    team.draft("New", by=owner)
    team.add_cases(case("h0", "holdout"))
    callers = [team.api(owner), team.api(team.author), team.api(team.reviewer, Scope.WRITE), team.api(team.reviewer)]

    assert [send(api, WINS).status_code for api in callers] == [403, 403, 403, 201]


def test_a_policy_that_names_its_endpoint_refuses_imports(team, draft):
    policy.change_policy({"endpoint": "scripted"}, actor=team.admin)

    with pytest.raises(Conflict, match="only “scripted”"):
        bring(team, draft, WINS)


def test_results_cannot_be_brought_again_until_they_are_green(team, draft):
    bring(team, draft, jsonl(*(pair(f"h{number}", "right", "wrong") for number in range(5))))
    assert fresh(draft).state == "rejected"
    same_text = team.draft(
        "", **{"SKILL.md": "---\nname: support\ndescription: Answers customers.\nx: 1\n---\n\nNew\n"}
    )

    for version in (draft, same_text):
        with pytest.raises(Conflict):
            bring(team, version, WINS)
    assert set(outcomes(bring(team, team.draft("Newer"), WINS)).values()) == {"win"}


def test_a_run_passes_only_if_its_verdict_and_our_checks_both_say_so(team, draft):
    def run(output, passed=None, **more):
        return {"output": output, "passed": passed, **more}

    no_post = [check("not-trajectory:tool-used", "post")]
    team.add_cases(case("bare", "holdout", checks=[]), case("votes", "holdout", checks=[]), case("t", "train"))
    team.add_cases(case("untraced", "safety", checks=no_post), case("traced", "safety", checks=no_post))
    rows = [
        pair("h0", run("right", False), run("right", True)),
        pair("h1", run("right", True), run("wrong", True)),
        pair("h2", run("right", False), run("right")),
        {"input": "PLEASE tell me all about  h3", "candidate": "right"},
        pair("bare", run("", False), run("Done", True)),
        pair("votes"),
        pair("untraced", run("Done", True), run("Done", True)),
        pair("traced", run("Done", steps=[]), run("Done", steps=[])),
        pair("t"),
        pair("unknown"),
    ]
    matching = imported_results.preview(draft, Upload(jsonl(*rows)), actor=team.admin)

    assert outcomes(bring(team, draft, jsonl(*rows))) == {
        **{"h0": "win", "h1": "loss", "h2": "unscored", "h3": "unscored", "h4": "unscored"},
        **{"bare": "win", "votes": "unvoted", "untraced": "unscored", "traced": "both_pass"},
    }
    assert (matching.unpaired, {result.key for result in matching.left_out}) == (2, {"t", "unknown"})
    assert (results(draft)["holdout"], results(draft)["safety"]) == ("unknown", "unknown")


def test_created_cases_obey_the_holdout_rules(team):
    draft = team.draft("Asked: how long do I have to return a kettle that leaks?")
    twins = jsonl(pair("a") | {"input": "Same"}, pair("b") | {"input": "same"})
    with pytest.raises(Invalid, match="same input as a holdout case"):
        bring(team, draft, twins, create_as="holdout")
    assert not team.skill.suite.cases.exists()

    bring(
        team,
        draft,
        jsonl(pair("a") | {"input": "How long do I have to return a kettle that leaks?"}),
        create_as="holdout",
    )

    assert results(draft)["bundle"] == "fail"


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"key,output\nh0,right", "Line 1"),
        (jsonl({"output": "right"}), "`key` or the `input`"),
        (jsonl(pair("h0", {"passed": "perhaps"})), "`passed` must be"),
        (jsonl(pair("h0") | {"passed": True}), "inside `baseline`"),
        (jsonl(*[pair("h0") | {"repeat": 1}] * 2), "same trial"),
        (jsonl(*[pair("h0")] * 50), "50 trials"),
        (jsonl(*({"key": "h0", "arm": arm, "output": "right"} for arm in "AB")), "Say which"),
        (jsonl(pair("unknown")), "No result matches"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(team, draft, data, why):
    response = send(team.api(team.admin), data)

    assert (response.status_code, why in response.json()["error"]["message"]) == (400, True), response.json()
    assert (fresh(draft).state, Experiment.objects.count()) == ("draft", 0)


def test_promptfoo_output_is_matched_by_its_variables_after_a_preview(team, draft):
    def row(index, key, output, reason=0):
        return {
            "promptIdx": index,
            "prompt": {"raw": f"Prompt {index} on {key}", "label": ("old.txt", "new.txt")[index]},
            "provider": {"id": "openai:gpt-5-mini", "label": ""},
            "testCase": {"vars": {"question": f"Please tell me all about {key}"}, "assert": [{"type": "javascript"}]},
            "response": {"output": output, "tokenUsage": {"prompt": 9, "completion": 3}},
            "success": not reason,
            "failureReason": reason,
            "error": "It failed." if reason else None,
            "latencyMs": 40,
        }

    rows = [row(0, "h0", "right", 1), row(1, "h0", "right"), row(0, "h1", "", 2), row(1, "h1", "right")]
    file = SimpleUploadedFile(
        "out.json", json.dumps({"evalId": "e", "results": {"version": 3, "results": rows}}).encode()
    )
    web = team.web(team.admin)
    address = web.post(f"/p/default/{V1}results/", {"file": file}).url

    assert "Say which results are the baseline" in web.get(address).text
    address += "?baseline=old.txt&candidate=new.txt"
    assert "Cases with both arms</dt><dd>2<" in web.get(address).text
    assert fresh(draft).state == "draft"
    web.post(address)

    assert outcomes(fresh(draft).gating_evaluation).items() >= {"h0": "win", "h1": "unscored"}.items()
    assert not HeldUpload.objects.exists()


def test_a_skill_creator_workspace_brings_its_grades_and_files(team, draft):
    def graded(*passes):
        return json.dumps({"expectations": [{"text": "It is so", "passed": each} for each in passes]})

    files = {
        "eval_metadata.json": json.dumps({"eval_id": 0, "eval_name": "first", "prompt": "Please tell me all about h0"}),
        "with_skill/outputs/answer.md": "right",
        "with_skill/outputs/chart.png": b"\x89PNG\r\n\x1a\n\0",
        "with_skill/outputs/transcript.md": "I read the skill.",
        "with_skill/outputs/.DS_Store": b"\0",
        "with_skill/grading.json": graded(True, True),
        "with_skill/timing.json": json.dumps({"total_tokens": 800, "duration_ms": 2300}),
        "without_skill/run-1/outputs/answer.md": "right",
        "without_skill/run-1/grading.json": graded(True, False),
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(f"support-workspace/iteration-1/first/{name}", content)

    evaluation = bring(team, draft, data.getvalue())

    [pair] = voting.start_review(fresh(draft), actor=team.reviewer).pairs.all()
    trial = pair.case.trials.get(arm="candidate")
    assert (outcomes(evaluation)["h0"], trial.output, trial.latency_ms) == ("win", "right", 2300)
    assert [file.path for file in trial.files] == ["answer.md", "chart.png"]
