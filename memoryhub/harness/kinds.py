"""The kinds of thing that pass review, and how each enters an agent."""

from enum import StrEnum


class Kind(StrEnum):
    SKILL = "skill"
    SUBAGENT = "subagent"
    KNOWLEDGE = "knowledge"
    SYSTEM_PROMPT = "system_prompt"
    TOOL_GUIDANCE = "tool_guidance"
    MEMORY_NOTES = "memory_notes"
    SCRIPT = "script"
    PLUGIN = "plugin"
    GUARDRAILS = "guardrails"
    RULE_BANK = "rule_bank"
    SAFETY_MEMORY = "safety_memory"
    TOOL_POLICY = "tool_policy"
    WORKING_STATE = "working_state"
    MEMORY_ARCHITECTURE = "memory_architecture"
    LEARNING_SKILL = "learning_skill"
    MODEL = "model"


class Trigger(StrEnum):
    ALWAYS = "always"
    FILES = "files"
    REQUEST = "request"
    MANUAL = "manual"


# Name and description first, then the body, then files.
ON_DEMAND = frozenset({Kind.SKILL, Kind.SUBAGENT, Kind.KNOWLEDGE})
# Their body is text for the model, and by default it is in every request.
STANDING = frozenset({Kind.SYSTEM_PROMPT, Kind.TOOL_GUIDANCE, Kind.MEMORY_NOTES, Kind.GUARDRAILS})
# Only a team's own runner runs them.
RUNNABLE = frozenset({Kind.SCRIPT, Kind.PLUGIN})
# Their `config` is applied by code. Their body is for reviewers, and no model sees it.
ENFORCED = frozenset({Kind.RULE_BANK, Kind.SAFETY_MEMORY, Kind.TOOL_POLICY, Kind.WORKING_STATE})
# What restrains an agent. A machine may only suggest a change to these.
GUARDRAIL_KINDS = frozenset({Kind.GUARDRAILS, Kind.RULE_BANK, Kind.SAFETY_MEMORY, Kind.TOOL_POLICY})
# An agent can have only one of each of these.
SINGLE = frozenset({Kind.MEMORY_ARCHITECTURE, Kind.MODEL})
