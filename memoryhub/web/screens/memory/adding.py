"""Ways for a person to add entries: by hand, from a file, or by having a model read a run."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse

from memoryhub.accounts.access import Right
from memoryhub.lib.errors import Conflict
from memoryhub.llm.endpoints import project_endpoints
from memoryhub.memory import browsing, tasks
from memoryhub.memory.models import Scope, Source, Type
from memoryhub.memory.writing import extraction, importing, remembering
from memoryhub.memory.writing.drafts import parse_draft
from memoryhub.runs.browsing import find_run
from memoryhub.web.forms import TextArea, set_choices
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, link, project_page

_AS_IN_THE_FILE = ("", "As in the file")


class NewEntryForm(forms.Form):
    content = TextArea(rows=3)
    subject = forms.CharField(required=False, help_text="The id by which agents know the user.")
    scope = forms.ChoiceField(choices=Scope, initial=Scope.USER, help_text="Project and team reach every subject.")
    type = forms.ChoiceField(choices=Type)
    source = forms.ChoiceField(choices=Source)
    key = forms.CharField(required=False, help_text="A later entry with the same key replaces this one.")
    thread = forms.CharField(required=False, help_text="The task or conversation. The scope “task” needs it.")
    tags = forms.CharField(required=False, help_text="Separated by commas.")
    core = forms.BooleanField(label="Core: return it with every recall", required=False)


class ImportForm(forms.Form):
    file = forms.FileField(help_text="CSV, XLSX, JSONL, a mem0 export, or a subject's export.")
    scope = forms.ChoiceField(choices=[_AS_IN_THE_FILE, *Scope.choices], required=False)
    type = forms.ChoiceField(choices=[_AS_IN_THE_FILE, *Type.choices], required=False)
    source = forms.ChoiceField(choices=[_AS_IN_THE_FILE, *Source.choices], required=False)
    subject = forms.CharField(required=False)


class ExtractionForm(forms.Form):
    endpoint_name = forms.ChoiceField(label="Endpoint")
    subject = forms.CharField(required=False, help_text="Needed only when the run's own subject was redacted.")


@project_page
def write(request: ProjectRequest, subject: UUID | None = None) -> HttpResponse:
    request.actor.require(Right.EDIT_MEMORY)
    initial = {"subject": browsing.open_subject(subject, actor=request.actor).external_id} if subject else {}

    def perform(**values: Any) -> HttpResponse:
        [written] = remembering.remember([parse_draft(values)], actor=request.actor)
        if written.memory is None:
            raise Conflict(written.reason)
        return go(
            request, "memory", written.memory.id, say="Added." if written.result == "created" else "It was known."
        )

    back = link(request.actor.project, "subject", subject) if subject else link(request.actor.project, "memories")
    form = bind(NewEntryForm, request, initial=initial)
    return form_page(request, form, perform, title="Add an entry", button="Add", back=back)


@project_page
def upload(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.EDIT_MEMORY)

    def perform(file: UploadedFile, **defaults: str) -> HttpResponse:
        taken = importing.import_file(file.read(), defaults, actor=request.actor)
        say = f"{taken.created:,} new, of which {taken.pending:,} pending; {taken.duplicates:,} known already."
        if taken.declined:
            say += f" {taken.declined:,} declined: their subjects opted out, or were erased."
        for warning in taken.warnings[:10]:
            messages.warning(request, warning)
        return go(request, "memories", say=say)

    return form_page(
        request,
        bind(ImportForm, request),
        perform,
        title="Import entries",
        intro="The choices below fill in what an entry leaves out. Importing a file twice is harmless.",
        button="Import",
        back=link(request.actor.project, "memories"),
    )


@project_page
def extract(request: ProjectRequest, run_id: UUID) -> HttpResponse:
    request.actor.require(Right.EDIT_MEMORY)
    run, form = find_run(run_id, actor=request.actor), bind(ExtractionForm, request)
    names = [(endpoint.name, endpoint.name) for endpoint in project_endpoints(request.actor.project)]
    set_choices(form.fields["endpoint_name"], names)

    def perform(**options: str) -> HttpResponse:
        tasks.enqueue(extraction.start(run, actor=request.actor, **options).id)
        return go(request, "run", run.id, say="A model is reading the run. Its entries will be listed here.")

    return form_page(
        request,
        form,
        perform,
        title="Extract memories from this run",
        intro="A model reads each of the user's turns for lasting facts. Their own sentences become assertions, and "
        "the model's words unconfirmed beliefs. You can undo any replacement, and the run stays as it is.",
        button="Extract",
        back=link(request.actor.project, "run", run.id),
    )
