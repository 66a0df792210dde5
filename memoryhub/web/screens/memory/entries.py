"""One entry, and what a person does to one or many."""

from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize

from memoryhub.accounts.access import Right
from memoryhub.lib.errors import Invalid
from memoryhub.memory import browsing
from memoryhub.memory.curation import conflicts, deleting, editing
from memoryhub.memory.models import Complaint, Memory, Resolution
from memoryhub.web.forms import OptionalReasonForm, TextArea
from memoryhub.web.pages import ProjectRequest, action_page, bind, form_page, go, link, project_page

RECENT_RUNS = 10
# What it does, its past tense, and what it means.
_STEPS = {
    "confirm": (editing.confirm, "confirmed", "Agents can recall a confirmed entry. It replaces any that has its key."),
    "revoke": (editing.revoke, "revoked", "It stays on record, and is not recalled even if it is written again."),
    "delete": (deleting.delete, "deleted", "Its revisions, and its text in logs, go too. This cannot be undone."),
}


class EntryForm(OptionalReasonForm, forms.ModelForm):
    content = TextArea(rows=4)
    conditions = forms.CharField(label="Holds when", required=False, help_text="Leave it empty if it always holds.")
    expires_at = forms.DateTimeField(
        label="Expires, in the project’s time zone",
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}),
    )

    class Meta:
        model = Memory
        fields = editing.EDITABLE
        labels = {"core": "Core: return it with every recall"}


class ResolutionForm(OptionalReasonForm):
    resolution = forms.ChoiceField(choices=Resolution, widget=forms.RadioSelect)
    newer_holds = forms.CharField(label="To split: the newer holds when", required=False)
    older_holds = forms.CharField(label="To split: the older holds when", required=False)
    field_order = ["resolution", "newer_holds", "older_holds"]


@project_page
def detail(request: ProjectRequest, entry: UUID) -> HttpResponse:
    memory = browsing.open_entry(entry, actor=request.actor)
    context = {
        "memory": memory,
        "source_run": browsing.source_run(memory),
        "runs": browsing.runs_that_used(memory)[:RECENT_RUNS],
        "recalls": browsing.recalls_of(memory).count(),
        "conflicts": conflicts.conflicts_of(memory, request.actor),
        "guess": memory.conflicts_as_older.filter(resolution=Resolution.REPLACE).exclude(reason="").last(),
        "metadata": memory.metadata.items(),
        "flags": memory.flags.filter(is_open=True),
        "complaints": Complaint.choices,
    }
    return render(request, "memory/entry.html", context)


@project_page
def edit(request: ProjectRequest, entry: UUID) -> HttpResponse:
    memory = browsing.open_entry(entry, actor=request.actor)
    form = bind(EntryForm, request, initial={name: getattr(memory, name) for name in editing.EDITABLE})

    def perform(reason: str, **values: Any) -> HttpResponse:
        changes = {name: value for name, value in values.items() if name in form.changed_data}
        editing.revise(memory, changes, actor=request.actor, reason=reason)
        return go(request, "memory", entry, say="Saved.")

    back = link(request.actor.project, "memory", entry)
    intro = "What it says now is kept as a revision. To be rid of that too, delete the entry."
    return form_page(request, form, perform, title="Edit the entry", intro=intro, button="Save", back=back)


@project_page
def restore_or_flag(request: ProjectRequest, entry: UUID) -> HttpResponse:
    """Restore one of an entry's revisions, or flag the entry, from the small forms on its page."""
    memory = browsing.open_entry(entry, actor=request.actor)
    if (number := request.POST.get("revision", "")).isdecimal() and len(number) < 10:
        editing.restore(memory, int(number), actor=request.actor)
        return go(request, "memory", entry, say=f"Revision {number} was restored.")
    if (kind := request.POST.get("complaint", "")) in Complaint.values:
        editing.flag(memory, kind, actor=request.actor)
        return go(request, "memory", entry, say="Flagged. It ranks lower until it is confirmed or corrected.")
    return go(request, "memory", entry)


@project_page
def change_many(request: ProjectRequest) -> HttpResponse:
    """Confirm, revoke or delete the entries that the address names, after showing them."""
    request.actor.require(Right.EDIT_MEMORY)
    try:
        verb, ids = request.GET["action"], [UUID(text) for text in request.GET.getlist("entries")]
        step, done, meaning = _STEPS[verb]
    except (KeyError, ValueError):
        raise Invalid("Go back, tick some entries, and choose what to do with them.") from None
    memories = browsing.find_entries(ids, actor=request.actor)
    browsing.note_looks(memories, actor=request.actor)
    count, back = f"{len(memories):,} entr{pluralize(len(memories), 'y,ies')}", _list_of(request, memories)
    return action_page(
        request,
        bind(OptionalReasonForm, request),
        partial(step, memories),
        template="memory/act.html",
        memories=memories,
        title=f"{verb.capitalize()} {count}",
        intro=meaning,
        button=verb.capitalize(),
        danger=verb != "confirm",
        say=f"{count} {done}.",
        back=link(request.actor.project, *back),
    )


@project_page
def resolve(request: ProjectRequest, conflict_id: UUID) -> HttpResponse:
    conflict = conflicts.find_conflict(conflict_id, actor=request.actor)
    browsing.note_looks([conflict.newer], actor=request.actor)

    def perform(**fields: Any) -> HttpResponse:
        conflicts.resolve(conflict, **fields, actor=request.actor)
        return go(request, "conflicts", say="Resolved.")

    context = {"conflict": conflict, "back": link(request.actor.project, "conflicts")}
    context |= {"title": "Resolve the conflict", "button": "Resolve"}
    return form_page(request, bind(ResolutionForm, request), perform, template="memory/resolve.html", **context)


@project_page
def undo(request: ProjectRequest, conflict_id: UUID) -> HttpResponse:
    """Undo a model's guess, from the button on a subject's profile or an entry's page."""
    conflict = conflicts.find_conflict(conflict_id, actor=request.actor)
    if request.method != "POST" or conflict.older.subject_id is None:
        return go(request, "memory", conflict.older_id)
    conflicts.undo(conflict, actor=request.actor)
    return go(request, "subject", conflict.older.subject_id, say="Undone. Both entries hold.")


def _list_of(request: ProjectRequest, memories: list[Memory]) -> tuple[Any, ...]:
    if (origin := request.GET.get("from")) in ("memories", "pending-memories", "flagged-memories"):
        return (origin,)
    if (subject := memories[0].subject_id) is None:
        return ("memories",)
    return (origin if origin == "subject-entries" else "subject", subject)
