"""Read entries from a table, JSON lines, a mem0 export, or MemoryHub's own export of a subject."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memoryhub.accounts.access import Actor, Right
from memoryhub.harness.folding import fold
from memoryhub.lib import limits
from memoryhub.lib.budgets import budget, check_time
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files.decoding import decode, require_storable, unfenced
from memoryhub.lib.files.tables import read_table
from memoryhub.lib.files.workbooks import is_workbook
from memoryhub.lib.text.dates import DATE, is_day_first
from memoryhub.memory.models import MEM0, Scope, Source, Status, Type
from memoryhub.memory.writing.drafts import FIELDS, Draft, clean_metadata, parse_draft
from memoryhub.memory.writing.remembering import remember
from memoryhub.runs.formats.documents import documents
from memoryhub.runs.formats.fields import count_if_any, moment

# Other names for our fields, mem0's among them. Of two that are both filled, the earlier here wins.
_NAMES = {name: name for name in FIELDS if name != "replaces"} | {
    **dict.fromkeys(("memory", "text", "fact"), "content"),
    **dict.fromkeys(("user_id", "subject_id", "user"), "subject"),
    **dict.fromkeys(("run_id", "thread_id", "session_id"), "thread"),
    **dict.fromkeys(("created_at", "updated_at", "timestamp", "date"), "occurred_at"),
    **dict.fromkeys(("expiration_date", "expires", "expiry"), "expires_at"),
    "categories": "tags",
}
# Another store's own bookkeeping, which is no loss.
_UNWANTED = ("id", "hash", "score", "status")
_TIMES = ("occurred_at", "expires_at")


@dataclass(frozen=True)
class Imported:
    created: int
    duplicates: int
    declined: int
    # Of those created, how many wait for a person.
    pending: int
    warnings: list[str]


def import_file(data: bytes, defaults: Mapping[str, str], *, actor: Actor) -> Imported:
    """Store a file's entries, all or none. `defaults` fill the fields that an entry leaves out."""
    actor.require(Right.REMEMBER)
    drafts, warnings = read_drafts(data, defaults)
    written = remember(drafts, actor=actor, from_file=True)
    results = Counter(each.result for each in written)
    return Imported(
        created=results["created"],
        duplicates=results["duplicate"] + results["revised"],
        declined=results["declined"],
        pending=sum(each.result == "created" and each.status == Status.PENDING for each in written),
        warnings=warnings,
    )


@budget()
def read_drafts(data: bytes, defaults: Mapping[str, str]) -> tuple[list[Draft], list[str]]:
    """Parse a file into drafts of memory entries, and warnings about what was left out."""
    entries: list[tuple[str, dict[str, Any]]] = []
    warnings: list[str] = []
    unread: dict[str, None] = {}
    lapsed = 0
    for place, record in _records(data, warnings):
        with located(place):
            if not isinstance(record, dict):
                raise Invalid("An entry must be an object with `content`.")
            require_storable(record)
            given = {_spelling(name): value for name, value in record.items() if value not in (None, "", [], {})}
            unread |= dict.fromkeys(
                name for name in given if name not in _NAMES and name not in _UNWANTED and "memory" not in given
            )
            if str(given.get("status")).strip().lower() in {*Status.values} - {Status.ACTIVE}:
                lapsed += 1
            else:
                entries.append((place, _in_our_words(given, defaults)))
        if len(entries) > limits.IMPORT_ENTRIES:
            raise TooLarge(f"A file can hold {limits.IMPORT_ENTRIES:,} entries at most. Split it.")
    if not entries:
        raise Invalid("The file holds no active entries.")
    if unread:
        warnings.append(f"These fields were not read: {', '.join(name[:40] for name in list(unread)[:20])}.")
    if lapsed:
        warnings.append(f"Entries whose status was not `active` were left out: {lapsed:,}.")
    return list(_drafts(entries)), warnings


def _drafts(entries: Sequence[tuple[str, dict[str, Any]]]) -> Iterator[Draft]:
    """One date such as 14/03/2026 shows how all of the file's are written."""
    day_first = is_day_first(str(entry[name]) for _, entry in entries for name in _TIMES if name in entry)
    for place, entry in entries:
        with located(place):
            check_time()
            yield parse_draft(entry | {name: moment(entry.get(name), name, day_first=day_first) for name in _TIMES})


def _in_our_words(given: dict[str, Any], defaults: Mapping[str, str]) -> dict[str, Any]:
    entry: dict[str, Any] = {ours: given[theirs] for theirs, ours in reversed(_NAMES.items()) if theirs in given}
    entry = {name: value for name, value in defaults.items() if value} | entry
    if "content" not in entry:
        raise Invalid("The entry has no text. Fill in its `content`, or remove it.")
    if "memory" in given:
        # mem0 keeps what a model made of a conversation, and has ids where we have scopes.
        scope = Scope.USER if "subject" in entry else Scope.TASK if "thread" in entry else Scope.PROJECT
        entry = {"type": Type.BELIEF, "source": Source.AGENT, "scope": scope, **entry}
        own = {name: value for name, value in given.items() if _NAMES.get(name) in (None, *_TIMES)}
        entry["metadata"] = clean_metadata(entry.get("metadata")) | ({MEM0: own} if own else {})
        if DATE.fullmatch(last_day := str(given.get("expiration_date")).strip()):
            entry["expires_at"] = f"{last_day} 23:59:59.999999"
    return entry


def _records(data: bytes, warnings: list[str]) -> Iterator[tuple[str, object]]:
    if is_workbook(data) or not unfenced(decode(data)).lstrip().startswith(("{", "[", "//", "/*")):
        table = read_table(data, is_known=lambda name: _spelling(name) in _NAMES, max_rows=limits.IMPORT_ENTRIES)
        if not any(_NAMES.get(_spelling(name)) == "content" for name in table.header):
            raise Invalid("The table has no column named `content`. Add a header that names it.")
        warnings += table.warnings
        yield from ((f"{table.unit} {row.number}", row.cells) for row in table.rows)
        return
    for line, document in documents(data):
        match document:
            case {"results": list(records), "count": written} if (count := count_if_any(written) or 0) > len(records):
                warnings.append(f"This page holds {len(records):,} of {count:,} entries. Import the other pages too.")
        match document:
            case list(records) | {"results": list(records)} | {"memories": list(records)}:
                yield from ((f"Line {line}, entry {number}", record) for number, record in enumerate(records, 1))
            case _:
                yield f"Line {line}", document


def _spelling(name: str) -> str:
    return fold(name).replace(" ", "_").replace("-", "_")
