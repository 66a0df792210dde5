"""What someone asks to have remembered: read, checked, and rid of secrets."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import TextChoices

from memoryhub.harness.architecture import Form
from memoryhub.harness.folding import fold
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.lib.files.decoding import require_storable
from memoryhub.lib.redaction.redactor import without_secrets
from memoryhub.memory.models import About, Scope, Source, Type
from memoryhub.runs.formats import fields

NAME_CHARACTERS = 200
CONDITIONS_CHARACTERS = 1000
MOST_TAGS = 50
BELIEF_CONFIDENCE = 0.7

Choice = TypeVar("Choice", bound=TextChoices)


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A memory entry that someone asks to store, before the write rules have seen it."""

    content: str
    type: Type
    source: Source
    scope: Scope
    subject: str = ""
    thread: str = ""
    key: str = ""
    conditions: str = ""
    about: About = About.USER
    confidence: float = 1
    core: bool = False
    occurred_at: datetime | None = None
    expires_at: datetime | None = None
    # The agent's own id for the run that it came from, and the step of that run.
    run: str = ""
    step: int | None = None
    replaces: UUID | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class NoteDraft(Draft):
    """A draft of a note of task experience. Only an architecture's encoders make one."""

    form: Form


# As the API names them.
FIELDS = tuple("trajectory" if name == "run" else name for name in Draft.__annotations__)


def parse_draft(raw: object) -> Draft:
    """Parse an entry in the API's shape into a draft, with its secrets redacted. A bad one is refused."""
    if not isinstance(raw, dict):
        raise Invalid("An entry must be an object with `content`, `type`, `source` and `scope`.")
    if unknown := [name for name in raw if name not in FIELDS]:
        # A misspelt `expires_at` would otherwise make an entry that never expires.
        raise Invalid(f"An entry has no field `{unknown[0][:40]}`. Its fields are: {', '.join(FIELDS)}.")
    source, scope = _choice(raw, "source", Source), _choice(raw, "scope", Scope)
    type_ = _type_for(source, claimed=_choice(raw, "type", Type))
    draft = Draft(
        content=clean_content(raw.get("content")),
        type=type_,
        source=source,
        scope=scope,
        subject=subject_id(raw["subject"]) if raw.get("subject") not in (None, "") else "",
        thread=_name(raw.get("thread"), "thread"),
        key=without_secrets(_name(raw.get("key"), "key").strip()),
        conditions=clean_conditions(raw.get("conditions")),
        about=_choice(raw, "about", About, default=About.TASK if scope == Scope.TASK else About.USER),
        confidence=_confidence(raw.get("confidence"), default=BELIEF_CONFIDENCE if type_ == Type.BELIEF else 1),
        core=bool(fields.flag(raw.get("core"), "core")),
        occurred_at=fields.moment(raw.get("occurred_at"), "occurred_at"),
        expires_at=fields.moment(raw.get("expires_at"), "expires_at"),
        run=_name(raw.get("trajectory"), "trajectory"),
        step=fields.count(raw.get("step"), "step"),
        replaces=_entry_id(raw.get("replaces")),
        metadata=clean_metadata(raw.get("metadata")),
        tags=clean_tags(raw.get("tags")),
    )
    require_place(scope, draft.subject, draft.thread)
    return draft


def require_place(scope: Scope, subject: str, thread: str) -> None:
    """Refuse the scope `user` without a subject, and the scope `task` without a thread."""
    if scope == Scope.USER and not subject.strip():
        raise Invalid("An entry of the scope `user` needs a `subject`.")
    if scope == Scope.TASK and not thread:
        raise Invalid("An entry of the scope `task` needs a `thread`, which names the task.")


def subject_id(value: object) -> str:
    """Return a subject's id unchanged, as `resolve` and runs know them by that text. A bad one raises `Invalid`."""
    if not (subject := _name(value, "subject")).strip():
        raise Invalid("`subject` must not be blank.")
    return subject


def clean_content(value: object) -> str:
    """An entry's text, stripped and with secrets redacted. Refused if it is blank, too long or no text."""
    if isinstance(value, str) and len(value.encode()) > limits.MEMORY_BYTES:
        raise TooLarge(f"An entry can hold {limits.MEMORY_BYTES // 1024} KiB at most. Split it.")
    if not isinstance(value, str) or not fold(value):
        raise Invalid("`content` must be text, and not blank.")
    return without_secrets(value.strip())


def clean_conditions(value: object) -> str:
    """The text that says when an entry holds, stripped and with secrets redacted. Refused if it is too long."""
    return without_secrets(_name(value, "conditions", most=CONDITIONS_CHARACTERS).strip())


def clean_metadata(value: object) -> dict[str, Any]:
    """An object, or its JSON as a table's cell holds it, with secrets redacted."""
    metadata = _from_cell(value, "{") or {}
    if not isinstance(metadata, dict):
        raise Invalid("`metadata` must be an object.")
    require_storable(metadata)
    if len(json.dumps(metadata, ensure_ascii=False).encode()) > limits.MEMORY_BYTES:
        raise TooLarge(f"`metadata` can hold {limits.MEMORY_BYTES // 1024} KiB at most.")
    return dict(_redacted(metadata))


def clean_tags(value: object) -> list[str]:
    """A list of texts, or as a table's cell holds them, each once and with secrets redacted."""
    tags = _from_cell(value, "[") or []
    tags = tags.split(",") if isinstance(tags, str) else tags
    if not isinstance(tags, list) or len(tags) > MOST_TAGS:
        raise Invalid(f"`tags` must be a list of {MOST_TAGS} texts at most.")
    return list(dict.fromkeys(filter(None, (without_secrets(_name(tag, "tags").strip()) for tag in tags))))


def _from_cell(value: object, opening: str) -> object:
    try:
        return json.loads(value) if isinstance(value, str) and value.lstrip().startswith(opening) else value
    except (ValueError, RecursionError):
        raise Invalid("`metadata` or `tags` holds broken JSON.") from None


def _redacted(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {without_secrets(key): _redacted(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, name) for item in value]
    # With its name, since that is all that shows a password to be one.
    return without_secrets(f"{name}: {value}").removeprefix(f"{name}: ") if isinstance(value, str) else value


def _type_for(source: Source, *, claimed: Type) -> Type:
    """Only the user can assert. What an agent says is a belief, unless it is a promise of its own."""
    if source == Source.AGENT and claimed != Type.COMMITMENT:
        return Type.BELIEF
    return Type.OBSERVATION if claimed == Type.ASSERTION and source != Source.USER else claimed


def _choice(raw: dict[str, Any], name: str, choices: type[Choice], default: Choice | None = None) -> Choice:
    word = fields.label(raw.get(name), name).strip().lower() or default
    if word not in choices.values:
        raise Invalid(f"`{name}` must be one of: {', '.join(choices.values)}.")
    return choices(str(word))


def _name(value: object, name: str, most: int = NAME_CHARACTERS) -> str:
    if len(text := fields.label(value, name)) > most:
        raise Invalid(f"`{name}` can have {most:,} characters at most.")
    return text


def _confidence(value: object, *, default: float) -> float:
    try:
        confidence = default if value in (None, "") else float(fold(str(value)).replace(",", "."))
    except ValueError:
        confidence = -1
    if not 0 <= confidence <= 1:
        raise Invalid("`confidence` must be a number from 0 to 1.")
    return confidence


def _entry_id(value: object) -> UUID | None:
    try:
        return UUID(str(value)) if value else None
    except ValueError:
        raise Invalid("`replaces` must be the id of an entry.") from None
