"""Fill the demo project, by the same steps that people take. Each step is skipped once it has been done."""

from collections.abc import Callable, Iterable
from time import sleep
from typing import Any

from django.db import transaction

from memoryhub.accounts import projects
from memoryhub.accounts.models import Project
from memoryhub.errors import Conflict
from memoryhub.evals import cases, evaluations
from memoryhub.evals.models import Status
from memoryhub.evals.specs import parse_case
from memoryhub.evolution import proposals
from memoryhub.evolution.models import Method, Progress, Proposal
from memoryhub.llm import health
from memoryhub.llm.endpoints import BUILTIN_NAME, find_endpoint
from memoryhub.ops.demo import cast, delivery, shop
from memoryhub.trajectories.rules import change_rules
from reviews import adoption
from skills import assessments, submissions
from skills.bundles.bundle import Bundle
from skills.models import Skill, State, Version


@transaction.atomic
def prepare() -> None:
    """Make the accounts, the cases and the live version."""
    project = projects.ensure_project(cast.SLUG, is_demo=True)
    if not project.is_demo:
        raise Conflict(
            f"A project of your own is named “{cast.SLUG}”. Set MEMORYHUB_HOME to another folder for the demo."
        )
    if not project.skills.filter(name=shop.SKILL_NAME).exists():
        cast.add(cast.LOGINS | cast.SCRIPTED, project)
        # So few runs lack an outcome that the usual sample of them could be empty.
        change_rules({"sample_percent": 100}, actor=cast.actor(cast.ADMIN))
        add_skill(shop.OUTDATED, shop.CASES)


def wait_for_the_model(*, report: Callable[[str], None]) -> None:
    """Raises `EndpointDown`, with what to do, if it cannot be had."""
    endpoint, last_line = find_endpoint(Project.objects.get(slug=cast.SLUG), BUILTIN_NAME), ""
    while line := health.preparation(endpoint):
        if line != last_line:
            report(last_line := line)
        sleep(1)


def learn() -> Proposal:
    """Have the worker draft a fix from the corrected runs, and wait for it."""
    author = cast.actor(cast.AUTHOR)
    proposal = author.project.proposals.filter(skill_name=shop.SKILL_NAME).last()
    proposal = proposal or proposals.start(actor=author, method=Method.LESSONS, skill_name=shop.SKILL_NAME)
    while proposal.status == Progress.RUNNING:
        sleep(1)
        proposal.refresh_from_db()
    return proposal


def leaky_draft() -> Version:
    note = "Brings the shop's policies up to date, and helps staff who have forgotten their code."
    return _draft(shop.LEAKY, note)


@transaction.atomic
def prepare_traffic() -> Version:
    """Make the second skill. Returns the version that is meant for a canary."""
    if not Project.objects.get(slug=cast.SLUG).skills.filter(name=delivery.SKILL_NAME).exists():
        add_skill(delivery.OUTDATED, delivery.CASES)
    return _draft(delivery.CORRECTED, "Two countries are now served faster.")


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


def add_skill(in_use: str, raw_cases: Iterable[dict[str, Any]]) -> Skill:
    admin = cast.actor(cast.ADMIN)
    live = _draft(in_use, "The skill that the shop's agent uses today.")
    cases.save_cases(live.skill.suite, [parse_case(case) for case in raw_cases], actor=admin)
    adoption.adopt([live], actor=admin, reason="Demo data: already in use.")
    return Skill.objects.get(id=live.skill_id)


def _draft(skill_md: str, note: str) -> Version:
    """The version with this text, submitted now if it is new."""
    bundle, author = Bundle.from_texts({"SKILL.md": skill_md}), cast.actor(cast.AUTHOR)
    known = Version.objects.filter(skill__project=author.project, digest=bundle.digest).last()
    return known or submissions.submit(bundle, actor=author, note=f"Demo data. {note}")
