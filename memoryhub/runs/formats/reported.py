"""One run as an agent reported it, in one shape whatever format it came in. It is not yet redacted."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.lib.files.structured import as_text, count_values
from memoryhub.runs.formats import fields
from memoryhub.runs.formats.annotations import ANNOTATIONS, Annotations
from memoryhub.runs.formats.messages import Message, feedback_text, read_messages, unread_fields, unread_parts

NAME_CHARACTERS = 200

_FIELDS = {
    *("id", "messages", "subject", "task", "success", "safety_incident", "feedback", "exposure", "started_at"),
    *("model", "usage", "cost", "latency_ms", *ANNOTATIONS),
    *("outcome_source", "note", "is_held_aside", "attached_to", "uses", "cost_is_estimated"),
}


@dataclass(frozen=True)
class Exported:
    """What an export adds to a run: the state that it had in the project that it comes from."""

    # Set if the outcome was not the agent's own: "person", "rule" or "default".
    source: str = ""
    success: bool | None = None
    is_held_aside: bool = False
    attached_to: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReportedRun:
    id: str
    messages: list[Message]
    subject: str = ""
    task: str = ""
    success: bool | None = None
    safety_incident: bool = False
    feedback: str = ""
    note: str = ""
    exposures: tuple[str, ...] = ()
    started_at: datetime | None = None
    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency_ms: int | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    session_id: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    exported: Exported = field(default=Exported(), compare=False)
    # The names of the fields that were sent and not read.
    ignored: frozenset[str] = field(default=frozenset(), compare=False)
    format: str = "openai"
    # The spans of a trace, which later fragments are merged with. Subjects and exposures are never among them.
    parts: dict[str, Any] = field(default_factory=dict)

    @property
    def first_words(self) -> str:
        """The first thing that the user said."""
        return next((step["content"] for step in self.messages if step["role"] == "user" and step["content"]), "")


def parse_run(raw: object) -> ReportedRun:
    """Read a run in the API's shape."""
    if not isinstance(raw, dict):
        raise Invalid("A run must be an object with `id` and `messages`.")
    return read_run(fields.cleaned(raw))


def read_run(record: dict[str, Any]) -> ReportedRun:
    """Read a run in the API's shape from a record that is `cleaned` already."""
    run_id = fields.label(record.get("id"), "id")
    if not run_id.strip() or len(run_id) > NAME_CHARACTERS:
        raise Invalid(f"A run needs an `id` of 1 to {NAME_CHARACTERS} characters.")
    if not isinstance(record.get("messages"), list):
        raise Invalid("A run needs `messages`, a list of chat messages.")
    input_tokens, output_tokens = fields.tokens(record.get("usage"))
    exposures = [fields.label(exposure, "exposure") for exposure in fields.listed(record.get("exposure"))]
    messages, annotations = read_messages(record["messages"]), Annotations()
    annotations.add(record)
    annotations.ignored.update(fields.present(**record).keys() - _FIELDS)
    annotations.ignored.update(f"messages.{name}" for name in unread_fields(record["messages"]))
    annotations.ignored.update(*map(unread_parts, record["messages"]))
    if (input_tokens, output_tokens) == (None, None) and fields.present(**record.get("usage") or {}):
        annotations.ignored.add("usage")
    exported = _exported(record)
    run = ReportedRun(
        id=run_id,
        messages=messages,
        subject=fields.label(record.get("subject"), "subject"),
        task=as_text(record.get("task")),
        success=None if exported.source else exported.success,
        safety_incident=bool(fields.flag(record.get("safety_incident"), "safety_incident")),
        feedback=feedback_text(record.get("feedback")),
        note=as_text(record.get("note")).strip(),
        exported=exported,
        exposures=tuple(dict.fromkeys(filter(None, exposures))),
        started_at=fields.moment(record.get("started_at"), "started_at"),
        model=fields.label(record.get("model"), "model"),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost=None if record.get("cost_is_estimated") is True else fields.amount(record.get("cost"), "cost"),
        latency_ms=fields.count(record.get("latency_ms"), "latency_ms"),
        **annotations.as_fields(),
    )
    return fitted(run)


def _exported(record: dict[str, Any]) -> Exported:
    source, success = record.get("outcome_source"), fields.flag(record.get("success"), "success")
    return Exported(
        source=source if source in ("person", "rule", "default") and success is not None else "",
        success=success,
        is_held_aside=record.get("is_held_aside") is True,
        attached_to=tuple(as_text(name) for name in fields.listed(record.get("attached_to"))),
    )


def annotations_of(run: ReportedRun) -> list[Any]:
    """List the run's metadata, tags, session id and scores."""
    return [getattr(run, name) for name in ANNOTATIONS]


def fitted(run: ReportedRun) -> ReportedRun:
    """Return the run, without its metadata if that makes it too large. Refused if it still is."""
    try:
        return within_limit(run)
    except TooLarge:
        if not run.metadata:
            raise
    return within_limit(replace(run, metadata={}, ignored=run.ignored | {"metadata"}))


def within_limit(run: ReportedRun) -> ReportedRun:
    """Return the run, or raise `TooLarge` if it has too many bytes or JSON values."""
    # The messages of a trace repeat its spans.
    content = [run.parts or run.messages, run.subject, run.task, run.feedback, run.note, run.exposures, run.model]
    text = json.dumps([*content, *annotations_of(run)], ensure_ascii=False)
    if len(text.encode()) > limits.RUN_BYTES:
        raise TooLarge(f"The run is larger than {limits.RUN_BYTES // limits.MIB} MiB. Shorten or split it.")
    if len(text) > limits.RUN_VALUES:
        count_values(text, limits.RUN_VALUES)
    return run
