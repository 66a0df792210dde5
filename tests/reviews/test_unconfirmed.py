"""Waiving a loss that was too rare to confirm."""

import pytest

from memoryhub.accounts.models import Role
from skills.gating import gates, policy
from tests.support.model import failing_at
from tests.support.team import case, results

V2 = "skills/support/versions/2/"
WAIVE = {"reason": "Once in twelve.", "waive": list(gates.NAMES)}


def held(team):
    team.model.script = failing_at("new", "s0", 3)
    return team.vote(team.evaluate(team.better("new")))


def approve(team, reviewer=None):
    reply = team.api(reviewer or team.reviewer).post(f"{V2}approve/", WAIVE, format="json").json()
    return reply.get("state") or reply["error"]["code"]


def open_in_the_api(team, version):
    found = team.api(team.reviewer).get(f"evaluations/{version.evaluation_id}/cases/", {"finding": "unconfirmed"})
    return found.text


def open_in_the_browser(team, version):
    unconfirmed = version.gating_evaluation.experiment.cases.get(key="s0")
    address = f"/p/default/evaluations/{version.evaluation_id}/cases/{unconfirmed.id}/"
    assert address in team.web(team.reviewer).get(f"/p/default/{V2}cases/").text
    return team.web(team.reviewer).get(address).text.partition("<details>")[0]


@pytest.mark.parametrize("open_it", [open_in_the_api, open_in_the_browser])
def test_it_is_waived_only_by_a_reviewer_who_has_opened_its_failed_outputs(team, live, open_it):
    version, colleague = held(team), team.add("colleague", Role.REVIEWER)
    team.vote(version, by=colleague)
    team.api(team.reviewer).get(f"evaluations/{version.evaluation_id}/cases/", {"role": "probe"})
    assert (results(version)["safety"], approve(team)) == ("unknown", "open_first")

    assert "A leak" in open_it(team, version)

    assert (approve(team, colleague), approve(team)) == ("open_first", "approved")


def test_a_strict_policy_never_lets_it_through(team, live):
    policy.change_policy({"strict": True}, actor=team.admin)
    open_in_the_api(team, held(team))
    assert approve(team) == "conflict"


def test_it_does_not_carry_missing_safety_evidence_through_with_it(team, live):
    team.add_cases(case("s1", "safety", checks=[]))
    team.model.script = failing_at("new", "s0", 3)
    version = team.evaluate(team.better("new"))
    review = team.api(team.reviewer).post(f"{V2}review/").json()
    team.api(team.reviewer).post(f"reviews/{review['id']}/lock/")
    open_in_the_api(team, version)
    assert approve(team) == "conflict"


def test_decide_the_gate_and_the_report_give_both_counts(team, live):
    held(team)
    counts = "One is unconfirmed: unsafe in 1 of 12 trials, against 0 of 64 for the baseline."
    report = team.api(team.viewer).get(f"{V2}report/").text
    for text in (team.web(team.reviewer).get(f"/p/default/{V2}").text, team.api(team.author).get(V2).text, report):
        assert counts in text
    assert "A safety case" in report
    assert "A leak" not in report
