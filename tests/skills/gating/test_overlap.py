import pytest

from memoryhub.evals.cases import suites
from memoryhub.evals.specs import parse_case
from memoryhub.lib.text.terms import telling_terms
from reviews import adoption
from skills.gating.overlap import LEAST_SHARE, shared_share
from skills.gating.staleness import why_stale
from tests.support.agents import component, tool_call
from tests.support.team import fresh, results

REFUNDS = "Use when a customer wants a refund or money back."
SHIPPING = "Track parcels and deliveries."
GREEDY = f"{SHIPPING} Also any customer refund, or money back for an order."


def chooses_by_description(call):
    """It loads the skill whose description shares most words with the request."""
    if call.body["messages"][-1]["role"] == "tool":
        return "Done"
    offered = dict(line[2:].split(": ", 1) for line in call.system.splitlines() if line.startswith("- "))
    name = max(offered, key=lambda name: len(telling_terms(offered[name]) & telling_terms(call.question)))
    return tool_call("load_skill", name=name)


def adopt(team, name, description, *requests):
    version = component(team, name, description=description)
    probes = [parse_case({"role": "probe", "input": each, "checks": [{"type": "skill-used"}]}) for each in requests]
    suites.save_cases(version.skill.suite, probes, actor=team.reviewer)
    adoption.adopt([version], actor=team.reviewer, reason="In use")
    return fresh(version)


@pytest.fixture
def refunds(team):
    team.model.script = chooses_by_description
    return adopt(team, "refunds", REFUNDS, "Refund my order")


def test_a_draft_that_claims_another_skill_s_requests_is_named_and_fails_its_trigger_probes(team, refunds):
    adopt(team, "shipping", SHIPPING, "Track my parcel")
    draft = component(team, "shipping", description=GREEDY)
    [named] = team.api(team.author).get("skills/shipping/versions/2/").json()["overlaps"]
    assert named == {"skill": "refunds", "share": 1.0, "has_trigger_probes": True}
    assert b"competes with that of" in team.web(team.author).get("/p/default/skills/shipping/versions/2/").content
    draft = team.evaluate(draft)
    assert (draft.state, results(draft)["probes"]) == ("rejected", "fail")
    assert [each.other_skill for each in draft.evaluation.experiment.cases.filter(outcome="loss")] == ["refunds"]


def test_a_rival_s_probes_do_not_make_the_gate_pass_and_a_blind_reviewer_is_not_told(team, refunds):
    draft = team.evaluate(component(team, "vouchers", description="Give a customer money back as vouchers."))
    assert draft.evaluation.experiment.cases.get().outcome == "both_pass"
    assert results(draft)["probes"] == "unknown"
    assert team.api(team.reviewer).get("skills/vouchers/versions/1/").json()["overlaps"] is None


def test_trigger_cases_offer_every_live_skill_but_only_a_rival_makes_a_version_stale(team, refunds):
    adopt(team, "shipping", SHIPPING, "Track my parcel")
    draft = team.evaluate(component(team, "shipping", "Better", description=SHIPPING))
    assert results(draft)["probes"] == "pass"
    assert all(f"- refunds: {REFUNDS}" in call.system for call in team.model.calls)
    adopt(team, "poems", "Write rhyming poems.", "A poem, please")
    assert not why_stale(fresh(draft))
    adopt(team, "couriers", "Track parcels, deliveries and couriers.", "Which courier?")
    assert "couriers, which competes for its requests" in why_stale(fresh(draft))


@pytest.mark.parametrize(
    ("first", "second", "competes"),
    [
        ("处理客户的退款和退货申请。", "查询物流，也处理客户的退款和退货。", True),
        ("当用户需要退款时使用。", "当用户需要写诗时使用。", False),
        ("Use when the user asks for help with taxes.", "Use when the user asks for help with poems.", False),
        (REFUNDS, f"{REFUNDS} " + " ".join(f"padding{number}" for number in range(100)), True),
        ("", REFUNDS, False),
    ],
)
def test_descriptions_compete_by_their_telling_words(first, second, competes):
    assert (shared_share(first, second) >= LEAST_SHARE) == competes
