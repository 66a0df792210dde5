"""Words by which free text can be known to be about a subject."""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

from django.db.models import QuerySet
from spellchecker import SpellChecker

from memoryhub.memory.models import Memory, Revision
from memoryhub.privacy.names import Names
from memoryhub.text.phrases import Phrases, width
from memoryhub.text.redaction import find_contacts
from memoryhub.text.sentences import sentences
from memoryhub.trajectories.models import Trajectory

LEAST_QUOTE = 16
_LONGEST_QUOTE = 2000

# Chinese has no spaces, so a whole clause stands in for a word.
_CLAUSE = re.compile(r"[\u3040-\u9fff]{6,200}")
_COMPOUND = re.compile(r"\b[A-Za-z]{1,40}(?:[_-][A-Za-z]{1,40}){1,8}\b")
_WORD = re.compile(r"(?<![A-Za-z])[A-Za-z]{6,200}(?![A-Za-z])")
_CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@+-]{4,200}[A-Za-z0-9]")
_ORDINARY = re.compile(r"[A-Z]?[a-z]+(?:[_.-][A-Z]?[a-z]+)*|[A-Z]{,7}|\d{,7}(?:\.\d+)?|\d{4}-\d\d-\d\d.*")


def is_distinctive(word: str) -> bool:
    """Whether it is an order number, a handle or the like, which nobody writes by chance."""
    return bool(_CODE.fullmatch(word)) and not _ORDINARY.fullmatch(word)


class Others:
    """Everyone else's data."""

    def __init__(self, memories: QuerySet[Memory], runs: QuerySet[Trajectory]) -> None:
        self._memories, self._runs = memories, runs

    def use(self, phrase: str) -> bool:
        entries = self._memories.filter(content__icontains=phrase).values_list("content")
        runs = self._runs.filter(messages__icontains=json.dumps(phrase, ensure_ascii=False)[1:-1])
        # Whole, so that someone's order W123456 does not hide this subject's W12345.
        rows = chain(entries.order_by().iterator(50), runs.order_by().values_list("messages").iterator(5))
        return any(map(Phrases([phrase]).found_in, chain.from_iterable(map(strings_in, rows))))


class Traces:
    """A subject's names, and the sentences, codes and rare words that are in their data and in nobody else's."""

    def __init__(self, names: Names, memories: QuerySet[Memory], runs: QuerySet[Trajectory], others: Others) -> None:
        self._names, self._others = names, others
        self._traces = Phrases(_traces_in(memories, runs))
        self._is_theirs: dict[str, bool] = {}

    def are_in(self, text: str) -> bool:
        return bool(self._found_in(text))

    def replace(self, text: str, marker: str) -> str:
        """Any address or number goes too, since it may be one that they never gave to an agent."""
        return Phrases([*self._found_in(text), *find_contacts(text)]).replace(text, marker)

    def _found_in(self, text: str) -> set[str]:
        names = self._names.found_in(text)
        found = self._traces.found_in(self._names.without_others(text)) - names
        # Asked only of the few that turn up, since each answer takes a scan.
        self._is_theirs |= {trace: not self._others.use(trace) for trace in found if trace not in self._is_theirs}
        return names | {trace for trace in found if self._is_theirs[trace]}


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _traces_in(memories: QuerySet[Memory], runs: QuerySet[Trajectory]) -> Iterator[str]:
    for text in strings_in(list(Revision.objects.filter(memory__in=memories).values_list("content", "conditions"))):
        yield from chain(_whole_and_codes(text), _turns_of_phrase(text))
    for *facts, messages in runs.values_list("external_id", "task", "feedback", "messages").iterator(chunk_size=50):
        for text in strings_in([facts, [message for message in messages if message["role"] != "system"]]):
            yield from _whole_and_codes(text)
        for message in messages:
            yield from _turns_of_phrase(message["content"]) if message["role"] == "user" else ()


def _whole_and_codes(text: str) -> Iterator[str]:
    yield from filter(_is_quote, [text.strip().rstrip(".!?。！？")])
    yield from filter(is_distinctive, _CODE.findall(text))


def _turns_of_phrase(text: str) -> Iterator[str]:
    """Only of what they said, or is remembered of them. An assistant's or a tool's words are mostly the project's."""
    yield from filter(_is_quote, (sentence.strip(" .!?。！？") for sentence in sentences(text)))
    yield from _CLAUSE.findall(text)
    yield from (compound for compound in _COMPOUND.findall(text) if len(compound) >= LEAST_QUOTE)
    yield from _english().unknown(_WORD.findall(text))


def _is_quote(text: str) -> bool:
    return len(text) <= _LONGEST_QUOTE and width(text) >= LEAST_QUOTE and not _ORDINARY.fullmatch(text)


@cache
def _english() -> SpellChecker:
    return SpellChecker()
