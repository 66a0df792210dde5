"""Upload skills or import a repository, with a preview in which clashes of names are settled."""

from collections.abc import Callable, Sequence
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse
from django.shortcuts import render

from memoryhub.accounts.access import Right
from memoryhub.bundles.repositories import Part
from memoryhub.lib.errors import Invalid
from memoryhub.web.forms import ManyFiles, remark, set_choices
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, refusals_on
from reviews import version_files
from skills.models import Version
from skills.versions import importing
from skills.versions.importing import Choices, Files, Receipt

Read = Callable[[Files], list[Part]]


class UploadForm(forms.Form):
    uploads = ManyFiles(
        label="Files",
        max_length=255,
        help_text="One or more of: a SKILL.md, or a zip or tar.gz that holds any number of skill folders.",
    )
    note = remark(required=False, help_text="What changed, and why. Reviewers see it after they have voted.")
    preview = forms.BooleanField(
        label="Show a preview first", required=False, help_text="You always get one if names clash."
    )


class RepositoryForm(forms.Form):
    upload = forms.FileField(
        label="Repository",
        max_length=255,
        help_text="A zip or tar.gz, as GitHub or git archive makes it. For a local folder, run mhub import.",
    )
    note = remark(required=False, help_text="Where it comes from. Reviewers see it after they have voted.")
    preview = UploadForm.base_fields["preview"]


class HeldForm(forms.Form):
    held = forms.UUIDField(widget=forms.HiddenInput)
    note = remark(required=False)


class ClashForm(forms.Form):
    choice = forms.ChoiceField(label="What to do", required=False)
    name = forms.CharField(label="New name", required=False)

    def __init__(self, data: Any, *, receipt: Receipt, position: int) -> None:
        super().__init__(data, prefix=str(position), initial={"name": receipt.suggested_name})
        update = f"Make it the next version of {receipt.name}" if receipt.skill else "Import it in the other's place"
        set_choices(self.fields["choice"], [("rename", "Rename it"), ("skip", "Skip it"), ("update", update)])


def import_page(request: ProjectRequest, form_class: type[forms.Form], read: Read, **context: Any) -> HttpResponse:
    """Ask for the files, and import them at once unless a preview is wanted or needed."""
    request.actor.require(Right.SUBMIT)
    if "held" in request.POST:
        return _confirm(request, read, back=context["back"])

    def perform(
        note: str, preview: bool, uploads: Sequence[UploadedFile] = (), upload: UploadedFile | None = None
    ) -> HttpResponse:
        files = [(file.name or "", file.read()) for file in ([upload] if upload else uploads)]
        receipts = importing.plan(read(files), Choices(), actor=request.actor)
        if not (preview or any(receipt.is_clash for receipt in receipts)):
            return _import(request, receipts, note)
        form = HeldForm(initial={"held": importing.hold(files, actor=request.actor), "note": note})
        return _preview(request, form, receipts, _clash_forms(receipts, None), back=context["back"])

    return form_page(request, bind(form_class, request), perform, **context)


def _confirm(request: ProjectRequest, read: Read, *, back: str) -> HttpResponse:
    """Import the files that were previewed, or show the preview again if a choice cannot be followed."""
    form = HeldForm(request.POST)
    if form.has_error("held"):
        raise Invalid("The form names no upload. Upload the files again.")
    parts = read(importing.held_files(held := form.cleaned_data["held"], actor=request.actor))
    receipts = importing.plan(parts, Choices(), actor=request.actor)
    clashes = _clash_forms(receipts, request.POST)
    if form.is_valid() and all(each.is_valid() for each in clashes.values()):
        chosen = {source: each.cleaned_data for source, each in clashes.items()}
        choices = Choices(
            rename={source: each["name"] for source, each in chosen.items() if each["choice"] == "rename"},
            skip=[source for source, each in chosen.items() if each["choice"] == "skip"],
            update=[source for source, each in chosen.items() if each["choice"] == "update"],
        )
        with refusals_on(form):
            settled = importing.plan(parts, choices, actor=request.actor)
            for each in settled:
                if each.is_clash and each.source in (*choices.rename, *choices.update):
                    raise Invalid(f"{each.source}: {each.skipped}")
            response = _import(request, settled, form.cleaned_data["note"])
            importing.release(held, actor=request.actor)
            return response
    return _preview(request, form, receipts, clashes, back=back)


def _clash_forms(receipts: Sequence[Receipt], data: Any) -> dict[str, ClashForm]:
    return {
        receipt.source: ClashForm(data, receipt=receipt, position=position)
        for position, receipt in enumerate(receipts)
        if receipt.is_clash
    }


def _preview(
    request: ProjectRequest, form: HeldForm, receipts: Sequence[Receipt], clashes: dict[str, ClashForm], *, back: str
) -> HttpResponse:
    context = {
        "form": form,
        "clashes": [(receipt, clashes[receipt.source]) for receipt in receipts if receipt.is_clash],
        "others": [receipt for receipt in receipts if not receipt.is_clash],
        "back": back,
    }
    return render(request, "skills/preview.html", context, status=400 if form.is_bound else 200)


def _import(request: ProjectRequest, planned: Sequence[Receipt], note: str) -> HttpResponse:
    receipts = importing.carry_out(planned, actor=request.actor, note=note)
    drafts = [receipt.version for receipt in receipts if receipt.version]
    if len(receipts) == len(drafts) == 1:
        return saved(request, drafts[0])
    return render(request, "skills/imported.html", {"receipts": receipts, "drafts": len(drafts)})


def saved(request: ProjectRequest, version: Version) -> HttpResponse:
    """Go to a new draft, and say what about it may surprise its author."""
    before = version_files.default_base(version)
    dropped = before.files.exclude(path__in=version.files.values("path")).count() if before else 0
    warning = f" It leaves out {dropped} of the files that {before.label} has." if before and dropped else ""
    warning += "".join(f" {problem['message']}" for problem in version.problems if problem["code"] == "placement")
    return go(request, "version", version, say=f"Saved {version} as a draft.{warning}")
