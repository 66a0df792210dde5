"""Take in runs, in one pass: read, redact, store, attribute each to the versions that it used, and count."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import NOBODY, Erased, lock_against_erasure, subject_hash
from memoryhub.lib.budgets import budget, check_time
from memoryhub.lib.errors import Invalid, Refusal, TooLarge
from memoryhub.lib.redaction.redactor import ignored_names
from memoryhub.memory.models import Extraction
from memoryhub.runs import storing
from memoryhub.runs.formats.reported import ReportedRun
from memoryhub.runs.formats.traces.gathering import Trace, read_trace
from memoryhub.runs.models import Rules, Run
from memoryhub.runs.redacting import RunRedactor
from memoryhub.runs.rules import rules_of
from memoryhub.runs.spooling import RUNS_AT_ONCE, spooled
from skills.models import Skill, Use, Version
from skills.production import attaching, uses
from skills.production.attaching import Attached
from skills.production.outcomes import Report, aliases_by_subject, amend, environment_of, use_of
from skills.production.uses import Result
from skills.serving import exposures
from skills.serving.exposures import Exposure


@dataclass(frozen=True)
class Intake:
    """How many of the runs that were sent were new, extended, repeated, in conflict or erased."""

    created: int = 0
    extended: int = 0
    duplicates: int = 0
    conflicts: int = 0
    erased: int = 0
    ignored: list[str] = field(default_factory=list, hash=False)
    # If a skill was named for them.
    attachment: Attached | None = None


class _Taken(NamedTuple):
    run: Run
    exposures: tuple[str, ...]
    change: storing.Change


@transaction.atomic
@budget()
def take_runs(
    runs: Iterable[ReportedRun],
    *,
    actor: Actor,
    from_file: bool = False,
    skill: Skill | None = None,
    version: int | None = None,
) -> Intake:
    """Redact, store and count reported runs, all or none. They are read in batches, so no large file is held whole.

    With `skill`, and perhaps its `version`, they are attached to it, also those that were stored before.
    """
    actor.require(Right.REPORT)
    if version is not None and skill is None:
        raise Invalid("Name the skill that this is a version of.")
    with spooled(runs) as (heads, batches):
        is_short = len(heads) <= RUNS_AT_ONCE
        lock_against_erasure(actor.project_id, of=_subjects_of(heads, actor.project_id) if is_short else None)
        with storing.claimed((head.id for head in heads), actor.project):
            return _take_batches(batches, actor, from_file=from_file, skill=skill, version=version)


@budget()
def take_traces(traces: Sequence[Trace], *, actor: Actor) -> tuple[list[tuple[Trace, Refusal]], list[str]]:
    """Store each trace that can be stored, since an exporter sends nothing a second time.

    Returns those that were refused, and the names of what was ignored in the others.
    """
    try:
        return [], take_runs(map(read_trace, traces), actor=actor).ignored
    except (Invalid, TooLarge) as refusal:
        if len(traces) < 2:
            return [(trace, refusal) for trace in traces], []
    check_time()
    half = len(traces) // 2
    first, second = take_traces(traces[:half], actor=actor), take_traces(traces[half:], actor=actor)
    return first[0] + second[0], first[1] + second[1]


def _take_batches(
    batches: Iterable[list[ReportedRun]], actor: Actor, *, from_file: bool, skill: Skill | None, version: int | None
) -> Intake:
    project = actor.project
    rules, served, to_attach = rules_of(project), _ever_served(project), defaultdict[str, set[UUID]](set)
    changes, results, ignored = Counter[str](), [], set[str]()
    for batch in batches:
        check_time()
        if not actor.can(Right.REVIEW):
            # Learning takes a note for a reviewer's word.
            ignored.update("note" for run in batch if run.note)
            batch = [replace(run, note="") for run in batch]
        # Read the exposures, and leave out what an erasure covers.
        ignored.update(*(run.ignored for run in batch))
        sends = storing.without_erased(batch, project, from_file=from_file)
        given = {encrypted: exposures.read(encrypted, project.id) for run in sends for encrypted in run.exposures}
        sends = _served_since_erasure(sends, given, project.id)

        # Redact and store, one send after another, since two may be of one run.
        rows, redactor, taken = storing.rows_for(sends, project), RunRedactor(project.id, rules), []
        for send, row, aliases in zip(sends, rows, _aliases_of(sends, rows, given, project), strict=True):
            exposed = [given[each] for each in send.exposures]
            environment = environment_of(exposed, actor)
            if row.environment and exposed and not environment:
                # A run in staging must not keep out one that production served, or its incident.
                storing.clear(row)
                Extraction.objects.filter(run=row).delete()
            if row.external_id and row.environment != environment:
                changes["conflict"] += 1
                continue
            change = storing.merge_into(row, redactor.redact(send, row, aliases), rules)
            if environment:
                row.environment = environment
                row.tried_versions = sorted({*row.tried_versions, *(each.version for each in exposed)})
                row.subject_hash = row.subject_hash or next((each.subject for each in exposed if each.subject), "")
            if change == "created":
                row.is_dated = send.started_at is not None or not from_file
                storing.restore(row, send.exported, rules, may_mark=actor.can(Right.REVIEW))
            if change != "conflict":
                for name in [skill.name] if skill else send.exported.attached_to:
                    to_attach[name].add(row.id)
            taken.append(_Taken(row, send.exposures, change))
        storing.save(rows)

        # Attribute each run to the versions that it used.
        found = [(each.run, use) for each in taken if not each.run.environment for use in _uses_in(each, served, given)]
        _name_subjects(found)
        _take_over_outcomes(found, rules)

        # Count. A run's exposure may have come with an earlier send, or an earlier part of its trace.
        results += [Result(use, run.success, run.safety_incident) for run, use in found]
        results += uses.results_of(each.run for each in taken if each.change in ("extended", "conflict"))
        changes.update([each.change for each in taken], erased=len(batch) - len(sends))
    uses.record(results)

    # Attach them last, so that a version which a run reported itself comes first.
    known = project.skills.filter(Q(name__in=to_attach) | Q(former_names__overlap=list(to_attach))) if to_attach else ()
    ids = {each: {run for name in each.names for run in to_attach.pop(name, ())} for each in known}
    attached = {each: attaching.attach_locked(list(ids[each]), each, version) for each in ids}
    for each, done in attached.items():
        attaching.audit(done, each, version, actor=actor)
    if to_attach:
        ignored.add("attached_to (no such skill)")
    return Intake(
        created=changes["created"],
        extended=changes["extended"],
        duplicates=changes["duplicate"],
        conflicts=changes["conflict"],
        erased=changes["erased"],
        ignored=ignored_names(ignored),
        attachment=attached.get(skill, Attached()) if skill else None,
    )


def _name_subjects(found: Sequence[tuple[Run, Use]]) -> None:
    """A run that names no subject is its exposure's, so that filters and erasure find it."""
    nameless = {run: use.subject_hash for run, use in found if use.subject_hash and not run.subject_hash}
    for run, subject in nameless.items():
        run.subject_hash = subject
    Run.objects.bulk_update(nameless, ["subject_hash"])


def _take_over_outcomes(found: Sequence[tuple[Run, Use]], rules: Rules) -> None:
    """Give a run the outcome that its exposure got before the run arrived, so that the task counts once."""
    by_exposure = {use.exposure_hash: (run, use) for run, use in found if use.exposure_hash}
    for earlier in Use.objects.filter(key__in=by_exposure).order_by("key").select_for_update():
        run, use = by_exposure[earlier.key]
        success = earlier.success if run.reported_success is None else None
        amend(run, Report(success=success, safety_incident=earlier.safety_incident), rules, aliases=())
        use.safety_incident = earlier.safety_incident
        earlier.delete()


def _served_since_erasure(
    runs: Sequence[ReportedRun], given: Mapping[str, Exposure], project_id: UUID
) -> list[ReportedRun]:
    """An exposure dates a run, and names its subject, even when the run itself does neither."""
    erased = Erased(project_id, (exposure.subject for exposure in given.values()))
    old = {encrypted for encrypted, exposure in given.items() if erased.since(exposure.subject, exposure.served_at)}
    return [run for run in runs if old.isdisjoint(run.exposures)]


def _aliases_of(
    sends: Sequence[ReportedRun], rows: Sequence[Run], given: Mapping[str, Exposure], project: Project
) -> list[set[str]]:
    """For each send, the aliases of its subject, who is named by an earlier send, by this one, or by an exposure."""
    subjects = [
        (row.subject_hash, subject_hash(project.id, send.subject), *(given[each].subject for each in send.exposures))
        for send, row in zip(sends, rows, strict=True)
    ]
    aliases = aliases_by_subject(project, (subject for each in subjects for subject in each))
    return [{alias for subject in each for alias in aliases[subject]} for each in subjects]


def _uses_in(taken: _Taken, served: dict[tuple[str, int], UUID], given: Mapping[str, Exposure]) -> list[Use]:
    """The versions that a run names, by a signed exposure or in its steps. Only an exposure can sway the monitor."""
    run = taken.run
    named = [(use["name"], use.get("version")) for step in run.messages for use in step.get("skills", ())]
    found = {
        served[key]: Use(version_id=served[key], key=run.id_hash, at=run.started_at) for key in named if key in served
    }
    for encrypted in taken.exposures if taken.change != "conflict" else ():
        use = use_of(encrypted, given, key=run.id_hash)
        found[use.version_id] = use
    for use in found.values():
        use.run_id, use.at = run.id, run.started_at
    return list(found.values())


def _ever_served(project: Project) -> dict[tuple[str, int], UUID]:
    versions = Version.objects.filter(
        Q(first_published_at__isnull=False) | Q(canary__isnull=False), skill__project=project
    )
    rows = versions.values_list("skill__name", "skill__former_names", "number", "id")
    return {(each, number): id_ for name, former, number, id_ in rows for each in (name, *former)}


def _subjects_of(runs: Sequence[ReportedRun], project_id: UUID) -> set[str]:
    """The hashes of those whom the runs or their exposures name."""
    found: set[str] = set()
    for run in runs:
        exposed = (exposures.read(each, project_id).subject for each in run.exposures)
        named = {subject_hash(project_id, run.subject), *exposed}
        found |= named - {NOBODY} or {NOBODY}
    return found
