"""The names and words by which free text can be known to be about a subject."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from django.db.models import Q, QuerySet

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import contact_hash
from memoryhub.lib.redaction.redactor import as_contact, find_contacts
from memoryhub.lib.text.phrases import Phrases, spellings, width
from memoryhub.lib.text.terms import sentences
from memoryhub.memory.models import Memory, Revision
from memoryhub.runs.formats.messages import MESSAGE_FIELDS
from memoryhub.runs.mentions import Redacted
from memoryhub.runs.models import Run

# An id as short as `u1` is also a word, or a version.
LEAST_NAME = 3
_MAYBE_A_CONTACT = r"[@＠]|%40|([0-9][^0-9a-zA-Z]{0,2}){7}"


def is_name(text: str) -> bool:
    """Whether a text is long enough to search for as someone's name or id."""
    return width(text) >= LEAST_NAME and any(map(str.isalnum, text))


class Names:
    """Texts that name a subject, and the hashes of their email addresses and phone numbers."""

    def __init__(self, project: Project, own_hash: str, texts: Iterable[str], contacts: Collection[str]) -> None:
        self._project, self._own_hash, self._contacts = project, own_hash, contacts
        self._texts = {spelling for text in texts if is_name(text) for spelling in spellings(text)}
        self._phrases = Phrases(self._texts)
        self._addresses = Phrases(text for text in self._texts if "@" in text and as_contact(text))

    def found_in(self, text: str) -> set[str]:
        """The subject's names, email addresses and phone numbers that occur in a text."""
        named = self._phrases.found_in(self.without_others(text))
        return named | {found for found in find_contacts(text) if self._is_theirs(found)} if self._contacts else named

    def without_others(self, text: str) -> str:
        """Blank out others' ids and addresses that contain the subject's: `cust-1-b` is not `cust-1`."""
        if not self._phrases.found_in(text):
            return text
        longer = (found for found in find_contacts(text) if self._addresses.found_in(found))
        text = Phrases(found for found in longer if not self._is_theirs(found)).replace(text, " ")
        return self._longer_ids.replace(text, " ")

    def likely_in(self, *columns: str) -> Q:
        """A filter for the rows whose columns may name the subject. It is empty when none can."""
        tests = [("icontains", spelling) for text in self._texts for spelling in spellings(text)]
        tests += [("regex", _MAYBE_A_CONTACT)] if self._contacts else []
        return Q.create([(f"{column}__{lookup}", text) for column in columns for lookup, text in {*tests}], Q.OR)

    @cached_property
    def _longer_ids(self) -> Phrases:
        def holding(column: str) -> Q:
            return Q.create([(f"{column}__icontains", text) for text in self._texts], Q.OR)

        subjects = self._project.subjects.filter(holding("external_id")).exclude(hash=self._own_hash)
        runs = self._project.runs.filter(holding("subject")).exclude(subject_hash=self._own_hash).order_by()
        ids = [*subjects.values_list("external_id", flat=True), *runs.values_list("subject", flat=True).distinct()]
        own = {text.lower() for text in self._texts}
        return Phrases(other for other in ids if other.lower() not in own and self._phrases.found_in(other))

    def _is_theirs(self, written: str) -> bool:
        contact = as_contact(written) or ""
        return contact in map(as_contact, self._texts) or contact_hash(self._project.id, contact) in self._contacts


LEAST_QUOTE = 16
_LONGEST_QUOTE = 2000
_PAGE, _MOST_IN_A_PATTERN = 50, 1000
_KEYS_OF_ANY_RUN = {*MESSAGE_FIELDS, "function", "arguments", "version"}
Key = TypeVar("Key")

# A Chinese sentence is often several that are joined by commas.
_CLAUSE = re.compile(r"[\u3040-\u9fff]{1,200}")
_CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@+-]{4,200}[A-Za-z0-9]")
_NOT_OF_A_WORD = re.compile(r"[0-9@]")
_ORDINARY = re.compile(r"[A-Z]?[a-z]+(?:[_.-][A-Z]?[a-z]+)*|[A-Z]{,7}|\d{,7}(?:\.\d+)?|\d{4}-\d\d-\d\d.*")


def is_distinctive(word: str) -> bool:
    """Whether a word is an order number, a handle or the like, which nobody writes by chance."""
    return bool(_CODE.fullmatch(word)) and not _ORDINARY.fullmatch(word)


class OthersData:
    """The entries and runs of everyone but the subject."""

    def __init__(self, memories: QuerySet[Memory], runs: QuerySet[Run]) -> None:
        self._memories, self._runs = memories, runs

    def containing(self, phrases: Collection[str]) -> set[str]:
        """Which of the phrases occur in it. It is read once at most, however many the phrases are."""
        unused = set(phrases)
        for table, column in ((self._memories, "content"), (self._runs, "messages")):
            rows = table.order_by("id").values_list("id", column)
            while unused and (page := list(rows.filter(_holding_any(column, unused))[:_PAGE])):
                # Whole, so that someone's order W123456 does not hide this subject's W12345.
                unused.difference_update(*map(Phrases(unused).found_in, strings_in(page)))
                rows = rows.filter(id__gt=page[-1][0]) if len(page) == _PAGE else rows.none()
        return set(phrases) - unused


class Identifiers:
    """A subject's names, and the sentences and codes that are in their data and in nobody else's."""

    def __init__(
        self, names: Names, memories: QuerySet[Memory], runs: QuerySet[Run], others: OthersData, redacted: Redacted
    ) -> None:
        self._names, self._others, self._redacted = names, others, redacted
        self._phrases = Phrases(_identifying_phrases(memories, runs))
        self._is_theirs: dict[str, bool] = {}

    def found_in(self, rows: Iterable[tuple[Key, Any]]) -> list[Key]:
        """The keys of the rows that name or quote them. A row's text may be in lists and dictionaries."""
        named, quoting = [], []
        for key, texts in rows:
            if any(map(self._names.found_in, strings_in(texts))):
                named.append(key)
            elif quotes := set[str]().union(*map(self._quotes_in, strings_in(texts))):
                quoting.append((key, quotes))
        theirs = self._theirs(set[str]().union(*(quotes for _, quotes in quoting)))
        return named + [key for key, quotes in quoting if quotes & theirs]

    def replace(self, text: str, marker: str) -> str:
        """Put a marker wherever a text names or quotes the subject, and for any address or phone number.

        Such a contact may be one that they never gave to an agent.
        """
        found = [*self._names.found_in(text), *self._theirs(self._quotes_in(text)), *find_contacts(text)]
        return Phrases(found).replace(text, marker)

    def _quotes_in(self, text: str) -> set[str]:
        text = self._names.without_others(text)
        # Their runs hold markers where the text may hold their name.
        quotes = map(self._phrases.found_in, {text, self._redacted.details.hide(text)})
        return set(self._redacted.found_in(text)).union(*quotes)

    def _theirs(self, quotes: set[str]) -> set[str]:
        """Asked only of those that turn up, and of many together, since it takes a scan."""
        unknown = quotes - self._is_theirs.keys()
        self._is_theirs |= dict.fromkeys(unknown, True) | dict.fromkeys(self._others.containing(unknown), False)
        return {quote for quote in quotes if self._is_theirs[quote]}


def strings_in(value: Any, *, with_keys: bool = False) -> Iterator[str]:
    """Every text in a nested value. `with_keys` adds keys that not every run has: they may be someone's name."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from value.keys() - _KEYS_OF_ANY_RUN if with_keys else ()
        yield from strings_in(list(value.values()), with_keys=with_keys)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings_in(item, with_keys=with_keys)


def _identifying_phrases(memories: QuerySet[Memory], runs: QuerySet[Run]) -> Iterator[str]:
    for text in strings_in(list(Revision.objects.filter(memory__in=memories).values_list("content", "conditions"))):
        yield from chain(_whole_and_codes(text), _turns_of_phrase(text))
    for *facts, messages in runs.values_list("external_id", "task", "feedback", "note", "messages").iterator(50):
        for text in strings_in([facts, [message for message in messages if message["role"] != "system"]]):
            yield from _whole_and_codes(text)
        for message in messages:
            yield from _turns_of_phrase(message["content"]) if message["role"] == "user" else ()


def _whole_and_codes(text: str) -> Iterator[str]:
    yield from filter(_is_quote, [text.strip().rstrip(".!?。！？")])
    yield from (code for code in _CODE.findall(text) if is_distinctive(code) and _NOT_OF_A_WORD.search(code))


def _turns_of_phrase(text: str) -> Iterator[str]:
    """Only of what they said, or is remembered of them. An assistant's or a tool's words are mostly the project's."""
    yield from filter(_is_quote, (sentence.strip(" .!?。！？") for sentence in sentences(text)))
    yield from filter(_is_quote, _CLAUSE.findall(text))


def _is_quote(text: str) -> bool:
    return len(text) <= _LONGEST_QUOTE and width(text) >= LEAST_QUOTE and not _ORDINARY.fullmatch(text)


def _holding_any(column: str, phrases: Collection[str]) -> Q:
    """Rows that may hold one. A phrase's start is enough to tell, and keeps the pattern small."""
    if len(phrases) > _MOST_IN_A_PATTERN:
        return Q()
    starts = {spelling for phrase in phrases for spelling in spellings(phrase[: LEAST_QUOTE * 2])}
    return Q((f"{column}__iregex", "|".join(map(re.escape, sorted(starts)))))
