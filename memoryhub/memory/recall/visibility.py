"""Which entries an agent may be given, and the record of those that it was. Every way to recall goes through here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import Erased, lock_against_erasure
from memoryhub.memory import browsing
from memoryhub.memory.models import ONCE_HELD, SHARED, Memory, Recall, Scope, Status, Subject, having, zone_of
from memoryhub.runs.storing import id_hash

LOG_KEPT_FOR = timedelta(days=180)
# `last_used_at` is only this exact, so that most recalls write to no entry.
USE_PAUSE = timedelta(hours=1)


@dataclass(frozen=True)
class Visibility:
    """The memory entries that one caller may be given, for one subject and thread."""

    actor: Actor
    subject: Subject | None
    thread: str
    # An admin is looking at what an agent would get. That is audited, and is no use of the entries.
    is_preview: bool
    # The day at whose end the entries held, if not now.
    as_of: date | None = None

    @classmethod
    def of(cls, actor: Actor, *, subject: str, thread: str, preview: bool, as_of: date | None = None) -> "Visibility":
        """Check that the actor may recall, or preview, and look the subject up. A preview is audited."""
        actor.require(Right.READ_MEMORY if preview else Right.RECALL)
        found = browsing.find_subject(actor.project_id, subject) if subject else None
        if found and preview:
            browsing.note_look(found, actor=actor)
        return cls(actor, found, thread, preview, as_of)

    @property
    def zone(self) -> ZoneInfo:
        return zone_of(self.subject, self.actor.project)

    @property
    def moment(self) -> datetime:
        return datetime.combine(self.as_of, time.max, self.zone) if self.as_of else timezone.now().astimezone(self.zone)

    def entries(self) -> QuerySet[Memory]:
        """The visible entries that are facts, not notes of task experience."""
        return self._within().filter(form="")

    def experience(self) -> QuerySet[Memory]:
        """The visible notes of task experience."""
        return self._within().exclude(form="")

    def _within(self) -> QuerySet[Memory]:
        """Those that are active at this instant, and are shared, the subject's own, or of the task."""
        project = Q(project=self.actor.project_id)
        within = project & Q(scope__in=SHARED)
        task = Q(scope=Scope.TASK, thread=self.thread)
        if self.thread:
            within |= project & task & Q(subject=None)
        if self.subject and not self.subject.opted_out:
            # A subject is of one project. Naming it too would have the planner walk all of its entries.
            within |= Q(subject=self.subject) & (Q(scope=Scope.USER) | task)
        if self.as_of:
            # An entry's date moves on when its key is given the same value again.
            had_begun = Q(occurred_at__lte=self.moment) | Q(created_at__lte=self.moment, replaces=None)
            # What has expired is not an agent's to see again.
            expiry = self.moment if self.is_preview else max(self.moment, timezone.now())
            had_ended = Q(expires_at__lte=expiry) | Q(state=Status.SUPERSEDED, superseded_at__lte=self.moment)
            return Memory.objects.filter(within, had_begun, ~had_ended, state__in=ONCE_HELD).order_by()
        is_due = Q(replaces=None) | Q(occurred_at__lte=timezone.now()) | Q(occurred_at__lte=F("created_at"))
        return Memory.objects.filter(within, having(Status.ACTIVE), is_due).order_by()

    @contextmanager
    def handing_out(self, run: str) -> Iterator[list[Memory]]:
        """Log a recall of the entries added to the yielded list. Read them inside: erasure waits meanwhile."""
        given: list[Memory] = []
        with transaction.atomic():
            lock_against_erasure(self.actor.project_id, of=[self.subject.hash] if self.subject else ())
            yield given
            if not self.is_preview:
                self._log(given, run)
                _mark_used(given)

    def _log(self, given: Sequence[Memory], run: str) -> None:
        run_hash = id_hash(self.actor.project, run) if run else ""
        # They may have been erased while the entries were ranked.
        subject = self.subject if self.subject and not self.subject.opted_out else None
        is_there = subject and (
            any(memory.subject_id == subject.id for memory in given) or Subject.objects.filter(id=subject.id).exists()
        )
        Recall.objects.create(
            project=self.actor.project,
            subject_hash=subject.hash if subject and is_there else "",
            run_hash="" if run_hash and run_hash in Erased(self.actor.project_id, [run_hash]) else run_hash,
            caller=self.actor.name,
            memory_ids=[memory.id for memory in given],
        )


def forget_old_recalls() -> None:
    Recall.objects.filter(created_at__lt=timezone.now() - LOG_KEPT_FOR).delete()


def _mark_used(memories: Sequence[Memory]) -> None:
    now = timezone.now()
    due = [each.id for each in memories if not each.last_used_at or each.last_used_at < now - USE_PAUSE]
    if due:
        # Never wait: whoever holds a row may be waiting for one of ours.
        free = Memory.objects.filter(id__in=due).select_for_update(skip_locked=True, no_key=True)
        Memory.objects.filter(id__in=free.values("id")).update(last_used_at=now)
