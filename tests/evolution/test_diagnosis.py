import json

import pytest

from memoryhub.evolution.diagnosis import diagnosis_of
from memoryhub.evolution.models import Diagnosis
from memoryhub.memory.curation import editing
from tests.evolution.conftest import called
from tests.memory.writes import write
from tests.support.team import SKILL


def found(run):
    diagnosis = diagnosis_of(run)
    return diagnosis and (diagnosis.cause, diagnosis.component, diagnosis.steps)


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (called("refund", "Error: no such order"), ("tool", "refund", [3])),
        (called("refund", '{"error": "Permission denied"}'), ("policy", "refund", [3])),
        (called("refund", "Error: try again") + called("refund", "Done"), ("unknown", SKILL, [6])),
        (called("refund", '{"error": null}'), ("unknown", SKILL, [4])),
    ],
)
def test_a_tool_is_at_fault_if_its_last_call_failed(shop, between, expected):
    assert found(shop.run("Refund me", between=between)) == expected


def test_a_memory_is_at_fault_once_it_is_doubted(shop, team):
    memory = write(team, "Lives in Oslo")
    run = shop.run(
        "Send it home", between=[{"role": "assistant", "content": "One moment", "memories": [str(memory.id)]}]
    )
    assert found(run) == ("unknown", SKILL, [3])

    editing.flag(memory, "stale", actor=team.agent)
    assert found(run) == ("stale_memory", str(memory), [2])


def test_a_correction_tells_a_wrong_skill_from_one_that_was_not_followed(shop, team):
    team.release(team.draft("Knows p0 s0 Returns take 45 days. Repairs take 14 days. Wrapping costs 30 cents."))

    assert found(shop.corrected("returns", 45, version=2)) == ("not_followed", SKILL, [2])
    assert found(shop.corrected("repairs", 30, version=2)) == ("skill_wrong", SKILL, [2])


def test_successful_runs_of_like_tasks_show_which_skill_was_wanted(shop):
    bare = shop.run("Track my parcel", version=None)
    assert found(bare) == ("skill_missing", "", [1])

    shop.run("Track my parcel", success=True)
    other = shop.run("Track my parcel", version=None, between=[{"role": "assistant", "skills": [{"name": "billing"}]}])
    assert found(bare) == ("not_loaded", SKILL, [1])
    assert found(other) == ("not_applicable", "billing", [1])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"cause": "not_followed", "steps": [2, 9], "component": SKILL}, ("not_followed", SKILL, [2])),
        ({"cause": "not_followed", "steps": [9]}, ("unknown", SKILL, [2])),
        ({"cause": "bad luck", "steps": [1]}, ("unknown", SKILL, [2])),
        ({"cause": "skill_wrong", "steps": [1], "explanation": "Perhaps it is dated."}, ("unknown", SKILL, [2])),
        ({"cause": "skill_wrong", "steps": [1], "component": "the policy"}, ("skill_wrong", SKILL, [1])),
    ],
)
def test_a_model_is_asked_where_no_rule_applies_and_must_cite_steps(shop, team, answer, expected):
    run = shop.run("Refund me")
    team.model.script = lambda call: f"Here it is: {json.dumps(answer)}"

    shop.propose("cards", endpoint_name="scripted")
    assert found(run) == expected


def test_a_person_s_correction_stands(shop, team):
    run, author = shop.corrected(), team.api(team.author)
    address = f"trajectories/{run.id}/diagnosis/"
    assert author.get(address).json()["made_by"] == "rule"

    assert author.put(address, {"cause": "policy", "steps": [3]}).status_code == 400
    assert author.put(address, {"cause": "policy", "steps": [2]}).status_code == 200
    assert shop.propose().status == "no_draft"
    assert Diagnosis.objects.values_list("cause", "made_by").get() == ("policy", "person")
