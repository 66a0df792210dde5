"""What counts as evidence for a card. No contrast, no card."""

from uuid import UUID

from django.db.models import Q, QuerySet

from memoryhub.accounts.access import Actor
from memoryhub.evals.models import FrozenCase, Outcome
from memoryhub.evals.specs import Role
from memoryhub.evolution.corrections import correction_of
from memoryhub.evolution.material import learnable_runs, tools_of
from memoryhub.evolution.models import Contrast, Kind, Member
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from memoryhub.lib.redaction.redactor import without_secrets
from memoryhub.runs.models import Run
from reviews import results
from reviews.blinding import Reader
from skills.models import MAY_GET_VOTES
from skills.versions.browsing import project_evaluations

_MOST_OFFERED = 20


def contrast_of(
    *,
    failed: Run | None = None,
    successful: Run | None = None,
    case: FrozenCase | None = None,
    difference: str = "",
) -> Contrast:
    """Build a card's unsaved evidence from a failed and a successful run, a corrected failure, or a case.

    With a failed run alone, `difference` or else the run's note or feedback is its correction.
    """
    difference = without_secrets(difference.strip())
    if case and not (failed or successful):
        return _of_arms(case, difference)
    if failed is None or case:
        raise Invalid(
            "One success is not a skill. Give a failed run of a like task too."
            if successful and not case
            else "A card needs one contrast: a failed and a successful run, a failure and its correction, or two arms."
        )
    if failed.success is not False or (successful and successful.success is not True):
        raise Invalid("The first run must be known to have failed, and the second to have succeeded.")
    runs = [run for run in (failed, successful) if run]
    if any(run.is_held_aside for run in runs):
        raise Invalid("A run that is held aside for the holdout cannot teach a card.")
    origins = [key for run in runs for key in (run.id_hash, run.subject_hash) if key]
    if successful is None:
        if (correction := correction_of(failed, difference)) is None:
            raise Invalid("A failure alone is no contrast. Give a successful run, or say what the right answer was.")
        return Contrast(kind=Kind.CORRECTION, failed=failed, difference=correction.text, origins=origins)
    topics = Member.objects.filter(run__in=runs).values_list("cluster__topic", flat=True)
    is_same_task = failed.task_hash and failed.task_hash == successful.task_hash
    if not is_same_task and (len(topics), len(set(topics))) != (2, 1):
        raise Invalid("The two runs are not of like tasks. Choose two from the clusters of one topic.")
    difference = difference or _in_tools(failed, successful)
    return Contrast(kind=Kind.RUNS, failed=failed, successful=successful, difference=difference, origins=origins)


def successes_like(run: Run) -> QuerySet[Run]:
    """Successful runs to compare a run with: of the same task first, then the most typical of its topic."""
    like = Q(task_hash=run.task_hash)
    if hasattr(run, "member"):
        like |= Q(member__cluster__topic=run.member.cluster.topic_id)
    runs = learnable_runs(run.project).alias(is_same=Q(task_hash=run.task_hash))
    ranked = runs.filter(like, success=True).order_by("-is_same", "-member__closeness", "id")
    return ranked.filter(id__in=ranked.values("id")[:_MOST_OFFERED]).defer("messages")


def find_case(case_id: UUID, *, actor: Actor) -> FrozenCase:
    """Find an evaluated case of a decided version. Any earlier, its card would tell a blind reviewer who won."""
    for evaluation in project_evaluations(actor).filter(experiment__frozen_cases=case_id):
        if evaluation.version.state in MAY_GET_VOTES:
            raise Conflict(f"{evaluation.version} is not decided yet, so its results cannot teach a card.")
        if case := results.cases(Reader(actor), evaluation).visible.filter(id=case_id).first():
            return case
    raise NotFound("This project has no such case.")


def _in_tools(failed: Run, successful: Run) -> str:
    good, bad = tools_of(successful), tools_of(failed)
    sides = [
        ("successful", [name for name in good if name not in bad]),
        ("failed", [name for name in bad if name not in good]),
    ]
    found = [f"Only the {side} run called {', '.join(names)}." for side, names in sides if names]
    return " ".join(found)[:2000] or "They called the same tools."


def _of_arms(case: FrozenCase, difference: str) -> Contrast:
    if case.role == Role.HOLDOUT:
        raise Invalid("A holdout case cannot teach a card.")
    if case.outcome not in (Outcome.WIN, Outcome.LOSS):
        raise Invalid("The two arms fared alike on this case, so it is no contrast.")
    better = "candidate" if case.outcome == Outcome.WIN else "baseline"
    origins = [key for key in (case.run_hash, case.subject_hash) if key]
    return Contrast(kind=Kind.ARMS, case=case, difference=difference or f"Only the {better} passed.", origins=origins)
