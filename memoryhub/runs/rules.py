"""A project's rules for its runs, and the outcome that they give a run."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Project
from memoryhub.accounts.projects import change_settings, setting_names
from memoryhub.audit import chain
from memoryhub.lib.redaction.redactor import Redactor
from memoryhub.runs.models import Rules, Run, Source

SETTINGS = setting_names(Rules)


def rules_of(project: Project) -> Rules:
    """The project's settings for runs, such as redaction and outcomes, or unsaved defaults."""
    return Rules.objects.filter(project=project).first() or Rules()


def redactor_for(rules: Rules) -> Redactor:
    return Redactor(_lines(rules.redaction_patterns))


@transaction.atomic
def change_rules(values: Mapping[str, Any], *, actor: Actor) -> Rules:
    rules, changes = change_settings(Rules, values, actor=actor)
    redactor_for(rules)
    if changes:
        # Names only: a pattern can spell out the very thing that it hides.
        chain.record(actor, "trajectories.rules", rules, details={"changed": list(changes)})
    return rules


def decide_outcome(run: Run, rules: Rules) -> None:
    """Set a run's outcome, unsaved, from a person, else the agent, else a rule. With none, it stays as it was."""
    if run.source == Source.PERSON:
        return
    if run.reported_success is not None:
        run.success, run.source = run.reported_success, Source.AGENT
    elif (by_rule := _by_rule(run, rules)) is not None:
        run.success, run.source = by_rule, Source.RULE


def tools_called(run: Run) -> list[str]:
    return [call["function"]["name"] for step in run.messages for call in step.get("tool_calls", ())]


def calls_a_handoff_tool(run: Run, rules: Rules) -> bool:
    return not set(tools_called(run)).isdisjoint(_lines(rules.handoff_tools))


def _by_rule(run: Run, rules: Rules) -> bool | None:
    if calls_a_handoff_tool(run, rules):
        return False
    feedback = [run.feedback, *(step.get("feedback", "") for step in run.messages)]
    for thumb, success in (("thumbs_down", False), ("thumbs_up", True)):
        if rules.thumbs_decide and any(text.startswith(thumb) for text in feedback):
            return success
    return None


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
