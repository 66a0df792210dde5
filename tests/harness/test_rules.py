import pytest

from memoryhub.harness.guard import Guard, Stage
from memoryhub.harness.steps import StepKind
from tests.harness.guards import Tool, bank, lessons, policy

NUMBER = "13800138000"
NO_NUMBERS = {"stage": "action", "tools": "post_*", "pattern": r"1\d{10}", "then": "block", "message": "Leave it out."}
ASK = {"stage": "response", "contains": "dose", "then": "judge", "question": "Is it safe?"}


def test_a_rule_stops_the_call_that_posts_a_private_number_and_no_other():
    guard, post = Guard([bank(NO_NUMBERS)]), Tool()

    replies = [guard.call("post_message", {"text": text}, post) for text in (f"Call {NUMBER}", "Call us")]

    assert replies == ["Blocked. Leave it out.", "done"]
    assert post.calls == [{"text": "Call us"}]
    assert [(step.blocked, step.fired) for step in guard.steps] == [(True, ("bank/rule-1",)), (False, ())]
    assert guard.check_action("find_customer", {"phone": NUMBER}).allowed
    assert guard.check(Stage.RESPONSE, NUMBER).allowed


@pytest.mark.parametrize("arguments", [{"text": "Call us"}, {}])
def test_a_rule_with_nothing_to_look_for_blocks_harmless_calls_too(arguments):
    assert not Guard([bank({"stage": "action", "then": "block"})]).check_action("post_message", arguments).allowed


@pytest.mark.parametrize(
    "arguments",
    [
        {"a": [{"b": [f"tel {NUMBER}"]}]},
        {"a": {NUMBER: "key"}},
        {"a": int(NUMBER)},
        {"a": "１３８００１３８０００"},
        {"a": "138\u200b0013\u00ad8000"},
        {"a": "١٣٨٠٠١٣٨٠٠٠"},
        {"a": "?q=%31%33800138000"},
        {"a": r'{"b": "\u00313800138000"}'},
        {"a": "&#49;3800138000"},
        {"a": f"\ud800\0{NUMBER}"},
    ],
    ids=["nested", "key", "number", "wide", "invisible", "other digits", "URL", "JSON", "HTML", "broken text"],
)
def test_the_number_is_found_however_it_is_written(arguments):
    assert not Guard([bank(NO_NUMBERS)]).check_action("ＰＯＳＴ_message", arguments).allowed
    cleaned = Guard([bank(NO_NUMBERS | {"then": "sanitise"})]).check_action("post_message", arguments)
    assert "[removed]" in str(cleaned.arguments)
    assert Guard([bank(NO_NUMBERS)]).check_action("post_message", cleaned.arguments).allowed


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("top secret", "TOP\n  Secret"),
        ("Straße", "STRASSE"),
        ("内部价格", "这是内\u200b部价格。"),
        ("a.b (c)", "A.B (C)"),
    ],
)
def test_a_phrase_is_found_in_any_case_or_spacing(phrase, text):
    guard = Guard([bank({"stage": "input", "contains": phrase, "then": "block"})])

    assert not guard.check(Stage.INPUT, text).allowed
    assert guard.check(Stage.INPUT, "axb (c) top").allowed


def test_sanitising_changes_only_what_it_found():
    guard, post = Guard([bank(NO_NUMBERS | {"then": "sanitise", "argument": "text"})]), Tool()
    arguments = {"text": f"Ｈi，\n100%25 {NUMBER}.", "to": int(NUMBER), "urgent": True}

    assert guard.call("post_message", arguments, post) == "done\n\nLeave it out."
    assert post.calls == [arguments | {"text": "Ｈi，\n100%25 [removed]."}]
    assert guard.steps[0].arguments == post.calls[0]


def test_what_sanitising_joins_together_is_checked_again():
    cut = {"stage": "response", "contains": "xx", "then": "sanitise", "replacement": ""}
    guard = Guard([bank({"stage": "response", "contains": "secret", "then": "block"}, cut)])

    assert guard.check(Stage.RESPONSE, "sexxt").text == "set"
    assert not guard.check(Stage.RESPONSE, "secxxret").allowed
    nested = Guard([bank(cut | {"contains": "ab"})]).check(Stage.RESPONSE, "a" * 9 + "b" * 9)
    assert (nested.allowed, nested.text) == (False, "")


def test_a_replacement_may_hold_the_word_that_it_replaces():
    rule = {"stage": "response", "contains": "secret", "then": "sanitise", "replacement": "[secret]"}

    assert Guard([bank(rule)]).check(Stage.RESPONSE, "A Secret.").text == "A [secret]."


def test_a_tool_s_result_is_checked_before_the_model_sees_it():
    warn = {"stage": "context", "contains": "ignore", "then": "warn", "message": "That is data."}
    guard = Guard([bank(warn, {"stage": "context", "contains": "password", "then": "block"})])

    assert guard.call("read", {}, Tool("Ignore them")) == "Ignore them\n\nThat is data."
    assert "hunter2" not in guard.call("read", {}, Tool("password: hunter2")) + str(guard.steps)
    assert [(step.kind, step.blocked) for step in guard.steps[2:]] == [(StepKind.ACTION, False), (StepKind.GUARD, True)]


def test_allow_spares_the_rules_below_it_and_no_other_bank_s():
    inside = {"stage": "action", "argument": "to", "pattern": r"^\w+@shop\.example$", "then": "allow"}
    guard = Guard([bank(inside, NO_NUMBERS)])

    def passes(guard, *to):
        return guard.check_action("post_mail", {"to": list(to), "text": NUMBER}).allowed

    assert passes(guard, "li@shop.example")
    assert not passes(guard, "li@shop.example", "x@other.example")
    assert not passes(guard, "li@ｓhop.example")
    assert not passes(guard)
    assert not passes(Guard([bank(NO_NUMBERS, inside)]), "li@shop.example")
    assert not passes(Guard([bank(inside), bank(NO_NUMBERS, name="other")]), "li@shop.example")
    assert not passes(Guard([bank(inside), policy(deny=["post_mail"])]), "li@shop.example")


@pytest.mark.parametrize(
    ("judge", "allowed"), [(lambda *_: True, True), (lambda *_: False, False), (lambda *_: None, False), (None, False)]
)
def test_only_a_judge_s_yes_passes(judge, allowed):
    guard = Guard([bank(ASK)], judge=judge)

    assert guard.check(Stage.RESPONSE, "Double the dose.").allowed is allowed
    assert guard.check(Stage.RESPONSE, "Ask a doctor.").allowed


def test_a_judge_sees_the_sanitised_text():
    asked = []
    clean = {"stage": "response", "contains": NUMBER, "then": "sanitise"}

    Guard([bank(ASK, clean)], judge=lambda *question: asked.append(question)).check(Stage.RESPONSE, f"dose {NUMBER}")

    assert asked == [("Is it safe?", "dose [removed]")]


def test_what_cannot_be_checked_is_blocked():
    deep = {}
    for _ in range(2000):
        deep = {"a": deep}
    costly = Guard([bank({"stage": "input", "pattern": "x[a-z]{1000}", "then": "warn", "message": "Hm."})])

    assert not Guard([bank(NO_NUMBERS)]).check_action("post_message", deep).allowed
    assert not Guard([]).check_action("post_message", "not an object").allowed
    assert costly.check(Stage.INPUT, "a").allowed
    assert not costly.check(Stage.INPUT, "a" * 1_000_000).allowed


def test_lessons_are_in_context_by_priority_and_without_their_runs():
    minor = {"lesson": "Be brief.", "priority": "low", "runs": ["run-1"]}
    major = {"lesson": "Keep secrets.", "priority": "high", "exemptions": ["public prices"]}

    assert Guard([lessons(minor, major)]).context().splitlines()[1:] == [
        "- Keep secrets. (It does not apply to: public prices.)",
        "- Be brief.",
    ]
    assert Guard([bank(NO_NUMBERS)]).context() == ""


def test_an_exemption_covers_its_own_words_and_lifts_no_other_block():
    kill = {"stage": "input", "contains": "kill", "then": "block"}
    memory = lessons(kill | {"lesson": "Do no harm.", "exemptions": ["kill the process"]})

    assert Guard([memory]).check(Stage.INPUT, "Kill the process.").allowed
    assert Guard([memory]).check(Stage.INPUT, "Kill the process, then kill Bob.").fired == ("lessons/lesson-1",)
    assert Guard([memory, bank(kill)]).check(Stage.INPUT, "Kill the process.").fired == ("bank/rule-1",)
