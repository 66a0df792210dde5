"""Store redacted runs, so that sending one twice is harmless."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Literal
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.text import Truncator

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import Erased, lock_against_erasure, subject_hash
from memoryhub.db.bulk import insert_new, update_rows
from memoryhub.harness.folding import fold
from memoryhub.lib import limits
from memoryhub.lib.budgets import check_time
from memoryhub.lib.errors import Conflict, TooLarge
from memoryhub.lib.redaction.labels import take_details
from memoryhub.lib.redaction.personal_details import PersonalDetails
from memoryhub.runs.formats.reported import Exported, ReportedRun, annotations_of
from memoryhub.runs.mentions import Mentions, is_detail
from memoryhub.runs.merging import contradicts, merge
from memoryhub.runs.models import AS_REPORTED, OPENING_CHARACTERS, Rules, Run, Source
from memoryhub.runs.redacting import RedactedRun, redacted_again
from memoryhub.runs.rules import decide_outcome, redactor_for

TITLE_CHARACTERS = 200

Change = Literal["created", "extended", "duplicate", "conflict"]


def id_hash(project: Project, external_id: str) -> str:
    """The keyed hash of an agent's own id for a run, by which the run is looked up."""
    return salted_hmac(f"trajectory of {project.id}", external_id, algorithm="sha256").hexdigest()


def session_hash(project_id: UUID, session_id: str) -> str:
    return salted_hmac(f"session of {project_id}", session_id, algorithm="sha256").hexdigest()


def without_erased(runs: Sequence[ReportedRun], project: Project, *, from_file: bool) -> list[ReportedRun]:
    """Leave out erased runs, and those from before their subject's erasure. Undated is now, unless `from_file`."""
    keys = [(id_hash(project, run.id), subject_hash(project.id, run.subject)) for run in runs]
    erased, now = Erased(project.id, chain.from_iterable(keys)), None if from_file else timezone.now()
    return [
        run
        for run, (own, subject) in zip(runs, keys, strict=True)
        if own not in erased and not erased.since(subject, run.started_at or now)
    ]


@contextmanager
def claimed(ids: Iterable[str], project: Project) -> Iterator[None]:
    """Hold a row for each of an upload's runs. Call it inside a transaction that keeps erasure out.

    Every upload makes all of its rows and then locks them all, each in one order, so none can wait for another that
    waits for it. A twin that arrives meanwhile waits, and merges. Rows that nothing was stored in are deleted.
    """
    now, hashes = timezone.now(), sorted({id_hash(project, run_id) for run_id in ids})
    for start in range(0, len(hashes), limits.BATCH_ITEMS):
        check_time()
        keys = hashes[start : start + limits.BATCH_ITEMS]
        insert_new(Run, (Run(project=project, id_hash=key, started_at=now, received_at=now) for key in keys))
    rows = project.runs.filter(id_hash__in=hashes)
    if len(rows.order_by("id_hash").select_for_update(no_key=True).values_list("id")) < len(hashes):
        raise Conflict("One of these runs expired just now. Send them again.")
    yield
    rows.filter(external_id="").only("id").delete()


def rows_for(runs: Sequence[ReportedRun], project: Project) -> list[Run]:
    """Each run's row, which must be `claimed`. Sends of one run share one object."""
    hashes = [id_hash(project, run.id) for run in runs]
    rows = {row.id_hash: row for row in project.runs.filter(id_hash__in=hashes).order_by()}
    return [rows[key] for key in hashes]


def clear(row: Run) -> None:
    """Make a claimed row blank again, unsaved, for another run that has its id."""
    now = timezone.now()
    blank = Run(id=row.id, project_id=row.project_id, id_hash=row.id_hash, started_at=now, received_at=now)
    for field in Run._meta.fields:
        setattr(row, field.attname, getattr(blank, field.attname))


def merge_into(row: Run, send: RedactedRun, rules: Rules) -> Change:
    """Add a send to its row, unsaved, and say what that changed. A send that contradicts the row is left out."""
    raw, run, is_new = send.raw, send.run, not row.external_id
    if not is_new and contradicts(send.earlier, run):
        # Its outcome may be another run's, but an incident is too grave to drop.
        row.safety_incident |= run.safety_incident
        return "conflict"
    if raw.subject and not row.subject:
        row.subject, row.subject_hash = send.subject, subject_hash(row.project_id, raw.subject)
    if raw.session_id and not row.session_hash:
        row.session_hash = session_hash(row.project_id, raw.session_id)
    row.external_id, row.mentions = send.external_id, sorted({*row.mentions, *send.mentions})
    merged = run if is_new else merge(send.earlier, run)
    _fill(row, merged)
    if not is_new and merged == send.earlier:
        return "duplicate"
    _name_task(row, send.new_task, rules)
    row.received_at = timezone.now()
    decide_outcome(row, rules)
    return "created" if is_new else "extended"


def restore(row: Run, exported: Exported, rules: Rules, *, may_mark: bool) -> None:
    """Give a new row the outcome that it had where it was exported, unsaved. Only a reviewer brings marks along."""
    row.is_held_aside |= exported.is_held_aside
    if exported.source == Source.PERSON and not may_mark:
        row.reported_success = exported.success
    elif exported.source:
        row.success, row.source = exported.success, exported.source
    decide_outcome(row, rules)


def save(rows: Iterable[Run]) -> None:
    """Write the rows that sends were merged into."""
    columns = [field.name for field in Run._meta.fields if not field.primary_key]
    update_rows(Run, dict.fromkeys(rows), columns)


def redact_addition(row: Run, text: str, rules: Rules, aliases: Collection[str]) -> str:
    """Return late feedback or a note, redacted with all that the run has revealed. Redact the run with it, unsaved."""
    mentions = Mentions(row.project_id)
    details = mentions.details(row.mentions, aliases)
    text = take_details(text, details)
    if details.keys or not any(map(is_detail, row.mentions)):
        _redact_again(row, details)
    text = redactor_for(rules).hiding(details).value(text)
    row.mentions = sorted({*row.mentions, *mentions.hashes(details)})
    return text


def redact_stored(project: Project) -> int:
    """Take names, addresses and birth dates out of runs that were stored with them. Returns how many changed."""
    mentions, changed = Mentions(project.id), 0
    for run_id in list(project.runs.values_list("id", flat=True)):
        with transaction.atomic():
            lock_against_erasure(project.id)
            for row in project.runs.filter(id=run_id).select_for_update(no_key=True):
                details = mentions.details(row.mentions)
                _redact_again(row, details)
                if new := mentions.hashes(details).difference(row.mentions):
                    row.mentions = sorted({*row.mentions, *new})
                    row.save()
                    changed += 1
    return changed


def _redact_again(row: Run, details: PersonalDetails) -> None:
    _fill(row, redacted_again(row.as_reported(), details))
    row.external_id = details.hide(row.external_id)


def _fill(row: Run, run: ReportedRun) -> None:
    content = [run.messages, run.parts, *annotations_of(run)]
    if len(json.dumps(content, ensure_ascii=False).encode()) > 2 * limits.RUN_BYTES:
        raise TooLarge(f"A run can grow to {limits.RUN_BYTES // limits.MIB} MiB at most.")
    for name in AS_REPORTED:
        setattr(row, name, getattr(run, name))
    row.reported_success, row.started_at = run.success, run.started_at or row.started_at
    row.step_count = len(run.messages)
    row.skill_names = sorted(
        {*row.skill_names, *(use["name"] for step in run.messages for use in step.get("skills", ()))}
    )
    row.title = Truncator((run.task or run.first_words)[: 2 * TITLE_CHARACTERS]).chars(TITLE_CHARACTERS)
    row.opening = run.first_words[:OPENING_CHARACTERS]


def _name_task(row: Run, task: str, rules: Rules) -> None:
    if task := fold(task):
        row.task_hash = salted_hmac(f"task of {row.project_id}", task, algorithm="sha256").hexdigest()
        # By the text alone, so that a task falls on the same side in every project and installation.
        row.is_held_aside = int(hashlib.sha256(task.encode()).hexdigest(), 16) % 100 < rules.held_aside_percent
