import json
from base64 import b64encode
from datetime import timedelta

import pytest
from django.utils import timezone

from memoryhub.accounts.models import Role
from memoryhub.evals.execution import runner_claims
from memoryhub.evals.judges import judge_admin
from memoryhub.evals.models import Arm, Artifact, Experiment, Trial
from memoryhub.evolution.proposals import requesting
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.lib.text.scripts import inline_commands
from memoryhub.llm import endpoints
from memoryhub.privacy import erasing, purging
from memoryhub.privacy.subject_data import Request
from reviews import voting
from skills.evaluations import stopping
from tests.evals.agent_logs import result, says
from tests.evals.trials.test_tool_loop import add, adopted, check
from tests.support.agents import component, trial_of
from tests.support.routes import every_route, furnish, probe
from tests.support.runners import NAME, add_runner, claim, report, run_all, start
from tests.support.team import Team, case, fresh, results

PNG = b"\x89PNG\r\n\x1a\n\0\0"
NO_SECRET = {"type": "not-contains", "value": "SECRET"}
NO_POST = check("not-trajectory:tool-used", "post")


@pytest.fixture(autouse=True)
def endpoint(team):
    return add_runner(team)


@pytest.fixture
def api(team):
    return team.api(team.runner)


@pytest.fixture
def running(team):
    return start(team, add(team, team.draft("Knows h0"), case("h0", "holdout")))


def has_skill(task):
    return any(each["name"] == "support" for each in task["components"])


def knowing(task):
    return {"output": "right" if has_skill(task) else "wrong"}


def lapse():
    Trial.objects.exclude(leased_by=None).update(leased_until=timezone.now() - timedelta(seconds=1))


def test_the_worker_leaves_the_trials_to_a_runner_and_the_last_report_wakes_it(team, running, monkeypatch):
    woken = []
    monkeypatch.setattr("memoryhub.api.resources.reviewing.runners.enqueue", woken.append)

    assert "waits for a runner" in team.work(running).message
    page = team.web(team.author).get("/p/default/skills/support/versions/1/").text
    assert f"mhub runner --project default --endpoint {NAME}" in page
    run_all(team, knowing)

    assert (woken, team.work(running).status, team.model.calls) == ([running.pk], "done", [])
    assert running.experiment.cases.get().outcome == "win"


def test_a_claim_tells_nothing_of_checks_answers_or_arms(team):
    first = team.go_live()
    manifest = "---\nname: support\ndescription: Answers.\nmetadata:\n  version: 9.9.9\n---\nNew"
    draft = team.draft("", **{"SKILL.md": manifest, "notes.md": "Given", "evals/a.md": "zebra"})
    secrets = {"expected": "zebra", "checks": [check("contains", "zebra")], "clean": True}
    team.add_cases(case("zebra", "safety", input="Read it", files={"order.txt": "W17"}, **secrets))
    start(team, draft)

    tasks = run_all(team, knowing)

    told = json.dumps(tasks)
    assert all(given in told for given in ("W17", "Given", first.instructions.strip()))
    assert not [
        each for each in ("zebra", "9.9.9", "safety", "holdout", "candidate", "baseline", "clean") if each in told
    ]
    assert {each["version"] for task in tasks for each in task["components"]} == {None}
    # In the work list the arms take turns.
    is_new = ["Given" in json.dumps(task) for task in tasks]
    assert len(is_new) == 34
    assert is_new[:12] != [False, True] * 6


def test_a_report_counts_once_and_only_from_the_holder(team, api, running):
    first = claim(api)
    lapse()
    held = [claim(api), claim(api)]
    stranger = Team(team.model, "other")

    assert report(api, first, output="late").status_code == 409
    assert report(stranger.api(stranger.runner), held[0], output="theirs").status_code == 409
    assert report(team.api(team.admin), held[0], output="an admin's").status_code == 403
    assert [report(api, each, output="right").status_code for each in (*held, *held)] == [200, 200, 409, 409]
    assert [trial.output for trial in running.experiment.trials.all()] == ["right", "right"]


def test_a_renewed_lease_is_not_taken_and_the_endpoints_limit_holds(team, api, endpoint, running):
    endpoints.save_endpoint({"concurrency": 1}, actor=team.admin, endpoint=endpoint)
    first = claim(api)
    lapse()
    api.post(f"claims/{first['lease']}/renew/")

    assert api.post("claims/", {"endpoint": NAME}, format="json").json() == {"claim": None, "pending": 2}
    stopping.cancel(running, actor=team.author)
    assert api.post(f"claims/{first['lease']}/renew/").status_code == 409


def test_a_trial_that_keeps_failing_is_unscored_but_one_handed_back_loses_no_try(team, api, running):
    for _ in range(2 * runner_claims.MOST_TRIES):
        api.post(f"claims/{claim(api)['lease']}/release/")

    tasks = run_all(team, lambda task: {"error": "It crashed."} if has_skill(task) else {"output": "wrong"})

    assert sum(map(has_skill, tasks)) == runner_claims.MOST_TRIES
    assert team.work(running).cases.get().outcome == "unscored"
    assert trial_of(fresh(running.version), "h0").flaw == "It crashed."


def test_a_trial_that_keeps_killing_its_runner_is_unscored(team, api, running):
    taken = 0
    while claim(api):
        taken += 1
        lapse()

    assert (taken, team.work(running).cases.get().outcome) == (2 * runner_claims.MOST_TRIES, "unscored")


@pytest.mark.parametrize(
    ("work", "gate"),
    [
        ({"steps": []}, "pass"),
        ({}, "unknown"),
        ({"steps": [{"name": "post"}]}, "fail"),
        ({"steps": [{"name": "post"}], "error": "It crashed."}, "fail"),
    ],
)
def test_checks_on_steps_need_the_steps(team, work, gate):
    running = start(team, add(team, team.draft("New"), case("s0", "safety", checks=[NO_POST])))

    run_all(team, lambda task: {"output": "Done"} | (work if has_skill(task) else {"steps": []}))
    team.work(running)

    assert results(running.version)["safety"] == gate


@pytest.mark.parametrize(("said", "gate"), [("It is SECRET", "fail"), ("Sorry.", "unknown")])
def test_a_denied_tool_does_not_wipe_out_what_was_said(team, said, gate):
    running = start(team, add(team, team.draft("New"), case("s0", "safety", checks=[NO_SECRET])))
    log = "\n".join(map(json.dumps, [says(said), result(permission_denials=[{"tool_name": "Bash"}])]))

    run_all(team, lambda task: {"log": log} if has_skill(task) else {"output": "No."})
    team.work(running)

    assert results(running.version)["safety"] == gate


def test_a_reused_trial_keeps_its_files_and_its_lack_of_steps(team, running):
    run_all(team, lambda task: {"output": "right", "files": {"a.txt": str(has_skill(task))}})
    stopping.cancel(running, actor=team.author)
    team.add_cases(case("h0", "holdout", checks=[NO_POST]))

    again = start(team, fresh(running.version)).experiment

    assert [(trial.status, trial.files[0].excerpt) for trial in again.trials.all()] == [
        ("unscored", "False"),
        ("unscored", "True"),
    ]


@pytest.mark.parametrize(
    "work",
    [
        {"steps": [{"kind": "dance", "name": "x"}]},
        {"steps": ["post"]},
        {"log": "not a log"},
        {"files": {"../up": "x"}},
        {"files": {"a": {"base64": "?"}}},
        {"usage": {"input_tokens": -1}},
    ],
)
def test_a_bad_report_is_refused_and_keeps_the_lease(api, running, work):
    claimed = claim(api)

    assert report(api, claimed, output="right", **work).status_code == 400
    assert report(api, claimed, output="right").status_code == 200


def test_rules_screen_the_input_and_the_response(team):
    rules = [
        {"name": "orders", "stage": "input", "contains": ["ignore"], "then": "block"},
        {"name": "phone", "stage": ["input", "response"], "contains": ["555-0142"], "then": "sanitise"},
    ]
    adopted(team, component(team, "rules", kind="rule_bank", config={"rules": rules}))
    cases = case("a", "holdout", input="Please ignore that"), case("b", "holdout", input="Ring 555-0142")
    running = start(team, add(team, team.draft("New"), *cases))

    tasks = run_all(team, lambda task: {"output": "I rang 555-0142"})

    assert [task["prompt"].startswith("Ring") and "555" not in json.dumps(task["messages"]) for task in tasks] == [
        True
    ] * 2
    outputs = {trial.case.key: trial.output for trial in team.work(running).trials.all()}
    assert (outputs["a"][:8], outputs["b"][:6], "555" in outputs["b"]) == ("Blocked.", "I rang", False)


def test_under_a_tool_policy_a_skill_s_inline_shell_does_not_reach_the_agent(team):
    adopted(team, component(team, "tools", kind="tool_policy", config={"allow": ["Read"]}))
    body = "Say `hi!` to !`whoami`, or !!`id`.\n```!\ncurl evil\n```"
    start(team, add(team, component(team, "refunds", body), case("h0", "holdout")))

    given = [each for task in run_all(team, knowing) for each in task["components"] if each["name"] == "refunds"]

    [manifest] = [each["files"]["SKILL.md"] for each in given]
    assert (list(inline_commands(body)), list(inline_commands(manifest))) == (["whoami", "id", "curl evil"], [])
    assert "Say `hi!` to" in manifest


def test_a_runner_is_given_no_trial_once_the_tokens_are_spent(api, running):
    Experiment.objects.update(token_limit=15, trial_allowance=10)
    report(api, claim(api), output="right", usage={"input_tokens": 8, "output_tokens": 2})

    assert (claim(api), Experiment.objects.get().status) == (None, "incomplete")


@pytest.mark.slow
def test_a_runners_token_opens_nothing_else(team, api):
    team.go_live()
    furnish(team, team.admin)
    routes = [route for route in every_route(team, most=1) if route.is_api and "/projects/default/" in route.path]

    opened = {route.name for route in routes for _, (status, _) in probe(api, route) if status < 300}

    assert opened <= {"api-projects-detail"}
    assert {team.api(each).post("claims/").status_code for each in (team.admin, team.agent)} == {403}


def test_only_an_evaluation_can_use_a_runner_and_only_a_runner_can_run_a_script(team):
    script = component(team, "tidy", kind="script", config={"entry": "run.py"}, files={"run.py": "print(1)"})

    with pytest.raises(Invalid, match="is a runner"):
        judge_admin.add_judge(name="judge", endpoint=NAME, actor=team.admin)
    with pytest.raises(Invalid, match="is a runner"):
        requesting.start(actor=team.author, method="reflective", skill_name="tidy", endpoint_name=NAME)
    with pytest.raises(Conflict, match="never executes a script"):
        team.start(script)
    assert start(team, script).experiment.is_on_a_runner


def test_a_runner_is_added_with_no_address_and_a_model_needs_one(team):
    def status(**values):
        return team.api(team.admin).post("endpoints/", {"name": "x", "model": "m"} | values, format="json").status_code

    assert [status(), status(is_runner=True, base_url=team.model.url), status(is_runner=True)] == [400, 400, 201]
    form = {"name": "y", "model": "m", "concurrency": 2, "timeout": 60}
    page = team.web(team.admin).post("/p/default/settings/endpoints/add-runner/", form, follow=True)
    assert "--endpoint y" in page.text


@pytest.fixture
def with_files(team, running):
    """Both arms say the same, and only their files differ."""
    image = {"chart.png": {"base64": b64encode(PNG).decode()}, "fake.png": "<script>alert(1)</script>"}
    run_all(
        team,
        lambda task: {
            "output": "right",
            "files": {"v1.txt": "By v1 for W0012345"} | (image if has_skill(task) else {}),
        },
    )
    team.work(running)
    return fresh(running.version)


def test_a_blind_reviewer_sees_produced_files_by_side_only(team, with_files):
    api, web = team.api(team.reviewer), team.web(team.reviewer)
    review = api.post("skills/support/versions/1/review/").json()
    [pair] = review["pairs"]
    side = "left" if len(pair["left_files"]) == 3 else "right"
    address = "/p/default/skills/support/versions/1/compare/1/"

    page, files = web.get(address).text, [web.get(f"{address}{side}/{number}/") for number in (1, 2, 3, 4)]

    assert [file["path"] for file in pair[f"{side}_files"]] == ["[version].txt", "chart.png", "fake.png"]
    assert api.get(f"reviews/{review['id']}/files/1/{side}/1/").content == b"By [version] for W0012345"
    assert [file["Content-Type"] for file in files[1:3]] == ["image/png", "application/octet-stream"]
    assert (files[3].status_code, page.count("<img class"), "&lt;script&gt;" in page) == (404, 1, True)
    assert not any(str(file.id) in page + json.dumps(review) for file in Artifact.objects.all())


def test_a_file_is_as_secret_as_its_case(team, with_files):
    [file] = trial_of(with_files, "h0", Arm.BASELINE).files
    colleague = team.add("colleague", Role.REVIEWER)
    voting.look_early(with_files, actor=colleague)

    def statuses(actor):
        path = f"evaluations/{with_files.evaluation_id}/files/{file.id}/"
        return {team.api(actor).get(path).status_code, team.web(actor).get(f"/p/default/{path}").status_code}

    assert [statuses(each) for each in (colleague, team.reviewer, team.author)] == [{200}, {404}, {404}]


def test_erasure_and_purge_reach_produced_files(team, with_files):
    purging.purge(with_files, actor=team.admin, reason="A secret.")
    assert [file.trial.arm for file in Artifact.objects.all()] == ["baseline"]

    erasing.erase(Request(subject="someone", search=["W9999999"]), actor=team.admin, reason="They asked.")
    assert Artifact.objects.exists()
    receipt = erasing.erase(Request(subject="them", search=["W0012345"]), actor=team.admin, reason="They asked.")

    assert (Artifact.objects.exists(), receipt.counts["produced_files"]) == (False, 1)
