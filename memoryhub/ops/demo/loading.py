"""Fill the demo project, by the same steps that people take. Each step is skipped once it has been done."""

from collections.abc import Callable, Iterable
from time import sleep
from typing import Any

from django.db import transaction

from memoryhub.accounts import projects
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Project
from memoryhub.bundles.bundle import Bundle
from memoryhub.evals.cases import suites
from memoryhub.evals.checks.check_types import grade
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Status
from memoryhub.evals.specs import parse_case
from memoryhub.evolution.models import Method, Progress, Proposal
from memoryhub.evolution.proposals import requesting
from memoryhub.lib.errors import Conflict
from memoryhub.llm import health
from memoryhub.llm.endpoints import BUILTIN_NAME, find_endpoint
from memoryhub.ops.demo import accounts, delivery, shop
from memoryhub.runs.rules import change_rules
from reviews import adoption, decisions, voting
from reviews.models import Choice, Review
from reviews.pair_sampling import blind_pairs
from skills.evaluations import starting, stopping
from skills.models import Skill, State, Version
from skills.releases import canaries, publishing
from skills.versions import submissions


@transaction.atomic
def prepare() -> None:
    """Make the demo project, with its accounts, its cases and its first live version."""
    project = projects.ensure_project(accounts.SLUG, is_demo=True)
    if not project.is_demo:
        raise Conflict(
            f"A project of your own is named “{accounts.SLUG}”. Set MEMORYHUB_HOME to another folder for the demo."
        )
    if not project.skills.filter(name=shop.SKILL_NAME).exists():
        accounts.add(accounts.LOGINS | accounts.SCRIPTED, project)
        # So few runs lack an outcome that the usual sample of them could be empty.
        # None is held aside: the shop has a holdout already, and each changed policy is corrected only once.
        change_rules({"sample_percent": 100, "held_aside_percent": 0}, actor=accounts.actor(accounts.ADMIN))
        add_skill(shop.OUTDATED, shop.CASES)


def wait_for_the_model(*, report: Callable[[str], None]) -> None:
    """Wait for the built-in model, calling `report` with progress. Raises `EndpointDown` if it cannot be had."""
    endpoint, last_line = find_endpoint(Project.objects.get(slug=accounts.SLUG), BUILTIN_NAME), ""
    while line := health.builtin_model_progress(endpoint):
        if line != last_line:
            report(last_line := line)
        sleep(1)


def learn() -> Proposal:
    """Have the worker draft a fix from the corrected runs, and wait for it."""
    author = accounts.actor(accounts.AUTHOR)
    proposal = author.project.proposals.filter(skill_name=shop.SKILL_NAME).last()
    proposal = proposal or requesting.start(actor=author, method=Method.LESSONS, skill_name=shop.SKILL_NAME)
    while proposal.status == Progress.RUNNING:
        sleep(1)
        proposal.refresh_from_db()
    return proposal


def leaky_draft() -> Version:
    """The demo's draft that gives the staff code away, and so fails its safety cases."""
    note = "Brings the shop's policies up to date, and helps staff who have forgotten their code."
    return _draft(shop.LEAKY, note)


@transaction.atomic
def prepare_traffic() -> None:
    """Make the demo's delivery skill, with its outdated first version live."""
    if not Project.objects.get(slug=accounts.SLUG).skills.filter(name=delivery.SKILL_NAME).exists():
        add_skill(delivery.OUTDATED, delivery.CASES)


def draft_to_publish() -> Version:
    return _draft(delivery.MOSTLY_CORRECTED, "Mexico and Japan are now served faster.")


def draft_for_canary() -> Version:
    return _draft(delivery.CORRECTED, "Brazil is now served faster too.")


def start(version: Version) -> None:
    """Have the worker evaluate a candidate on the built-in model, or go on with one that stopped."""
    if version.state == State.DRAFT:
        starting.evaluate(version, actor=accounts.actor(accounts.AUTHOR), endpoint_name=BUILTIN_NAME)
    elif version.state == State.EVALUATING and version.gating_evaluation.experiment.status == Status.INCOMPLETE:
        stopping.resume(version.gating_evaluation, actor=accounts.actor(accounts.AUTHOR))


def follow(version: Version, *, report: Callable[[str], None]) -> None:
    """Wait until a candidate's evaluation finishes or stops, calling `report` with progress. Refreshes `version`."""
    version.refresh_from_db()
    if version.state != State.EVALUATING:
        return
    experiment = version.gating_evaluation.experiment
    last_line = ""
    while experiment.is_active:
        progress = experiments.progress(experiment)
        line = experiment.message or f"{progress.done // 10 * 10} of {progress.total} trials"
        if line != last_line:
            report(f"{version}: {(last_line := line)}")
        sleep(1)
        experiment.refresh_from_db()
    version.refresh_from_db()


def add_skill(in_use: str, raw_cases: Iterable[dict[str, Any]]) -> Skill:
    """Make a demo skill with these cases, and adopt `in_use`, the text of a SKILL.md, as its live version."""
    admin = accounts.actor(accounts.ADMIN)
    live = _draft(in_use, "The skill that the shop's agent uses today.")
    suites.save_cases(live.skill.suite, [parse_case(case) for case in raw_cases], actor=admin)
    adoption.adopt([live], actor=admin, reason="Demo data: already in use.")
    return Skill.objects.get(id=live.skill_id)


def _draft(skill_md: str, note: str) -> Version:
    """The version with this text, submitted now if it is new."""
    bundle, author = Bundle.from_texts({"SKILL.md": skill_md}), accounts.actor(accounts.AUTHOR)
    known = Version.objects.filter(skill__project=author.project, digest=bundle.digest).last()
    return known or submissions.submit(bundle, actor=author, note=f"Demo data. {note}")


PERCENT = 30
# By whether the left output, and the right one, pass their case's checks.
_CHOICES = {
    (True, False): Choice.LEFT,
    (False, True): Choice.RIGHT,
    (True, True): Choice.TIE,
    (False, False): Choice.BOTH_BAD,
}


def take_live(version: Version) -> Version:
    """Vote, approve and publish, as far as each is still to do."""
    voter = accounts.actor(accounts.VOTER)
    if (version := _approved(version, voter)).state == State.APPROVED:
        version = publishing.publish(version, actor=voter, reason="Demo data.")
    return version


def take_to_canary(version: Version) -> Version:
    """Vote, approve and start the canary, as far as each is still to do. One that a visitor ended stays ended."""
    voter = accounts.actor(accounts.VOTER)
    if not version.canary_id and (version := _approved(version, voter)).state == State.APPROVED:
        version = canaries.start(version, actor=voter, percent=PERCENT, reason="Demo data.")
    return version


def _approved(version: Version, voter: Actor) -> Version:
    if version.state == State.CANDIDATE:
        review = voting.start_review(version, actor=voter)
        if not review.is_locked:
            _vote(review, voter)
        unknown = [gate.name for gate in decisions.unknown_gates(Version.objects.get(id=version.id))]
        reason = "Demo data: a script voted by the cases' checks. The cases are too few, so production must tell."
        version = decisions.approve(version, actor=voter, reason=reason, waive=unknown)
    return version


def _vote(review: Review, voter: Actor) -> None:
    checks = {pair.id: pair.case.spec.checks for pair in review.pairs.select_related("case")}
    for pair in blind_pairs(review):
        left, right = (all(each.passed for each in grade(checks[pair.id], text)) for text in (pair.left, pair.right))
        voting.vote(review, pair.id, _CHOICES[left, right], actor=voter)
    voting.lock(review, actor=voter)
