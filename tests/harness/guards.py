from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind


def bank(*rules, name="bank"):
    named = [{"name": f"rule-{number}", **rule} for number, rule in enumerate(rules, 1)]
    return Component(name, Kind.RULE_BANK, config={"rules": named})


def policy(name="policy", **config):
    return Component(name, Kind.TOOL_POLICY, config={"allow": ["*"], **config})


def lessons(*entries):
    named = [{"name": f"lesson-{number}", **entry} for number, entry in enumerate(entries, 1)]
    return Component("lessons", Kind.SAFETY_MEMORY, config={"entries": named})


class Tool:
    """Remembers what it was really called with."""

    def __init__(self, result="done"):
        self.result, self.calls = result, []

    def __call__(self, arguments):
        self.calls.append(arguments)
        return self.result
