"""A subject's own row: their aliases, and whether they want to be remembered."""

from collections.abc import Collection, Iterable
from uuid import UUID
from zoneinfo import available_timezones

from django.db import transaction

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import contact_hash, lock_against_erasure, subject_hash
from memoryhub.audit import chain
from memoryhub.lib.errors import Invalid
from memoryhub.lib.redaction.redactor import as_contact
from memoryhub.memory.models import Alias, Subject
from memoryhub.memory.writing.drafts import subject_id


def ensure_subjects(project_id: UUID, external_ids: Collection[str]) -> dict[str, Subject]:
    """Find or make the subjects with these ids, and lock them. Lock against erasure first."""
    # In one order, or two batches could each wait for a row that the other has just made.
    names = dict(sorted((subject_hash(project_id, name), name) for name in external_ids))
    fresh = {key: Subject(project_id=project_id, external_id=name, hash=key) for key, name in names.items()}
    Subject.objects.bulk_create(fresh.values(), ignore_conflicts=True, batch_size=1000)
    subjects = list(
        Subject.objects.filter(project=project_id, hash__in=names).order_by("hash").select_for_update(no_key=True)
    )
    made = [subject for subject in subjects if subject.id == fresh[subject.hash].id]
    _store_aliases((subject, contact) for subject in made if (contact := as_contact(subject.external_id)))
    return {subject.external_id: subject for subject in subjects}


@transaction.atomic
def describe(
    external_id: str,
    *,
    actor: Actor,
    aliases: Collection[str] = (),
    opted_out: bool | None = None,
    time_zone: str | None = None,
) -> Subject:
    """Add email addresses and phone numbers by which a subject can be found, their time zone or choice to opt out."""
    if not actor.subject_id:
        actor.require(Right.REMEMBER)
    if time_zone and time_zone not in available_timezones():
        raise Invalid("`time_zone` must be a name such as Europe/Oslo, or blank for the project's.")
    contacts = [as_contact(alias) for alias in aliases]
    if None in contacts:
        raise Invalid(f"Alias {contacts.index(None) + 1} is neither an email address nor a phone number.")
    lock_against_erasure(actor.project_id, of=[subject_hash(actor.project_id, name := subject_id(external_id))])
    [subject] = ensure_subjects(actor.project_id, [name]).values()
    # From here on the subject's own row holds a choice that their tombstone kept.
    subject.opted_out |= bool(
        actor.project.tombstones.filter(hash=subject.hash, opted_out=True).update(opted_out=False)
    )
    known = subject.aliases.count()
    _store_aliases((subject, contact) for contact in contacts if contact)
    has_changed = opted_out is not None and opted_out != subject.opted_out
    subject.opted_out ^= has_changed
    subject.time_zone = subject.time_zone if time_zone is None else time_zone
    subject.save(update_fields=["opted_out", "time_zone"])
    if added := subject.aliases.count() - known:
        chain.record(actor, "subject.alias", subject, details={"added": added})
    if has_changed:
        chain.record(actor, "subject.opt_out" if opted_out else "subject.opt_in", subject)
    return subject


def _store_aliases(contacts: Iterable[tuple[Subject, str]]) -> None:
    aliases = [Alias(subject=subject, hash=contact_hash(subject.project_id, contact)) for subject, contact in contacts]
    Alias.objects.bulk_create(aliases, ignore_conflicts=True)
