import json

import pytest
import yaml

from memoryhub.harness.components import Component
from memoryhub.harness.guard import Guard, Stage
from memoryhub.harness.kinds import Kind
from memoryhub.harness.shapes import EXAMPLES
from memoryhub.harness.working_state import skills_named
from tests.harness.guards import Tool, bank, policy

ORDERS = Component("orders", Kind.WORKING_STATE, config=yaml.safe_load(EXAMPLES[Kind.WORKING_STATE]))


def with_checker(name="state", **checker):
    return Component(name, Kind.WORKING_STATE, config={"fields": {"fact": {"checkers": [checker]}}})


def look_up(guard, order, status, tool="get_order"):
    guard.call(tool, {"id": order}, Tool(json.dumps({"status": status, "note": "not delivered"})))


def about_an_order(*others):
    guard = Guard([ORDERS, *others])
    guard.screen(Stage.INPUT, "Where are A-1 and B-2?")
    assert guard.state.propose("order", "A-1").allowed
    return guard


def test_a_change_is_committed_only_once_an_observation_supports_it():
    guard = about_an_order()
    guard.screen(Stage.RESPONSE, '{"status": "delivered"}')

    assert "needs a result of get_order" in guard.change("status", "delivered")
    assert (guard.state.snapshot(), guard.state.due_skills()) == ({"order": "A-1", "status": None}, [])

    look_up(guard, "A-1", "delivered")

    assert guard.change("status", "delivered") == "status is now delivered."
    assert guard.state.due_skills() == ["refunds"]
    assert [(step.blocked, step.state["status"]) for step in guard.steps] == [
        (True, None),
        (False, None),
        (False, "delivered"),
    ]


@pytest.mark.parametrize(
    "look_ups",
    [
        [("A-1", "shipped")],
        [("B-2", "delivered")],
        [("A-1", "delivered", "search")],
        [("A-1", "delivered"), ("A-1", "returned")],
    ],
    ids=["another value", "another order", "another tool", "out of date"],
)
def test_an_observation_of_something_else_supports_nothing(look_ups):
    guard = about_an_order()
    for each in look_ups:
        look_up(guard, *each)

    assert not guard.state.propose("status", "delivered").allowed


@pytest.mark.parametrize(
    "restraint", [policy(deny=["get_order"]), bank({"stage": "context", "contains": "status", "then": "block"})]
)
def test_a_blocked_call_or_result_is_no_observation(restraint):
    guard = about_an_order(restraint)
    look_up(guard, "A-1", "delivered")

    assert not guard.state.propose("status", "delivered").allowed


def test_turning_to_another_order_forgets_what_was_known_of_the_first():
    guard = about_an_order()
    look_up(guard, "A-1", "delivered")
    guard.change("status", "delivered")

    guard.change("order", "a-1")
    assert guard.state.due_skills() == ["refunds"]
    guard.change("order", "B-2")
    assert (guard.state.snapshot(), guard.state.due_skills()) == ({"order": "B-2", "status": None}, [])


@pytest.mark.parametrize(
    ("said", "value", "allowed"),
    [
        ("I paid 12.", 12.0, True),
        ("订单１２到了吗", "12", True),
        ("I paid 123", 12, False),
        ("I paid 12.50", 12, False),
        ("Order A-12", 12, False),
        ("Anything, ", " ", False),
        ("['a']", ["a"], False),
    ],
)
def test_the_user_must_have_said_the_whole_value(said, value, allowed):
    state = Guard([with_checker(user=True)]).state
    state.observe("search", {}, str(value))
    state.hear(said)

    assert state.propose("fact", value).allowed is allowed


def test_a_tool_that_repeats_the_model_s_own_words_proves_nothing():
    state = Guard([with_checker(tool="search")]).state

    state.observe("search", {"q": "W77"}, "Nothing matches W77")
    assert not state.propose("fact", "W77").allowed
    state.observe("search", {"q": "Li's orders"}, "Found W77")
    assert state.propose("fact", "W77").allowed


def test_a_phrase_proves_only_the_value_that_it_stands_for():
    state = Guard([with_checker(tool="verify", pattern="^verified", value=True)]).state

    state.observe("verify", {}, "Not verified")
    assert not state.propose("fact", True).allowed
    state.observe("verify", {}, "Verified")
    assert [state.propose("fact", value).allowed for value in ("admin", 1, True)] == [False, False, True]


def test_every_component_that_defines_a_field_must_accept_the_change():
    state = Guard([with_checker("lax", user=True), with_checker("strict", tool="verify")]).state
    state.hear("yes")

    assert state.propose("fact", "yes").fired == ("strict/fact",)
    assert "fields are fact" in state.propose("other", "yes").message
    assert state.snapshot() == {"fact": None}


def test_invocation_rules_follow_what_is_known():
    invoke = [{"skill": "ask", "unknown": "order"}, {"skill": "track", "known": ["order"]}]
    config = ORDERS.config | {"invoke": invoke}
    state = Guard([Component("orders", Kind.WORKING_STATE, config=config)]).state

    assert state.due_skills() == ["ask"]
    state.hear("A-1")
    state.propose("order", "A-1")
    assert state.due_skills() == ["track"]
    assert (state.governs("ask"), state.governs("refunds"), skills_named(config)) == (True, False, {"ask", "track"})


def test_the_context_names_the_fields_and_holds_nothing_that_a_user_said():
    context = about_an_order().context()

    assert "- status: Where that order is. It needs a result of get_order." in context
    assert "A-1" not in context
