"""Write runs as JSONL, in the shape in which they are uploaded."""

import json
from collections.abc import Iterator
from typing import Any

from django.db.models import Prefetch, QuerySet

from memoryhub.accounts.access import Actor
from memoryhub.accounts.subjects import subject_hash
from memoryhub.runs.browsing import readable_by
from memoryhub.runs.formats.reported import NAME_CHARACTERS
from memoryhub.runs.models import Run
from memoryhub.runs.storing import id_hash, session_hash
from skills.models import Use

_AS_STORED = (
    *("task", "success", "note", "feedback", "safety_incident", "model", "latency_ms", "is_held_aside"),
    *("metadata", "tags", "scores", "messages"),
)
_HASH_CHARACTERS = 12
# Each may be large.
_RUNS_AT_ONCE = 20


def export_runs(runs: QuerySet[Run], *, actor: Actor) -> Iterator[str]:
    """Stream a line for each of the `visible_runs` whose text the actor may read."""
    uses = Use.objects.select_related("version__skill").defer("version__instructions")
    readable = runs.filter(readable_by(actor)).defer(None).defer("parts")
    for run in readable.prefetch_related(Prefetch("uses", uses), "attachments__skill").iterator(_RUNS_AT_ONCE):
        yield json.dumps(_record(run, actor), ensure_ascii=False) + "\n"


def count_left_out(runs: QuerySet[Run], *, actor: Actor) -> int:
    """How many of these runs an export leaves out, because they are held aside from the actor."""
    return runs.exclude(readable).count() if (readable := readable_by(actor)) else 0


def _record(run: Run, actor: Actor) -> dict[str, Any]:
    uses = [{"skill": use.version.skill.name, "version": use.version.number} for use in run.uses.all()]
    # An exposure holds only in its own project, so elsewhere its skill becomes an attachment.
    exposed = {use.version.skill.name for use in run.uses.all()}.difference(run.skill_names)
    return {
        "id": _distinct(run.external_id, id_hash(actor.project, run.external_id), run.id_hash),
        "subject": _distinct(run.subject, subject_hash(run.project_id, run.subject), run.subject_hash),
        "session_id": _distinct(run.session_id, session_hash(run.project_id, run.session_id), run.session_hash),
        "started_at": run.started_at.isoformat(),
        "outcome_source": run.source,
        "attached_to": sorted({*exposed, *run.attached_to}),
        "uses": uses,
        "usage": {"input_tokens": run.input_tokens, "output_tokens": run.output_tokens},
        "cost": run.known_cost,
        "cost_is_estimated": run.cost_is_estimated,
        **{name: getattr(run, name) for name in _AS_STORED},
    }


def _distinct(shown: str, hash_of_shown: str, stored_hash: str) -> str:
    """An id as it is shown. A redacted one gets part of its hash, or every `[email]` would be imported as one."""
    if not shown or hash_of_shown == stored_hash:
        return shown
    return f"{shown[: NAME_CHARACTERS - _HASH_CHARACTERS - 2]}-h{stored_hash[:_HASH_CHARACTERS]}"
