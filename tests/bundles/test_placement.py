import pytest

from memoryhub.bundles.manifest import read_manifest
from memoryhub.bundles.permissions import placement_changes
from memoryhub.bundles.placement import read_placement
from memoryhub.bundles.starters import starter
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind, Trigger
from memoryhub.lib.errors import Invalid
from tests.skills.components import POLICY, bundle, component_md


def placed(text):
    return read_placement(made := bundle(text), read_manifest(made))


@pytest.mark.parametrize("kind", Kind)
def test_every_kind_has_a_starter_with_no_problem(kind):
    assert placed(starter(kind)).kind == kind
    assert read_manifest(bundle(starter(kind))).problems == ()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("", ("skill", "request", ())),
        ("kind: System Prompt", ("system_prompt", "always", ())),
        ("metadata:\n  kind: knowledge\n  trigger: always", ("knowledge", "always", ())),
        ("paths: src/*.{ts,tsx}, docs/**", ("skill", "files", ("src/*.ts", "src/*.tsx", "docs/**"))),
        ("kind: tool_guidance\npaths:\n  - '*.sql'", ("tool_guidance", "files", ("*.sql",))),
        ("disable-model-invocation: true\npaths: a.py", ("skill", "manual", ())),
        ("disable-model-invocation: false", ("skill", "request", ())),
        ("paths:\n  output: ./out\nconfig:\n  theme: dark", ("skill", "request", ())),
    ],
)
def test_the_frontmatter_says_what_it_is_and_when_it_loads(fields, expected):
    placement = placed(component_md("x", fields))
    assert (placement.kind, placement.trigger, placement.paths) == expected
    assert (placement.config, placement.remarks) == ({}, ())


def test_a_config_may_be_text_under_metadata():
    fields = 'metadata:\n  kind: tool_policy\n  config: \'{"allow": ["get_*"]}\''
    assert placed(component_md("x", fields)).config == {"allow": ["get_*"]}


@pytest.mark.parametrize("fields", ["kind: workflow", "kind: [a, b]", "trigger: /deploy", "trigger: files"])
def test_a_skill_that_means_something_else_by_a_key_stays_a_skill_and_is_told(fields):
    placement = placed(component_md("x", fields))
    assert (placement.kind, placement.trigger, len(placement.remarks)) == ("skill", "request", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (component_md("x", "kind: guardrail"), "Did you mean `kind: guardrails`"),
        (POLICY.replace("kind: tool_policy", "kind: tool_polcy"), "Did you mean `kind: tool_policy`"),
        (POLICY.replace("kind: tool_policy", "kind: permissions"), "Write `kind: tool_policy`"),
        (POLICY.replace("kind: tool_policy", "type: tool_policy"), "Write `kind: tool_policy`"),
        (POLICY.replace("  deny:", "  denny:"), "Did you mean deny"),
        (POLICY.replace("  deny:", " deny: ["), "The frontmatter cannot be read"),
        (POLICY.replace("\n---\n", "\n"), "no frontmatter"),
        (component_md("x", "kind: rule_bank"), "config"),
        (component_md("x", "kind: guardrails\ntrigger: manual"), "Use always"),
        (POLICY.replace("config:", "disable-model-invocation: true\nconfig:"), "Use always"),
        (component_md("x", "kind: system_prompt\ntrigger: files"), "needs `paths`"),
    ],
)
def test_a_slip_never_makes_a_plain_skill_or_an_idle_guardrail(text, message):
    with pytest.raises(Invalid, match=message):
        placed(text)


def test_every_public_skill_is_a_plain_skill(corpus):
    texts = [path.read_text() for path in (corpus / "skills").rglob("SKILL.md")]
    assert texts
    assert {(placed(text).kind, placed(text).remarks) for text in texts} == {("skill", ())}


def test_a_new_trigger_and_each_changed_rule_is_a_permission_change():
    def changes(old, new):
        return [(each.change, each.kind, each.detail) for each in placement_changes(old, new)]

    def policy(**config):
        return Component("p", Kind.TOOL_POLICY, Trigger.ALWAYS, config=config)

    assert changes(None, Component("s")) == []
    assert changes(Component("s"), Component("s", trigger=Trigger.FILES, paths=("*.py",))) == [
        ("changed", "trigger", "request → files: *.py")
    ]
    assert changes(policy(allow=["a"], deny=["b"]), policy(allow=["a", "*"])) == [
        ("added", "tool policy", "allow: *"),
        ("removed", "tool policy", "deny: b"),
    ]
    assert changes(policy(allow=["a", "b"]), policy(allow=["b", "a"])) == [
        ("changed", "tool policy", "the order of its entries")
    ]
