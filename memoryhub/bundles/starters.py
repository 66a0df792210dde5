"""What each kind is for, and a valid SKILL.md to start one from."""

import textwrap

from memoryhub.harness.kinds import ENFORCED, Kind
from memoryhub.harness.shapes import EXAMPLES

PURPOSES = {
    Kind.SKILL: "How one kind of task is done.",
    Kind.SUBAGENT: "The brief of an agent that a task can be handed to.",
    Kind.KNOWLEDGE: "What the organisation holds true, such as a policy or a price list.",
    Kind.SYSTEM_PROMPT: "Who the agent is, and how it works.",
    Kind.TOOL_GUIDANCE: "When and how to use the agent's tools.",
    Kind.MEMORY_NOTES: "Lessons that the agent should keep in mind.",
    Kind.SCRIPT: "A program that your own runner may run.",
    Kind.PLUGIN: "An extension that your own runner may load.",
    Kind.GUARDRAILS: "What the agent must never do, in words.",
    Kind.RULE_BANK: "Rules that check input, context, answers and actions in code.",
    Kind.SAFETY_MEMORY: "Failures that have recurred, and what stops them.",
    Kind.TOOL_POLICY: "Which tools may be called, and with which arguments.",
    Kind.WORKING_STATE: "The facts of a task, and what must be observed before each changes.",
    Kind.MEMORY_ARCHITECTURE: "How memory is encoded, stored, retrieved and managed.",
    Kind.LEARNING_SKILL: "How a proposer should learn from runs.",
    Kind.MODEL: "Which model the agent calls, and how it samples.",
}


def starter(kind: Kind) -> str:
    """A valid SKILL.md to start a component of this kind from."""
    if kind == Kind.SKILL:
        fields = "name: my-skill\ndescription: What this skill does, and when an agent should use it.\n"
    else:
        fields = f"name: {kind.replace('_', '-')}\ndescription: {PURPOSES[kind]}\nkind: {kind}\n"
    if kind not in {*ENFORCED, Kind.MEMORY_ARCHITECTURE, Kind.MODEL}:
        return f"---\n{fields}---\n\nWrite the instructions here.\n"
    config = textwrap.indent(EXAMPLES[kind], "  ")
    return f"---\n{fields}config:\n{config}---\n\nSay why, for reviewers. No model reads this part.\n"
