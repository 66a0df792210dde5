"""Bring skills in: upload them, write them, and adopt those already in use."""

from collections.abc import Sequence
from functools import partial

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from memoryhub.accounts.access import Right
from memoryhub.bundles.bundle import Bundle, text_of_file
from memoryhub.bundles.manifest import repair
from memoryhub.bundles.starters import PURPOSES, starter
from memoryhub.harness.kinds import Kind
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.web.forms import ReasonForm, TextArea, set_choices
from memoryhub.web.pages import ProjectRequest, bind, form_page, link, project_page
from memoryhub.web.screens.skills.importing import UploadForm, import_page, saved
from reviews import adoption, version_files
from reviews.findings import open_findings
from reviews.ownership import is_barred_from
from skills.models import Version
from skills.versions import submissions
from skills.versions.importing import parts_of_upload


class EditorForm(forms.Form):
    text = TextArea(rows=22, code=True, strip=False, label="SKILL.md")
    note = UploadForm.base_fields["note"]


class NoteForm(forms.Form):
    note = UploadForm.base_fields["note"]


class AdoptForm(ReasonForm):
    versions = forms.ModelMultipleChoiceField(Version.objects.none())


@project_page
def upload(request: ProjectRequest) -> HttpResponse:
    return import_page(
        request,
        UploadForm,
        partial(parts_of_upload, actor=request.actor),
        title="Upload skills",
        intro="Each becomes a draft of the skill that its frontmatter names. No agent gets it until it is published.",
        button="Upload",
        back=link(request.actor.project, "skills"),
    )


@project_page
def write(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.SUBMIT)
    kind = next((kind for kind in Kind if kind == request.GET.get("kind")), Kind.SKILL)

    def perform(text: str, note: str) -> HttpResponse:
        bundle = Bundle.from_texts({"SKILL.md": text})
        return saved(request, submissions.submit(bundle, actor=request.actor, note=note))

    return form_page(
        request,
        bind(EditorForm, request, initial={"text": starter(kind)}),
        perform,
        title="Write a skill" if kind == Kind.SKILL else f"Write a component: {kind.replace('_', ' ')}",
        intro="" if kind == Kind.SKILL else PURPOSES[kind],
        button="Save draft",
        wide=True,
        back=link(request.actor.project, "skills"),
    )


@project_page
def edit(request: ProjectRequest, version: Version, path: str = "SKILL.md") -> HttpResponse:
    """Make a new draft from a version, with one file changed."""
    request.actor.require(Right.SUBMIT)
    original = text_of_file(version_files.open_file(version, path, actor=request.actor))
    if original is None:
        raise Invalid(f"{path} is not text. Download the bundle, change it, and upload it.")
    form = bind(EditorForm, request, initial={"text": ("repair" in request.GET and repair(original)) or original})
    form.fields["text"].label = path

    def perform(text: str, note: str) -> HttpResponse:
        if text == original.replace("\r\n", "\n"):
            raise Conflict("Nothing was changed.")
        bundle = submissions.edited(version, path, text)
        draft = submissions.submit(bundle, name=version.skill.name, actor=request.actor, note=note, based_on=version)
        return saved(request, draft)

    return form_page(
        request,
        form,
        perform,
        title=f"Edit {version}",
        intro=f"Saving makes a new draft with the same other files. {version.label} itself never changes.",
        button="Save as a new draft",
        wide=True,
        back=link(request.actor.project, "version", version),
    )


@project_page
def resubmit(request: ProjectRequest, version: Version) -> HttpResponse:
    request.actor.require(Right.SUBMIT)
    return form_page(
        request,
        bind(NoteForm, request),
        lambda note: saved(request, submissions.submit_again(version, actor=request.actor, note=note)),
        title=f"Submit {version} again",
        intro="Its files become a new draft, which is evaluated and reviewed like any other.",
        button="Save as a new draft",
        back=link(request.actor.project, "version", version),
    )


@project_page
def adopt(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.REVIEW)
    form, among = bind(AdoptForm, request), Version.objects.filter(skill__project=request.actor.project)
    set_choices(form.fields["versions"], among.select_related("skill"))

    def perform(versions: Sequence[Version], reason: str) -> HttpResponse:
        adoptions = adoption.adopt(versions, actor=request.actor, reason=reason)
        return render(request, "skills/adopted.html", {"adoptions": adoptions})

    rows = [
        (version, is_barred_from(version, request.actor), open_findings(version))
        for version in adoption.adoptable(request.actor)
    ]
    return form_page(request, form, perform, template="skills/adopt.html", rows=rows)
