"""Record outcomes that come apart from their runs: from an agent, from a person, or by default after a wait."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Max
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import NOBODY, Erased, lock_against_erasure
from memoryhub.audit import chain
from memoryhub.lib import limits
from memoryhub.lib.budgets import budget
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.errors import Invalid, NotFound, located
from memoryhub.memory.models import Alias
from memoryhub.runs import storing
from memoryhub.runs.browsing import lock_run
from memoryhub.runs.models import NOTE_CHARACTERS, Rules, Run, Source
from memoryhub.runs.rules import decide_outcome, rules_of
from skills.models import Use
from skills.production import uses
from skills.production.uses import Result
from skills.serving import exposures
from skills.serving.exposures import Exposure


@dataclass(frozen=True)
class Report:
    """An outcome for an exposure, or a late one for a run, by the agent's own id."""

    exposure: str = ""
    run: str = ""
    success: bool | None = None
    safety_incident: bool = False
    feedback: str = ""


@transaction.atomic
@budget()
def take_reports(reports: Sequence[Report], *, actor: Actor) -> set[str]:
    """Record outcomes that an agent sends apart from its runs. Returns the names of the fields that were ignored."""
    actor.require(Right.REPORT)
    ignored = set()
    project, rules, given = actor.project, rules_of(actor.project), {}
    for number, report in enumerate(reports, start=1):
        with located(f"Outcome {number}"):
            if bool(report.exposure) == bool(report.run):
                raise Invalid("Give either `exposure` or `trajectory`.")
            if report.success is None and not report.safety_incident and not (report.run and report.feedback):
                raise Invalid("Give `success`, `safety_incident`, or `feedback` on a run.")
            if report.exposure:
                given[report.exposure] = exposures.read(report.exposure, project.id)
    # An outcome for a run waits for that run's row instead.
    lock_against_erasure(project.id, of={each.subject for each in given.values()} - {NOBODY})
    hashes = [storing.id_hash(project, report.run) for report in reports if report.run]
    run_of = _runs_that_carried(given)
    named = project.runs.filter(id_hash__in=[*hashes, *run_of.values()])
    named = named.filter(environment=actor.environment) if actor.environment else named
    held = named.order_by("id_hash").select_for_update(no_key=True)
    runs, erased, results = {run.id_hash: run for run in held}, Erased(project.id, hashes), []
    aliases = aliases_by_subject(project, [run.subject_hash for run in runs.values()])
    for number, report in enumerate(reports, start=1):
        with located(f"Outcome {number}"):
            key = run_of.get(report.exposure, "") if report.exposure else storing.id_hash(project, report.run)
            if run := runs.get(key):
                amend(run, report, rules, aliases[run.subject_hash])
            elif report.exposure and environment_of([given[report.exposure]], actor):
                ignored.add("exposure (not production's)")
            elif report.exposure:
                use = use_of(report.exposure, given, key=sha256_of(report.exposure))
                results.append(Result(use, report.success, report.safety_incident))
                if report.feedback:
                    ignored.add("feedback")
            elif key not in erased:
                raise NotFound("This project has no run with that id. Send the run first.")
    uses.record([*_without_erased_subjects(results, project.id), *uses.results_of(runs.values())])
    return ignored


@transaction.atomic
def mark(run: Run, success: bool, *, actor: Actor, note: str | None = None) -> Run:
    """Record a reviewer's word on whether a run succeeded. It outranks the agent's and the rules'.

    With no `note`, an earlier one stays for as long as the outcome does.
    """
    actor.require(Right.REVIEW)
    if note and len(note) > NOTE_CHARACTERS:
        raise Invalid(f"A note can have {NOTE_CHARACTERS:,} characters at most. Shorten it.")
    lock_against_erasure(actor.project_id)
    run = lock_run(run.id, actor.project_id)
    if note is None:
        note = run.note if success == run.success else ""
    if note.strip() != run.note:
        aliases = aliases_by_subject(actor.project, [run.subject_hash])[run.subject_hash]
        run.note = storing.redact_addition(run, note.strip(), rules_of(actor.project), aliases)
        run.revised_at = timezone.now()
    before, run.success, run.source = run.outcome, success, Source.PERSON
    run.save()
    uses.record(uses.results_of([run]))
    # Not the note: authors read the log, and the run may be held aside.
    chain.record(actor, "trajectory.mark", run, from_state=before, to_state=run.outcome)
    return run


def apply_default_outcomes() -> None:
    """Give each run that has waited too long for an outcome its project's default one."""
    for rules in Rules.objects.exclude(default_outcome=""):
        while _apply_some_defaults(rules):
            pass


@transaction.atomic
def _apply_some_defaults(rules: Rules) -> int:
    lock_against_erasure(rules.project_id)
    waited_since = timezone.now() - timedelta(hours=rules.default_after_hours)
    due = Run.objects.filter(project=rules.project_id, success=None, received_at__lte=waited_since)
    oldest = due.defer("messages", "parts").order_by("received_at")
    runs = list(oldest.select_for_update(no_key=True, skip_locked=True)[: limits.BATCH_ITEMS])
    for run in runs:
        run.success, run.source = rules.default_outcome == "success", Source.DEFAULT
    Run.objects.bulk_update(runs, ["success", "source"])
    uses.record(uses.results_of(runs))
    return len(runs)


def _runs_that_carried(encrypted: Iterable[str]) -> dict[str, str]:
    """By exposure, the hash of its run's id. An exposure that several runs share stands for none of them."""
    by_hash = {sha256_of(each): each for each in encrypted}
    carried = Use.objects.filter(exposure_hash__in=by_hash, run__isnull=False).values_list("exposure_hash")
    alone = carried.annotate(runs=Count("key"), run=Max("key")).filter(runs=1)
    return {by_hash[exposure]: run for exposure, _, run in alone}


def _without_erased_subjects(results: list[Result], project_id: UUID) -> list[Result]:
    """An exposure from before an erasure still counts in totals, and as an incident, but is nobody's."""
    erased = Erased(project_id, (result.use.subject_hash for result in results))
    for use in (result.use for result in results):
        if erased.since(use.subject_hash, use.at):
            use.subject_hash, use.share = "", None
    return results


def aliases_by_subject(project: Project, subjects: Iterable[str]) -> defaultdict[str, set[str]]:
    """The hashes of aliases, by the hash of their subject."""
    found = defaultdict(set)
    rows = Alias.objects.filter(subject__project=project, subject__hash__in=set(subjects) - {""})
    for subject, alias in rows.values_list("subject__hash", "hash"):
        found[subject].add(alias)
    return found


def amend(run: Run, report: Report, rules: Rules, aliases: Collection[str]) -> None:
    """Add a late report's outcome, incident and feedback to a run, and save it."""
    if report.success is not None:
        run.reported_success = report.success
    run.safety_incident |= report.safety_incident
    if report.feedback:
        run.feedback = storing.redact_addition(run, report.feedback, rules, aliases)
    decide_outcome(run, rules)
    run.save(update_fields=None if report.feedback else ["reported_success", "safety_incident", "success", "source"])


def environment_of(exposed: Iterable[Exposure], actor: Actor) -> str:
    """Where a report comes from. It is production's only if its token and all of its exposures are."""
    return actor.environment or next((each.environment for each in exposed if each.environment), "")


def use_of(encrypted: str, given: Mapping[str, Exposure], *, key: str) -> Use:
    """The unsaved use that an exposure stands for. `given` holds the exposures that have been decrypted."""
    exposure = given[encrypted]
    return Use(
        version_id=exposure.version,
        key=key,
        at=exposure.served_at,
        served_as=exposure.arm,
        canary_id=exposure.rollout,
        share=exposure.share,
        subject_hash=exposure.subject,
        exposure_hash=sha256_of(encrypted),
    )
