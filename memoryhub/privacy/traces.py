"""Words by which free text can be known to be about a subject."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import QuerySet

from memoryhub.memory.models import Memory, Revision
from memoryhub.text.phrases import Phrases
from memoryhub.trajectories.models import Trajectory

# An id as short as `u1` is also a word, or a version.
LEAST_NAME = 3
LEAST_QUOTE = 16
_LONGEST_QUOTE = 2000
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
        in_runs = self._runs.filter(messages__icontains=as_in_json(phrase))
        return self._memories.filter(content__icontains=phrase).exists() or in_runs.exists()


class Traces:
    """A subject's names, and the sentences and codes that are in their data and in nobody else's."""

    def __init__(
        self, names: Iterable[str], memories: QuerySet[Memory], runs: QuerySet[Trajectory], others: Others
    ) -> None:
        names = {name for name in names if len(name) >= LEAST_NAME}
        self._names, self._others = Phrases(names), others
        self._all = Phrases({*names, *(trace for text in _texts(memories, runs) for trace in _traces_in(text))})
        self._is_theirs: dict[str, bool] = {}

    def are_in(self, text: str) -> bool:
        return bool(self._found_in(text))

    def replace(self, text: str, marker: str) -> str:
        return Phrases(self._found_in(text)).replace(text, marker)

    def _found_in(self, text: str) -> set[str]:
        names = self._names.found_in(text)
        found = self._all.found_in(text) - names
        # Asked only of the few that turn up, since each answer takes a scan.
        self._is_theirs |= {trace: not self._others.use(trace) for trace in found - self._is_theirs.keys()}
        return names | {trace for trace in found if self._is_theirs[trace]}


def as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _texts(memories: QuerySet[Memory], runs: QuerySet[Trajectory]) -> Iterator[str]:
    yield from strings_in(list(Revision.objects.filter(memory__in=memories).values_list("content", "conditions")))
    for *facts, messages in runs.values_list("external_id", "task", "feedback", "messages").iterator(chunk_size=50):
        yield from strings_in([facts, [message for message in messages if message["role"] != "system"]])


def _traces_in(text: str) -> Iterator[str]:
    quote = text.strip().rstrip(".!?。！？")
    if LEAST_QUOTE <= len(quote) <= _LONGEST_QUOTE and not _ORDINARY.fullmatch(quote):
        yield quote
    yield from filter(is_distinctive, _CODE.findall(text))
