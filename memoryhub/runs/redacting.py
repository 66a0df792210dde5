"""Take secrets and personal data out of a run before it is stored."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from memoryhub.accounts.subjects import contact_hash
from memoryhub.lib.redaction.labels import take_details
from memoryhub.lib.redaction.personal_details import PersonalDetails
from memoryhub.lib.redaction.redactor import Redactor, contacts_in
from memoryhub.runs.formats.messages import Message
from memoryhub.runs.formats.reported import NAME_CHARACTERS, ReportedRun, annotations_of
from memoryhub.runs.formats.traces.spans import Span, summarise
from memoryhub.runs.mentions import Mentions, is_detail
from memoryhub.runs.models import NOTE_CHARACTERS, OPENING_CHARACTERS, Rules, Run
from memoryhub.runs.rules import redactor_for

_SAID = ("content", "reasoning", "state", "memories", "feedback")
# Markers that may stand where an email address or a phone number did.
_HELD_MORE = re.compile(r"\[(?:email|phone|card|account|id|secret|redacted|address)\]")


@dataclass(frozen=True)
class RedactedRun:
    """One send of a run, ready to be stored."""

    # Only for what is stored as a hash.
    raw: ReportedRun
    run: ReportedRun
    # What its row held, with anything taken out that this send revealed.
    earlier: ReportedRun
    external_id: str
    subject: str
    # Unless the row has one. It keeps its names, since one run of a task may reveal them and another not.
    new_task: str
    # The hashes of the contacts and details that were taken out.
    mentions: set[str]


class RunRedactor:
    """Redacts one project's runs, by its rules."""

    def __init__(self, project_id: UUID, rules: Rules) -> None:
        self._project_id = project_id
        self._redactor, self._mentions = redactor_for(rules), Mentions(project_id)

    def redact(self, raw: ReportedRun, row: Run, aliases: Collection[str]) -> RedactedRun:
        """Redact a send with all that is known of its run. `aliases` are the hashes of its subject's contacts."""
        details = self._mentions.details(row.mentions, aliases)
        run, earlier = without_labelled(raw, details), row.as_reported(raw.id, raw.subject)
        is_news = not {*row.mentions}.issuperset(map(self._mentions.hash, details.keys))
        if row.external_id and (is_news or aliases or not any(map(is_detail, row.mentions))):
            earlier = redacted_again(earlier, details)
        run = replace(redact_run(run, self._redactor, details), exposures=())
        return RedactedRun(
            raw,
            run,
            earlier,
            external_id=details.hide(row.external_id or self._redactor.text(raw.id)),
            subject=row.subject or self._redactor.text(raw.subject),
            new_task="" if row.task_hash else self._task(raw),
            mentions=self._contacts(raw, run) | self._mentions.hashes(details),
        )

    def _task(self, raw: ReportedRun) -> str:
        return str(self._redactor.value(raw.task) or self._redactor.value(raw.first_words)[:OPENING_CHARACTERS])

    def _contacts(self, raw: ReportedRun, redacted: ReportedRun) -> set[str]:
        pairs = zip(raw.messages, redacted.messages, strict=False)
        changed = [message for message, after in pairs if message != after and _HELD_MORE.search(str(after))]
        text = json.dumps(
            [raw.subject, raw.task, raw.feedback, raw.note, *annotations_of(raw), changed], ensure_ascii=False
        )
        return {contact_hash(self._project_id, contact) for contact in contacts_in(text)}


def redacted_again(stored: ReportedRun, details: PersonalDetails) -> ReportedRun:
    """A stored run, without the names, addresses and birth dates that have become known since."""
    taken = without_labelled(stored, details)
    return redact_run(taken, Redactor(), details) if details or details.links else stored


def without_labelled(run: ReportedRun, details: PersonalDetails) -> ReportedRun:
    """Add the names, addresses and birth dates that a run labels to `details`, and take them out of their fields."""
    feedback = take_details(run.feedback, details)
    run = replace(run, note=take_details(run.note, details))
    run = replace(run, metadata=take_details(run.metadata, details), tags=take_details(run.tags, details))
    if not run.parts:
        messages = _without_labelled(run.messages, details)
        return replace(run, messages=messages, task=take_details(run.task, details), feedback=feedback)
    spans = {
        key: span
        | {side: _without_labelled(span[side], details) for side in ("inputs", "outputs")}
        | {"task": take_details(span["task"], details)}
        for key, span in run.parts["spans"].items()
    }
    return replace(run, feedback=feedback, parts={"spans": spans})


def redact_run(run: ReportedRun, redactor: Redactor, details: PersonalDetails | None = None) -> ReportedRun:
    """Redact all but the id, the subject and the exposures, which are hashed instead.

    `details` are not looked for in the names of tools, skills and models: a customer may be called Claude.
    """
    content = redactor.hiding(details or PersonalDetails())
    feedback = content.value(run.feedback)
    run = replace(
        run,
        note=content.value(run.note)[:NOTE_CHARACTERS],
        metadata=content.value(run.metadata),
        tags=sorted(set(map(content.text, run.tags))),
        session_id=content.text(run.session_id),
        scores={content.text(name): score for name, score in run.scores.items()},
    )
    if run.parts:
        spans = {key: _redact_span(span, redactor, content) for key, span in run.parts["spans"].items()}
        return replace(run, feedback=feedback, **summarise(spans) | {"success": run.success})
    messages = [_redact_message(message, redactor, content) for message in run.messages]
    model = _redact_model(run.model, redactor)
    return replace(run, messages=messages, task=content.value(run.task), feedback=feedback, model=model)


def _without_labelled(messages: list[Message], details: PersonalDetails) -> list[Message]:
    tools: dict[str, str] = {}
    taken = []
    for message in messages:
        calls = message.get("tool_calls", ())
        tools |= {call["id"]: call["function"]["name"] for call in calls}
        answered = tools.get(message.get("tool_call_id", "")) or message.get("name", "")
        tool = answered if message["role"] == "tool" else ""
        changed = {name: take_details(message[name], details, tool=tool) for name in _SAID if name in message}
        if calls:
            changed["tool_calls"] = [_call_without_labelled(call, details) for call in calls]
        taken.append(message | changed)
    return taken


def _call_without_labelled(call: dict[str, Any], details: PersonalDetails) -> dict[str, Any]:
    function = call["function"]
    arguments = take_details(function["arguments"], details, tool=function["name"])
    return call | {"function": function | {"arguments": arguments}}


def _redact_model(model: str, redactor: Redactor) -> str:
    # Cut afterwards: half of a secret would not be recognised.
    return redactor.text(model)[:NAME_CHARACTERS]


def _redact_span(span: Span, redactor: Redactor, content: Redactor) -> Span:
    redacted = span.copy()
    redacted["name"] = content.text(span["name"])
    redacted["task"] = content.value(span["task"])
    redacted["model"] = _redact_model(span["model"], redactor)
    redacted["inputs"] = [_redact_message(message, redactor, content) for message in span["inputs"]]
    redacted["outputs"] = [_redact_message(message, redactor, content) for message in span["outputs"]]
    return redacted


def _redact_message(message: Message, redactor: Redactor, content: Redactor) -> Message:
    """Field by field, so that no pattern of a project's can match the structure itself."""
    redacted = dict(message)
    for name, value in message.items():
        if name == "tool_calls":
            redacted[name] = [_redact_call(call, redactor, content) for call in value]
        elif name == "skills":
            redacted[name] = [skill | {"name": redactor.text(skill["name"])} for skill in value]
        elif name in _SAID or (name, message["role"]) == ("name", "user"):
            redacted[name] = content.value(value)
        elif name != "role":
            redacted[name] = redactor.value(value)
    return redacted


def _redact_call(call: dict[str, Any], redactor: Redactor, content: Redactor) -> dict[str, Any]:
    name, arguments = redactor.value(call["function"]["name"]), content.value(call["function"]["arguments"])
    return call | {"id": redactor.value(call["id"]), "function": {"name": name, "arguments": arguments}}
