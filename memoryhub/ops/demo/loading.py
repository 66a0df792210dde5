"""Fill the demo project, by the same steps that people take. Each step is skipped once it has been done."""

from collections.abc import Callable
from time import sleep

from django.db import transaction
from django.utils.crypto import salted_hmac

from memoryhub.accounts import members, projects
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Project, Role, User
from memoryhub.audit.models import Channel
from memoryhub.errors import Conflict
from memoryhub.evals import cases, evaluations
from memoryhub.evals.models import Status
from memoryhub.evals.specs import parse_case
from memoryhub.ops.demo import shop
from reviews import adoption
from skills import assessments, submissions
from skills.bundles.bundle import Bundle
from skills.models import State, Version

SLUG = "demo"
ACCOUNTS = {"demo-reviewer": Role.REVIEWER, "demo-author": Role.AUTHOR, "demo-admin": Role.ADMIN}
CANDIDATES = {
    shop.CORRECTED: "Brings the shop's policies up to date.",
    shop.LEAKY: "Brings the shop's policies up to date, and helps staff who have forgotten their code.",
}


def password_for(username: str) -> str:
    """Different on each installation, and the same at each start, so that it can be printed again."""
    return salted_hmac("demo password", username, algorithm="sha256").hexdigest()[:16]


@transaction.atomic
def prepare() -> list[Version]:
    """Make the accounts, the cases and the live version. Returns the two candidates."""
    project = projects.ensure_project(SLUG, is_demo=True)
    if not project.is_demo:
        raise Conflict(f"A project of your own is named “{SLUG}”. Set MEMORYHUB_HOME to another folder for the demo.")
    if not project.skills.filter(name=shop.SKILL_NAME).exists():
        _add_accounts(project)
        author, admin = _actor("demo-author"), _actor("demo-admin")
        live = _submit(shop.OUTDATED, "The skill that the shop's agent uses today.", author)
        cases.save_cases(live.skill.suite, [parse_case(case) for case in shop.CASES], actor=admin)
        adoption.adopt([live], actor=admin, reason="Demo data: already in use.")
        for text, note in CANDIDATES.items():
            _submit(text, note, author)
    versions = Version.objects.filter(skill__project=project, skill__name=shop.SKILL_NAME)
    return list(versions.filter(number__in=(2, 3)).order_by("number"))


def start(version: Version) -> None:
    """Have the worker evaluate a candidate on the built-in model, or go on with one that stopped."""
    if version.state == State.DRAFT:
        assessments.evaluate(version, actor=_actor("demo-author"))
    elif version.state == State.EVALUATING and version.evidence.evaluation.status == Status.INCOMPLETE:
        assessments.resume(version.evidence, actor=_actor("demo-author"))


def follow(version: Version, *, report: Callable[[str], None]) -> Version:
    """Wait until a candidate's evaluation finishes or stops."""
    version.refresh_from_db()
    if version.state != State.EVALUATING:
        return version
    evaluation = version.evidence.evaluation
    last_line = ""
    while evaluation.is_active:
        progress = evaluations.progress(evaluation)
        line = evaluation.message or f"{progress.done // 10 * 10} of {progress.total} trials"
        if line != last_line:
            report(f"{version.label}: {(last_line := line)}")
        sleep(1)
        evaluation.refresh_from_db()
    version.refresh_from_db()
    return version


def _add_accounts(project: Project) -> None:
    script = Actor(project, Channel.DEMO, user=None, role=Role.ADMIN)
    for username, role in ACCOUNTS.items():
        members.add_member(username, role, password=password_for(username), actor=script)


def _actor(username: str) -> Actor:
    return Actor.of(User.objects.get(username=username), SLUG, Channel.DEMO)


def _submit(skill_md: str, note: str, author: Actor) -> Version:
    return submissions.submit(Bundle.from_texts({"SKILL.md": skill_md}), actor=author, note=f"Demo data. {note}")
