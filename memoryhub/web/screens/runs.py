"""Runs: find, read, upload, export, attach and mark them, and make cases of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django_htmx.http import HttpResponseClientRefresh

from memoryhub.accounts.access import Right
from memoryhub.evals.cases import from_runs, suites
from memoryhub.evolution.diagnosis import diagnosis_of
from memoryhub.http.downloads import download
from memoryhub.http.filters import RunFilter
from memoryhub.lib.errors import Invalid
from memoryhub.lib.files.structured import as_text
from memoryhub.memory.browsing import open_entries_from
from memoryhub.privacy import deleting
from memoryhub.runs import browsing, rules
from memoryhub.runs.formats.fields import MAX_COUNT
from memoryhub.runs.models import NOTE_CHARACTERS, Rules, Run
from memoryhub.web.forms import ManyFiles, OptionalReasonForm, TextArea, set_choices
from memoryhub.web.pages import (
    ProjectRequest,
    bind,
    deletion_page,
    form_page,
    go,
    leave,
    link,
    paginate,
    project_page,
    show_list,
)
from memoryhub.web.screens.skills.cases import CaseForm
from reviews import staging
from reviews.blinding import Reader
from skills.models import Skill
from skills.production import attaching, exporting, imports, outcomes, tasks
from skills.production.attaching import Attached
from skills.production.intake import Intake


class SkillForm(forms.Form):
    skill = forms.ModelChoiceField(Skill.objects.none(), to_field_name="name", empty_label="Choose a skill")

    def __init__(self, *args: Any, skills: QuerySet[Skill], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        set_choices(self.fields["skill"], skills)


class AttachForm(SkillForm):
    version = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_COUNT,
        help_text="Left empty, each run goes to the version that was live when it began, if that is known.",
    )


class LogsForm(AttachForm):
    field_order = ["uploads"]
    skill = forms.ModelChoiceField(
        Skill.objects.none(),
        to_field_name="name",
        required=False,
        empty_label="None",
        label="Attach to a skill",
        help_text="For logs that do not say which skill the agent used. No canary counts attached runs.",
    )
    uploads = ManyFiles(
        label="Files",
        help_text="OpenAI messages, ATIF, Claude Code or Codex logs, or traces from OTLP, Langfuse, Jaeger or Tempo.",
    )


class TickedForm(forms.Form):
    runs = forms.ModelMultipleChoiceField(Run.objects.none())


class MarkForm(forms.Form):
    outcome = forms.ChoiceField(choices=[("success", "Success"), ("failure", "Failure")])
    note = TextArea(
        rows=2,
        required=False,
        max_length=NOTE_CHARACTERS,
        help_text="Optional. On a failure, say what the agent should have done: that can become a lesson.",
    )
    # It stands above the form, whose buttons stay in view.
    note.widget.attrs["form"] = "mark"


class CaseFromRunForm(CaseForm):
    skill = forms.ModelChoiceField(Skill.objects.none(), to_field_name="name", empty_label=None)
    field_order = ["skill"]


class RulesForm(forms.ModelForm):
    class Meta:
        model = Rules
        fields = rules.SETTINGS
        widgets = {
            name: forms.Textarea({"rows": 3, "class": "code"}) for name in ("redaction_patterns", "handoff_tools")
        }

    field_order = ["retention_days", "sample_percent", "thumbs_decide", "default_outcome", "default_after_hours"]


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = RunFilter(request.GET, browsing.visible_runs(request.actor), actor=request.actor)
    # Links lead to these.
    for name in ("batch", "environment"):
        if not request.GET.get(name):
            del filters.form.fields[name]
    page = paginate(request, filters.qs.prefetch_related("uses__version__skill", "attachments__skill"))
    context = {
        "filters": filters.form,
        "page": page,
        "runs": [browsing.without_text(run, request.actor) for run in page],
        "last_import": imports.own_imports(request.actor).first(),
    }
    return show_list(request, "runs/index.html", context)


@project_page
def detail(request: ProjectRequest, run_id: UUID) -> HttpResponse:
    """Show a run; mark it as a success or a failure on POST."""
    run = staging.find_run(run_id, Reader(request.actor))
    form = bind(MarkForm, request, initial={"note": run.note})
    if form.is_valid():
        note = form.cleaned_data["note"] if "note" in request.POST else None
        outcomes.mark(run, form.cleaned_data["outcome"] == "success", actor=request.actor, note=note)
        return _onward(request, after=run) if "marking" in request.GET else go(request, "run", run.id, say="Marked.")
    context: dict[str, Any] = {
        "run": run,
        "form": form,
        "attachments": run.attachments.select_related("skill"),
        "scores": sorted(run.scores.items()),
        "metadata": [(key, as_text(value)) for key, value in sorted(run.metadata.items())],
        "diagnosis": diagnosis_of(run),
        "uses": run.uses.select_related("version__skill"),
        "cases": run.cases.filter(suites.readable(request.actor), is_accepted=True).select_related("suite__skill"),
    }
    if request.actor.can(Right.READ_MEMORY):
        context["remembered"] = open_entries_from(run, actor=request.actor)
    if "marking" in request.GET:
        context["left_to_mark"] = browsing.to_mark(request.actor).count()
    return render(request, "runs/detail.html", context, status=400 if form.is_bound else 200)


@project_page
def mark_next(request: ProjectRequest, run_id: UUID | None = None) -> HttpResponse:
    """Go to the next run that waits to be marked."""
    request.actor.require(Right.REVIEW)
    return _onward(request, after=browsing.find_run(run_id, actor=request.actor) if run_id else None)


@project_page
def upload(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.REPORT)

    def perform(uploads: Sequence[UploadedFile], skill: Skill | None, version: int | None) -> HttpResponse:
        job = imports.start(uploads, actor=request.actor, skill=skill, version=version)
        tasks.enqueue(job.id)
        return go(request, "import-of-runs", job.id)

    return form_page(
        request,
        bind(LogsForm, request, skills=request.actor.project.skills.all(), initial={"skill": request.GET.get("skill")}),
        perform,
        title="Upload runs",
        intro="Secrets and personal data are redacted before a run is stored. Uploading a file twice is harmless.",
        button="Upload",
        back=link(request.actor.project, "runs"),
    )


@project_page
def show_import(request: ProjectRequest, import_id: UUID) -> HttpResponse:
    """An import's progress, and then its report."""
    job = imports.find_import(import_id, actor=request.actor)
    if request.htmx:
        return (
            HttpResponseClientRefresh()
            if job.finished_at
            else render(request, "runs/import.html#progress", {"job": job})
        )
    context: dict[str, Any] = {"job": job}
    if job.counts:
        taken = imports.intake_of(job)
        context |= {"summary": _summary(taken, job.skill_name), "batch": taken.attachment and taken.attachment.batch}
    return render(request, "runs/import.html", context)


@project_page
def export(request: ProjectRequest) -> HttpResponseBase:
    lines = exporting.export_runs(_chosen(request, everywhere=True), actor=request.actor)
    return download(f"{request.actor.project.slug}-runs.jsonl", lines)


@project_page
def attach(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    runs = _chosen(request)

    def perform(skill: Skill, version: int | None) -> HttpResponse:
        return _show_attached(request, attaching.attach(runs, skill, actor=request.actor, version=version), skill)

    return form_page(
        request,
        bind(AttachForm, request, skills=request.actor.project.skills.all()),
        perform,
        title=f"Attach {_counted(runs.count())} to a skill",
        intro="Its diagnoses, proposals and metrics will include them. No canary counts them, and you can detach them.",
        button="Attach",
        back=link(request.actor.project, "runs"),
    )


@project_page
def detach(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    runs = _chosen(request)
    skills = request.actor.project.skills.filter(attachments__run__in=runs.values("id")).distinct()

    def perform(skill: Skill) -> HttpResponse:
        count = attaching.detach(runs, skill, actor=request.actor)
        return go(request, "runs", say=f"{_counted(count)} detached from {skill}.")

    if not skills:
        raise Invalid("None of these runs is attached to a skill. A skill that a run reported itself stays.")
    return form_page(
        request,
        bind(SkillForm, request, skills=skills, initial={"skill": skills[0].name}),
        perform,
        title=f"Detach {_counted(runs.count())} from a skill",
        intro="The runs stay, as do any cards and cases that were made of them.",
        button="Detach",
        back=link(request.actor.project, "runs"),
    )


@project_page
def make_case(request: ProjectRequest, run_id: UUID, step: int) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    run = staging.find_run(run_id, Reader(request.actor))
    roles = [role for role in suites.editable_roles(request.actor) if role in from_runs.roles_for(run)]
    form = bind(CaseFromRunForm, request, roles=roles, case=None)
    set_choices(form.fields["skill"], request.actor.project.skills.all())
    form.start_from(from_runs.input_up_to(run, step), from_runs.environment_after(run, step))
    form.initial["skill"] = next(iter(attaching.skills_of(run)), None)

    def perform(skill: Skill, **_: Any) -> HttpResponse:
        suites.add_case(skill.suite, form.spec(), actor=request.actor, made_from=run)
        return go(request, "run", run.id, say=f"Case added to {skill}.")

    title, back = "Make a case of this run", link(request.actor.project, "run", run.id)
    return form_page(request, form, perform, template="cases/edit.html", checks=form.checks, title=title, back=back)


@project_page
def settings(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.GOVERN)

    def perform(**values: Any) -> HttpResponse:
        rules.change_rules(values, actor=request.actor)
        return go(request, "run-rules", say="Rules saved.")

    form = bind(RulesForm, request, instance=rules.rules_of(request.actor.project))
    return form_page(request, form, perform, template="settings/runs.html")


def _chosen(request: ProjectRequest, *, everywhere: bool = False) -> QuerySet[Run]:
    """The runs that were ticked, or else all that the list's filters let through. Staging's take `everywhere`."""
    visible = browsing.visible_runs(request.actor)
    if request.GET.keys() & {"ticked", "runs"}:
        ticked = TickedForm(request.GET)
        set_choices(ticked.fields["runs"], visible)
        if not ticked.is_valid():
            raise Invalid("Go back, and tick the runs.")
        return visible.filter(id__in=[run.id for run in ticked.cleaned_data["runs"]])
    filters = RunFilter(request.GET, visible, actor=request.actor)
    # The list passes over a filter that it cannot read, which here would choose too many.
    if not filters.is_valid():
        raise Invalid(f"Go back, and correct these filters: {', '.join(filters.errors)}.")
    return filters.qs if everywhere else visible.filter(id__in=filters.qs.values("id"))


def _show_attached(request: ProjectRequest, done: Attached, skill: Skill) -> HttpResponse:
    """List the runs that were just attached, from where they can be detached again."""
    address = link(request.actor.project, "runs") + (f"?batch={done.batch}" if done.batch else "")
    return leave(request, address, say=_summary_of_attaching(done, skill.name))


def _summary(taken: Intake, skill_name: str) -> str:
    say = f"{taken.created:,} new, {taken.extended:,} extended, {taken.duplicates:,} seen before."
    if taken.conflicts:
        say += f" {taken.conflicts:,} left out, because a run with other messages has the same id."
    if taken.erased:
        say += f" {taken.erased:,} left out, because their subject was erased."
    if taken.ignored:
        say += f" Not kept, or not understood: {', '.join(taken.ignored)}."
    return f"{say} {_summary_of_attaching(taken.attachment, skill_name)}" if taken.attachment else say


def _summary_of_attaching(done: Attached, skill_name: str) -> str:
    say = f"{_counted(done.attached)} attached to {skill_name}."
    if done.without_version:
        say += f" {done.without_version:,} of them to no version, since their time is unknown or none was live then."
    if done.unchanged:
        say += f" {done.unchanged:,} had that skill already."
    return say


def _counted(runs: int) -> str:
    return f"{runs:,} run{pluralize(runs)}"


def _onward(request: ProjectRequest, *, after: Run | None) -> HttpResponse:
    """To the next run of the sample. They go by id, which is random, so that skipping one moves on."""
    waiting = browsing.to_mark(request.actor).order_by("id")
    if (run := (waiting.filter(id__gt=after.id) if after else waiting).first()) is None:
        return go(request, "runs", say="No more runs in the sample wait to be marked.")
    return redirect(link(request.actor.project, "run", run.id) + "?marking")


@project_page
def delete(request: ProjectRequest, run_id: UUID) -> HttpResponse:
    run = staging.find_run(run_id, Reader(request.actor))
    return deletion_page(
        request,
        bind(OptionalReasonForm, request),
        partial(deleting.delete_run, run),
        what=run,
        preview=deleting.preview_run(run, actor=request.actor),
        back=link(request.actor.project, "run", run.id),
        then=link(request.actor.project, "runs"),
    )
