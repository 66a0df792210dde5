"""What a subject is called, and how to tell that from what others are called."""

from collections.abc import Collection, Iterable
from functools import cached_property

from django.db.models import Q

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import contact_hash
from memoryhub.text.contacts import as_contact
from memoryhub.text.phrases import Phrases, spellings, width
from memoryhub.text.redaction import find_contacts

# An id as short as `u1` is also a word, or a version.
LEAST_NAME = 3
_MAYBE_A_CONTACT = r"[@＠]|%40|([0-9][^0-9a-zA-Z]{0,2}){7}"


def is_name(text: str) -> bool:
    return width(text) >= LEAST_NAME and any(map(str.isalnum, text))


class Names:
    """Texts that name a subject, and the hashes of their email addresses and phone numbers."""

    def __init__(self, project: Project, own_hash: str, texts: Iterable[str], contacts: Collection[str]) -> None:
        self._project, self._own_hash, self._contacts = project, own_hash, contacts
        self._texts = {spelling for text in texts if is_name(text) for spelling in spellings(text)}
        self._phrases = Phrases(self._texts)
        self._addresses = Phrases(text for text in self._texts if "@" in text and as_contact(text))

    def found_in(self, text: str) -> set[str]:
        named = self._phrases.found_in(self.without_others(text))
        return named | {found for found in find_contacts(text) if self._is_theirs(found)} if self._contacts else named

    def without_others(self, text: str) -> str:
        """`cust-1-b` is not `cust-1` if it is another subject's id, and `jo.ann@example.com` is not Ann's address."""
        if not self._phrases.found_in(text):
            return text
        longer = (found for found in find_contacts(text) if self._addresses.found_in(found))
        text = Phrases(found for found in longer if not self._is_theirs(found)).replace(text, " ")
        return self._longer_ids.replace(text, " ")

    def likely_in(self, *columns: str) -> Q:
        """Rows that `found_in` may be true of. It is empty when none can be."""
        tests = [("icontains", spelling) for text in self._texts for spelling in spellings(text)]
        tests += [("regex", _MAYBE_A_CONTACT)] if self._contacts else []
        return Q.create([(f"{column}__{lookup}", text) for column in columns for lookup, text in {*tests}], Q.OR)

    @cached_property
    def _longer_ids(self) -> Phrases:
        def holding(column: str) -> Q:
            return Q.create([(f"{column}__icontains", text) for text in self._texts], Q.OR)

        subjects = self._project.subjects.filter(holding("external_id")).exclude(hash=self._own_hash)
        runs = self._project.trajectories.filter(holding("subject")).exclude(subject_hash=self._own_hash).order_by()
        ids = [*subjects.values_list("external_id", flat=True), *runs.values_list("subject", flat=True).distinct()]
        own = {text.lower() for text in self._texts}
        return Phrases(other for other in ids if other.lower() not in own and self._phrases.found_in(other))

    def _is_theirs(self, written: str) -> bool:
        contact = as_contact(written) or ""
        return contact in map(as_contact, self._texts) or contact_hash(self._project.id, contact) in self._contacts
