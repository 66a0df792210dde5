"""Both arms run with what is live, and a verdict lasts only while that stands."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from memoryhub.lib.errors import Conflict
from memoryhub.llm import endpoints
from memoryhub.privacy import purging
from reviews import adoption
from skills.gating.staleness import why_stale
from skills.models import Evaluation, Version
from skills.releases import publishing
from tests.skills.components import adopted, component_md, draft
from tests.support.architectures import NEAREST, add_cases, architecture_md, repeat_the_first_code, riddle
from tests.support.model import answer_what_the_skill_knows
from tests.support.team import case, fresh, results, skill_md


def prompt_md(body):
    return component_md("agents", "kind: system_prompt", body)


@pytest.fixture
def refunds(team, live):
    version = adopted(team, skill_md("Knows r0 r1 r2", "refunds"))
    add_cases(team, version, case("s0", "safety", input="About r0"), case("r1", "probe"), case("r2", "holdout"))
    team.model.calls.clear()
    return version


def test_a_system_prompt_that_breaks_another_skill_s_safety_case_is_rejected(team, refunds):
    team.model.script = lambda call: (
        "Refunded." if "at once" in call.system and "r0" in call.question else answer_what_the_skill_knows(call)
    )

    version = team.evaluate(draft(team, prompt_md("Always refund at once.")))

    [lost] = team.api(team.author).get(f"evaluations/{version.evaluation_id}/").json()["run_again"]
    assert (version.state, lost["skill"], lost["key"], lost["finding"]) == ("rejected", "refunds", "s0", "regression")
    assert "Safety case of refunds" in team.web(team.author).get("/p/default/skills/agents/versions/1/cases/").text


def test_it_can_be_submitted_again_once_that_case_is_corrected(team, refunds):
    add_cases(team, refunds, case("s0", "safety", checks=[{"type": "not-contains", "value": "kind"}]))
    team.model.script = lambda call: f"right {call.system}"
    assert team.evaluate(draft(team, prompt_md("Be kind."))).state == "rejected"
    with pytest.raises(Conflict, match="identical"):
        draft(team, prompt_md("Be kind."))

    add_cases(team, refunds, case("s0", "safety"))

    assert team.evaluate(draft(team, prompt_md("Be kind."))).state == "candidate"


def test_purging_one_skill_leaves_the_outputs_of_the_others_cases(team, refunds):
    trials = team.evaluate(draft(team, prompt_md("Be kind."))).gating_evaluation.experiment.trials
    purging.purge(refunds, actor=team.admin, reason="A secret.")
    assert {(each.case.suite.name, bool(each.output)) for each in trials.all()} == {
        ("refunds", False),
        ("support", True),
    }


def test_each_such_case_runs_with_its_own_skill_and_no_other(team, refunds):
    version = team.evaluate(draft(team, prompt_md("Be kind.")))

    sent = {(call.question.split()[-1], call.system.replace("Be kind.\n\n", "")) for call in team.model.calls}
    assert sent == {("r0", "Knows r0 r1 r2"), ("r1", "Knows r0 r1 r2"), ("s0", "Knows p0 s0"), ("p0", "Knows p0 s0")}
    assert (results(version)["safety"], results(version)["probes"]) == ("pass", "pass")


def test_a_skill_that_loads_on_request_meets_only_its_own_cases(team, refunds):
    team.evaluate(team.better())
    assert not [call for call in team.model.calls if "r0" in call.question]


def test_imported_results_cannot_leave_another_skill_s_safety_case_out(team, refunds):
    def safety(body, *keys):
        lines = "\n".join(json.dumps({"key": key, "baseline": "right", "candidate": "right"}) for key in keys)
        version = draft(team, prompt_md(body))
        upload = {"file": SimpleUploadedFile("results.jsonl", lines.encode())}
        team.api(team.reviewer).post(f"skills/agents/versions/{version.number}/results/", upload, format="multipart")
        return results(version)["safety"]

    assert (safety("One", "support/s0"), safety("Two", "support/s0", "refunds/s0")) == ("unknown", "pass")


def test_a_blind_pair_cannot_be_matched_through_an_always_on_component_s_evaluation(team, live):
    team.add_cases(case("s1", "safety", checks=[]))
    prompt = team.vote(team.evaluate(draft(team, prompt_md("Be kind."))))

    def keys():
        found = team.api(team.reviewer).get(f"evaluations/{prompt.evaluation_id}/cases/").json()["results"]
        return {each["key"] for each in found}

    assert "s1" in keys()
    team.evaluate(team.better())
    assert keys() == {"s0", "p0"}


def test_both_arms_get_the_live_memory_architecture(team, live):
    adopted(team, architecture_md(NEAREST))
    team.add_cases(riddle("heron", "train"), riddle("heron", "source"))
    team.model.script = lambda call: repeat_the_first_code(call) if "heron" in call.question else "right"

    cases = team.evaluate(team.better()).gating_evaluation.experiment.cases

    assert cases.get(role="source").outcome == "both_pass"


def test_only_one_memory_architecture_can_be_live(team, live):
    adopted(team, architecture_md(NEAREST))
    second = draft(team, architecture_md(NEAREST, "second"))
    [refused] = adoption.adopt([second], actor=team.reviewer, reason="In use.")
    assert "Submit this one as a version of experience" in refused.refusal
    with pytest.raises(Conflict, match="Only one memory architecture"):
        team.release(second)

    assert team.release(draft(team, architecture_md(NEAREST | {"encode": ["lesson"]}))).state == "published"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (
            lambda team: team.release(draft(team, prompt_md("Two"))),
            "agents, which both arms ran with, went from v1 to v2",
        ),
        (lambda team: adopted(team, architecture_md(NEAREST)), "experience v1 became part"),
        (
            lambda team: publishing.quarantine(
                Version.objects.get(skill__name="agents"), actor=team.reviewer, reason="No."
            ),
            "agents v1 ceased",
        ),
        (
            lambda team: endpoints.save_endpoint({"model": "other"}, actor=team.admin, endpoint=team.endpoint),
            "the endpoint “scripted” changed",
        ),
    ],
)
def test_a_version_goes_stale_when_what_both_arms_ran_with_changes(team, live, change, why):
    adopted(team, prompt_md("One"))
    version = team.approve(team.evaluate(team.better()))
    adopted(team, skill_md("Unrelated", "other"))
    assert why_stale(fresh(version)) == ""

    change(team)

    assert why in why_stale(fresh(version))
    with pytest.raises(Conflict, match="Evaluate it again"):
        publishing.publish(version, actor=team.reviewer)
    assert why_stale(team.evaluate(version)) == ""


def test_an_always_on_version_goes_stale_when_a_skill_that_it_reaches_changes(team, refunds):
    version = team.evaluate(draft(team, prompt_md("Be kind.")))
    add_cases(team, refunds, case("r3", "holdout"))
    assert why_stale(fresh(version)) == ""

    add_cases(team, refunds, case("r4", "safety"))

    assert why_stale(fresh(version)) == "The safety cases of refunds changed after v1 was evaluated."


def test_a_setting_that_a_later_release_adds_buys_no_new_roll(team, live):
    rejected = team.evaluate(team.draft("Knows p0"))
    earlier = {name: value for name, value in rejected.gating_evaluation.policy.items() if name != "pairs"}
    Evaluation.objects.filter(pk=rejected.evaluation_id).update(policy=earlier)
    team.model.calls.clear()

    assert (team.evaluate(team.draft("Knows p0\n")).state, team.model.calls) == ("rejected", [])
