import copy
import re
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from memoryhub.harness.components import Component
from memoryhub.harness.guard import Guard
from memoryhub.harness.kinds import Kind
from memoryhub.harness.shapes import EXAMPLES, BadShape, check_config

RULE = "rules: [{name: a, stage: input, then: block, %s}]"
ODD = [None, True, 0, 10**400, float("nan"), "", "(", "\ud800", [], [None], [[]], {}, {1: 2}, {"a": {"b": []}}]


@pytest.mark.parametrize(
    ("kind", "config", "message"),
    [
        ("rule_bank", "", "config.rules: it is missing"),
        ("rule_bank", "[a]", "config: it must be a mapping"),
        ("rule_bank", RULE % "patern: x", "config.rules[0]: there is no setting “patern”. Did you mean pattern?"),
        ("rule_bank", RULE % "pattern: '(?=x)'", "config.rules[0].pattern: The regular expression is not valid"),
        ("rule_bank", RULE % "pattern: ", "config.rules[0].pattern: it is empty"),
        ("rule_bank", RULE % "contains: []", "config.rules[0].contains: it must be a list of at least one"),
        ("rule_bank", RULE % "contains: 0123", "config.rules[0].contains: it must be text. Put it in quotes"),
        ("rule_bank", RULE % "tools: a", "Set `stage: action`"),
        ("rule_bank", RULE % "question: a", "Set `then: judge`"),
        ("rule_bank", "rules: [{name: a, stage: input, then: judge}]", "config.rules[0].question: it is missing"),
        ("rule_bank", "rules: [{name: a, stage: input, then: deny}]", "one of allow, warn, sanitise, block, judge"),
        ("rule_bank", "rules: [{name: a}, {name: a}]", "config.rules[1].name: “a” is used twice"),
        ("tool_policy", "deny: [a]", "config.allow: it is missing"),
        ("tool_policy", "{allow: [], scripts: ['*']}", "by name, not by pattern"),
        ("tool_policy", "allow: [{tool: a, arguments: {n: {min: 2, max: 1}}}]", "config.allow[0].arguments.n: `min`"),
        ("safety_memory", "entries: [{name: a, lesson: b, stage: input, then: allow}]", "one of warn, block"),
        ("working_state", "fields: {a: {description: b}}", "config.fields.a.checkers: it is missing"),
        (
            "working_state",
            "{fields: {a: {checkers: {user: true}}}, invoke: {skill: s, known: b}}",
            "“b” is not a field",
        ),
        ("script", "entry: ../run.py", "config.entry: it must be a path inside"),
        ("knowledge", "a: b", "the kind knowledge takes none"),
    ],
)
def test_a_mistake_is_named_with_its_place(kind, config, message):
    with pytest.raises(BadShape, match=re.escape(message)):
        check_config(Kind(kind), yaml.safe_load(config))


def test_a_guard_does_not_start_on_a_config_that_it_cannot_read_in_full():
    with pytest.raises(BadShape, match="newer: config: there is no setting “rate”"):
        Guard([Component("newer", Kind.TOOL_POLICY, config={"allow": ["*"], "rate": 1})])


def variations(value):
    yield from ODD
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in variations(value[key]):
            changed = copy.copy(value)
            changed[key] = other
            yield changed


@pytest.mark.parametrize("kind", EXAMPLES)
def test_each_example_is_valid_and_no_odd_value_in_it_raises_anything_else(kind):
    check_config(kind, example := yaml.safe_load(EXAMPLES[kind]))

    for config in variations(example):
        with suppress(BadShape):
            check_config(kind, config)


def test_the_manual_s_examples_are_valid():
    manual = (Path(__file__).parents[2] / "docs/reference/guardrails.md").read_text()
    examples = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)]

    assert len(examples) == 4
    for example in examples:
        check_config(Kind(example["kind"]), example["config"])
