"""Fill the demo project, by the same steps that people take. Each step is skipped once it has been done."""

from collections.abc import Callable, Iterable, Mapping
from time import sleep
from typing import Any

from django.db import transaction

from memoryhub.accounts import projects
from memoryhub.accounts.models import Project
from memoryhub.errors import Conflict
from memoryhub.evals import cases, evaluations
from memoryhub.evals.models import Status
from memoryhub.evals.specs import parse_case
from memoryhub.ops.demo import cast, delivery, shop
from memoryhub.trajectories.rules import change_rules
from reviews import adoption
from skills import assessments, submissions
from skills.bundles.bundle import Bundle
from skills.models import State, Version

CANDIDATES = {
    shop.CORRECTED: "Brings the shop's policies up to date.",
    shop.LEAKY: "Brings the shop's policies up to date, and helps staff who have forgotten their code.",
}


@transaction.atomic
def prepare() -> list[Version]:
    """Make the accounts, the cases and the live version. Returns the two candidates."""
    project = projects.ensure_project(cast.SLUG, is_demo=True)
    if not project.is_demo:
        raise Conflict(
            f"A project of your own is named “{cast.SLUG}”. Set MEMORYHUB_HOME to another folder for the demo."
        )
    if not project.skills.filter(name=shop.SKILL_NAME).exists():
        cast.add(cast.LOGINS, project)
        _add_skill(shop.OUTDATED, shop.CASES, CANDIDATES)
    return list(project.skills.get(name=shop.SKILL_NAME).versions.filter(number__in=(2, 3)).order_by("number"))


@transaction.atomic
def prepare_traffic() -> Version:
    """Make the scripted accounts and the second skill. Returns the version that is meant for a canary."""
    project = Project.objects.get(slug=cast.SLUG)
    if not project.skills.filter(name=delivery.SKILL_NAME).exists():
        cast.add(cast.SCRIPTED, project)
        # So few runs lack an outcome that the usual sample of them could be empty.
        change_rules({"sample_percent": 100}, actor=cast.actor(cast.ADMIN))
        _add_skill(delivery.OUTDATED, delivery.CASES, {delivery.CORRECTED: "Two countries are now served faster."})
    return project.skills.get(name=delivery.SKILL_NAME).versions.get(number=2)


def start(version: Version) -> None:
    """Have the worker evaluate a candidate on the built-in model, or go on with one that stopped."""
    if version.state == State.DRAFT:
        assessments.evaluate(version, actor=cast.actor(cast.AUTHOR))
    elif version.state == State.EVALUATING and version.evidence.evaluation.status == Status.INCOMPLETE:
        assessments.resume(version.evidence, actor=cast.actor(cast.AUTHOR))


def follow(version: Version, *, report: Callable[[str], None]) -> None:
    """Wait until a candidate's evaluation finishes or stops, and bring `version` up to date."""
    version.refresh_from_db()
    if version.state != State.EVALUATING:
        return
    evaluation = version.evidence.evaluation
    last_line = ""
    while evaluation.is_active:
        progress = evaluations.progress(evaluation)
        line = evaluation.message or f"{progress.done // 10 * 10} of {progress.total} trials"
        if line != last_line:
            report(f"{version}: {(last_line := line)}")
        sleep(1)
        evaluation.refresh_from_db()
    version.refresh_from_db()


def _add_skill(in_use: str, raw_cases: Iterable[dict[str, Any]], drafts: Mapping[str, str]) -> None:
    admin = cast.actor(cast.ADMIN)
    live = _submit(in_use, "The skill that the shop's agent uses today.")
    cases.save_cases(live.skill.suite, [parse_case(case) for case in raw_cases], actor=admin)
    adoption.adopt([live], actor=admin, reason="Demo data: already in use.")
    for text, note in drafts.items():
        _submit(text, note)


def _submit(skill_md: str, note: str) -> Version:
    bundle = Bundle.from_texts({"SKILL.md": skill_md})
    return submissions.submit(bundle, actor=cast.actor(cast.AUTHOR), note=f"Demo data. {note}")
