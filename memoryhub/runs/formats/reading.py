"""Read a file of runs, telling its format by its content."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from memoryhub.lib import limits
from memoryhub.lib.budgets import keep, refund
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files import zips
from memoryhub.runs.formats import claude_code, codex
from memoryhub.runs.formats.atif import read_atif
from memoryhub.runs.formats.documents import documents
from memoryhub.runs.formats.fields import cleaned, folded, present
from memoryhub.runs.formats.openai import read_openai
from memoryhub.runs.formats.reported import ReportedRun
from memoryhub.runs.formats.traces import jaeger, langfuse, otlp
from memoryhub.runs.formats.traces.gathering import Trace, read_trace

_GZIP_MARK = b"\x1f\x8b"
_EXPECTED = (
    "Expected OpenAI `messages`, ATIF `steps`, a Claude Code or Codex log, OTLP `resourceSpans`, "
    "or traces from Langfuse, Jaeger or Tempo."
)
_TABLE_HEADER = re.compile(rb'(?:\xef\xbb\xbf)?(?:"?[A-Za-z][\w .]{0,60}"?[,;\t]){2}')
# Records of Claude Code and Codex that hold no step, or only a piece of one that a later record has whole.
_BOOKKEEPING = {
    *("system", "summary", "attachment", "progress", "tool_progress", "stream_event", "rate_limit_event"),
    *(
        "file-history-snapshot",
        "queue-operation",
        "last-prompt",
        "ai-title",
        "custom-title",
        "permission-mode",
        "turn.started",
    ),
}
_OF_A_RECORD = {"messages", "traj", "steps", "type", "role"}


def read_runs(data: bytes) -> Iterator[ReportedRun]:
    """Yield the runs in an uploaded file of any known format, which may be zipped or gzipped.

    A refusal may follow some of them, so store them in one transaction.
    """
    if len(data) > limits.UPLOAD_BYTES:
        raise TooLarge(f"The file is larger than {limits.UPLOAD_BYTES // limits.MIB} MiB. Split it.")
    runs = _zipped_runs(data) if zips.is_zip(data) else _runs(_gunzipped(data))
    if (run := next(runs, None)) is None:
        raise Invalid(f"The file holds no runs. {_EXPECTED}")
    yield run
    yield from runs


def _zipped_runs(data: bytes) -> Iterator[ReportedRun]:
    with zips.open_zip(data) as archive:
        # What macOS adds to a zip has a name that starts with a dot.
        logs = [each for each in archive.infolist() if each.file_size and PurePosixPath(each.filename).name[:1] != "."]
        for number, log in enumerate(logs, 1):
            with located(f"File {number} of the zip"):
                yield from _runs(archive.read(log))


def _gunzipped(data: bytes) -> bytes:
    if not data.startswith(_GZIP_MARK):
        return data
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            plain = stream.read(limits.UPLOAD_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Invalid("This gzip file is damaged or cut short. Save it again.") from None
    if len(plain) > limits.UPLOAD_BYTES:
        raise TooLarge(f"The file unpacks to more than {limits.UPLOAD_BYTES // limits.MIB} MiB. Split it.")
    return plain


def _runs(data: bytes) -> Iterator[ReportedRun]:
    # These formats spread a run over many records, so it is complete only when the file ends.
    traces: dict[str, Trace] = {}
    conversations: dict[str, claude_code.Conversation] = {}
    threads: list[codex.Thread] = []
    messages = []
    # The first place of each type of record that was not read.
    skipped: dict[str, str] = {}
    for place, raw in _records(data):
        with located(place):
            match record := cleaned(raw):
                case {"resourceSpans": _}:
                    otlp.add_request(traces, record)
                case dict() if list in map(type, map(folded(record).get, ("messages", "traj"))):
                    yield read_openai(folded(record))
                case {"steps": list()}:
                    yield read_atif(record)
                case {"batches": list()}:
                    otlp.add_request(traces, record)
                case {"trace": {"resourceSpans": _} as request} | {"result": {"resourceSpans": _} as request}:
                    otlp.add_request(traces, request)
                case {"spans": [{"spanID": _}, *_]}:
                    jaeger.add_trace(traces, record)
                case {"type": str(), "message": {"role": _}}:
                    claude_code.add_record(conversations, record)
                case {"type": "result"} if conversations:
                    claude_code.add_result(conversations, record)
                case {"type": str(event)} if event in codex.EVENTS:
                    codex.add_event(threads, record)
                case {"role": _}:
                    messages.append(keep(record.copy()))
                case [{"role": _}, *_]:
                    yield read_openai({"messages": record})
                case {"trace": dict(row)} if langfuse.is_row(whole := row | present(**record)):
                    langfuse.add_row(traces, whole)
                case dict() if langfuse.is_row(record):
                    langfuse.add_row(traces, record)
                case {"attributes": dict()} if record.keys() & {"span_id", "context", "context.span_id"}:
                    raise Invalid("This span is not in OTLP. Save the trace as OTLP JSON, or send it to the receiver.")
                case {"type": "session_meta", "payload": dict()}:
                    raise Invalid("This is a session that Codex saved. Upload what `codex exec --json` prints.")
                case {"attachment": {"type": "queued_command" as kind}} | {"type": str(kind)}:
                    # Each release of those programs adds types, so an unknown one does not refuse the log.
                    skipped.setdefault(kind if kind in skipped else keep(kind), place)
                case _:
                    raise Invalid(f"This is not a run. {_EXPECTED}")
        # The readers above still refer to it, and would hold it while they parse the next.
        raw.clear()
        refund()
    if skipped and not (conversations or threads):
        raise Invalid(f"{next(iter(skipped.values()))}: This is not a run. {_EXPECTED}")
    unread = frozenset(f"records of type {kind}" for kind in skipped.keys() - _BOOKKEEPING)
    for trace_id in list(traces):
        yield read_trace(traces.pop(trace_id))
    for number, key in enumerate(list(conversations), 1):
        with located(f"Conversation {number}"):
            run = claude_code.read_conversation(key, conversations.pop(key))
            yield replace(run, ignored=run.ignored | unread)
    for number, thread in enumerate(threads, 1):
        with located(f"Thread {number}"):
            yield replace(codex.read_thread(thread), ignored=unread)
    if messages:
        yield read_openai({"messages": messages})


def _records(data: bytes) -> Iterator[tuple[str, Any]]:
    if _TABLE_HEADER.match(data):
        raise Invalid("This is a table, such as CSV. Export the runs as JSON or JSONL, which Langfuse also offers.")
    for line, document in documents(data, wrappers=("trajectories", "simulations")):
        match document:
            case (list() | Iterator() as items) | {"trajectories": list(items)} | {"simulations": list(items)}:
                yield from _listed(iter(items), f"Line {line}")
            case {"data": list(items)} | {"traces": list(items)} if not folded(document).keys() & _OF_A_RECORD:
                yield from _listed(iter(items), f"Line {line}")
            case _:
                yield f"Line {line}", document


def _listed(items: Iterator[Any], place: str) -> Iterator[tuple[str, Any]]:
    """Yield each run of a list with its place. A list of messages is one run."""
    for number, item in enumerate(items, 1):
        if number == 1 and isinstance(item, dict) and "role" in item:
            yield place, [item, *items]
        else:
            yield f"{place}, run {number}", item
