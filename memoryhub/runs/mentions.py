"""What a run keeps of the names, street addresses and birth dates that were redacted from it: keyed hashes.

With them a later send is redacted like the first, and erasure finds the run by a name that it no longer holds.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import chain
from uuid import UUID

from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import contact_hash
from memoryhub.lib.redaction.personal_details import PersonalDetails, links, words_in
from memoryhub.lib.redaction.redactor import as_contact
from memoryhub.runs.formats.annotations import ANNOTATIONS
from memoryhub.runs.models import Run

# A run has dozens. They are told from the hashes of contacts by their length.
_HASH_BYTES = 8
_JOINED_BEFORE, _JOINED_AFTER = re.compile(r"[A-Za-z\d_-]{0,40}\Z"), re.compile(r"[A-Za-z\d_-]{0,40}")


def is_detail(mention: str) -> bool:
    """Whether a hash in `Run.mentions` is of a name, street address or birth date, and not of a contact."""
    return len(mention) == 2 * _HASH_BYTES


class Mentions:
    """Makes and reads one project's keyed hashes of the personal details that were redacted from runs."""

    def __init__(self, project_id: UUID) -> None:
        self._project_id = project_id
        self._key = salted_hmac(f"details of {project_id}", "", algorithm="sha256").digest()
        self.hash = lru_cache(maxsize=16_384)(self._uncached_hash)

    def details(self, hashes: Iterable[str], aliases: Collection[str] = ()) -> PersonalDetails:
        """A finder for the details that `hashes` stand for, and the contacts whose hashes are `aliases`."""
        known = {each for each in hashes if is_detail(each)}

        def is_alias(text: str) -> bool:
            return (contact := as_contact(text)) is not None and contact_hash(self._project_id, contact) in aliases

        return PersonalDetails((lambda key: self.hash(key) in known) if known else None, is_alias if aliases else None)

    def hashes(self, details: PersonalDetails) -> set[str]:
        return set(map(self.hash, details.keys | details.links))

    def runs_that_held(self, text: str, runs: QuerySet[Run]) -> Iterator[UUID]:
        """The ids of the runs in which some of the text was redacted, and the rest of it is still there."""
        wanted = {self.hash(link): link for link in links(words_in(text))}
        rows = runs.filter(mentions__overlap=list(wanted)).order_by()
        columns = ("id", "mentions", "task", "feedback", "note", "messages", *ANNOTATIONS)
        for run_id, hashes, *texts in rows.values_list(*columns).iterator(50):
            rest = {wanted[key] for key in wanted.keys() - hashes}
            if not rest or rest <= links(words_in(json.dumps(texts, ensure_ascii=False))):
                yield run_id

    def _uncached_hash(self, key: str) -> str:
        return hashlib.blake2b(key.encode(errors="replace"), key=self._key, digest_size=_HASH_BYTES).hexdigest()


class Redacted:
    """What was redacted from some runs."""

    def __init__(self, project: Project, runs: QuerySet[Run]) -> None:
        self._mentions, self._others = Mentions(project.id), project.runs.exclude(id__in=runs)
        self._hashes = {each for hashes in runs.values_list("mentions", flat=True).iterator() for each in hashes}
        self.details = self._mentions.details(self._hashes)

    def found_in(self, text: str) -> Iterator[str]:
        """The full names, addresses, birth dates and codes in a text that only these runs held. No lone word."""
        stretches: list[list[int]] = []
        for start, end, _ in self.details.spans(text):
            if stretches and start - stretches[-1][1] <= 1:
                stretches[-1][1] = end
            else:
                stretches.append([start, end])
        for start, end in stretches:
            before = _JOINED_BEFORE.findall(text, max(start - 40, 0), start)[0]
            words = words_in(phrase := before + text[start:end] + _JOINED_AFTER.findall(text, end, end + 40)[0])
            hashes = set(map(self._mentions.hash, links(words)))
            if len(words) > 1 and hashes <= self._hashes and not hashes <= self._shared:
                yield phrase

    @cached_property
    def _shared(self) -> set[str]:
        rows = self._others.filter(mentions__overlap=list(self._hashes)).order_by().values_list("mentions", flat=True)
        return self._hashes.intersection(chain.from_iterable(rows.iterator()))
