"""Runs: find, read, upload and mark them, and make cases of them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse
from django.shortcuts import redirect, render

from memoryhub.accounts.access import Right
from memoryhub.evals.cases import from_runs, suites
from memoryhub.evolution.diagnosis import diagnosis_of
from memoryhub.http.filters import RunFilter
from memoryhub.lib.errors import Invalid, located
from memoryhub.lib.files.structured import as_text
from memoryhub.memory.browsing import open_entries_from
from memoryhub.privacy import deleting
from memoryhub.runs import browsing, rules
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.formats.reported import ReportedRun
from memoryhub.runs.models import Rules, Run
from memoryhub.web.forms import ManyFiles, OptionalReasonForm, set_choices
from memoryhub.web.pages import (
    ProjectRequest,
    bind,
    deletion_page,
    form_page,
    go,
    link,
    paginate,
    project_page,
    show_list,
)
from memoryhub.web.screens.skills.cases import CaseForm
from skills.models import Skill
from skills.production import intake, outcomes


class LogsForm(forms.Form):
    uploads = ManyFiles(
        label="Files",
        help_text="OpenAI messages, ATIF, Claude Code or Codex logs, or traces from OTLP, Langfuse, Jaeger or Tempo.",
    )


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
    page = paginate(request, filters.qs.prefetch_related("uses__version__skill"))
    context = {
        "filters": filters.form,
        "page": page,
        "runs": [browsing.without_text(run, request.actor) for run in page],
    }
    return show_list(request, "runs/index.html", context)


@project_page
def detail(request: ProjectRequest, run_id: UUID) -> HttpResponse:
    """Show a run; mark it as a success or a failure on POST."""
    run = browsing.find_run(run_id, actor=request.actor)
    if request.method == "POST":
        if (outcome := request.POST.get("outcome")) not in ("success", "failure"):
            raise Invalid("Go back, and choose success or failure.")
        outcomes.mark(run, outcome == "success", actor=request.actor)
        return _onward(request, after=run) if "marking" in request.GET else go(request, "run", run.id, say="Marked.")
    context: dict[str, Any] = {
        "run": run,
        "scores": sorted(run.scores.items()),
        "metadata": [(key, as_text(value)) for key, value in sorted(run.metadata.items())],
        "diagnosis": diagnosis_of(run),
        "uses": run.uses.select_related("version__skill"),
        "cases": run.cases.filter(suites.readable(request.actor)).select_related("suite__skill"),
    }
    if request.actor.can(Right.READ_MEMORY):
        context["remembered"] = open_entries_from(run, actor=request.actor)
    if "marking" in request.GET:
        context["left_to_mark"] = browsing.to_mark(request.actor).count()
    return render(request, "runs/detail.html", context)


@project_page
def mark_next(request: ProjectRequest, run_id: UUID | None = None) -> HttpResponse:
    """Go to the next run that waits to be marked."""
    request.actor.require(Right.REVIEW)
    return _onward(request, after=browsing.find_run(run_id, actor=request.actor) if run_id else None)


@project_page
def upload(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.REPORT)

    def perform(uploads: Sequence[UploadedFile]) -> HttpResponse:
        taken = intake.take_runs(_runs_in(uploads), actor=request.actor, from_file=True)
        say = f"{taken.created} new, {taken.extended} extended, {taken.duplicates} seen before."
        if taken.conflicts:
            say += f" {taken.conflicts} left out, because a run with other messages has the same id."
        if taken.erased:
            say += f" {taken.erased} left out, because their subject was erased."
        if taken.ignored:
            say += f" Not kept, or not understood: {', '.join(taken.ignored)}."
        return go(request, "runs", say=say)

    return form_page(
        request,
        bind(LogsForm, request),
        perform,
        title="Upload runs",
        intro="Secrets and personal data are redacted before anything is stored. Uploading a file twice is harmless.",
        button="Upload",
        back=link(request.actor.project, "runs"),
    )


@project_page
def make_case(request: ProjectRequest, run_id: UUID, step: int) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    run = browsing.find_run(run_id, actor=request.actor)
    roles = [role for role in suites.editable_roles(request.actor) if role in from_runs.roles_for(run)]
    form = bind(CaseFromRunForm, request, roles=roles, case=None)
    set_choices(form.fields["skill"], request.actor.project.skills.all())
    form.start_from(from_runs.input_up_to(run, step), from_runs.environment_after(run, step))
    form.initial["skill"] = run.uses.values_list("version__skill__name", flat=True).first()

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


def _runs_in(uploads: Sequence[UploadedFile]) -> Iterator[ReportedRun]:
    for number, file in enumerate(uploads, start=1):
        with located(f"File {number}"):
            yield from read_runs(file.name or "", file.read())


def _onward(request: ProjectRequest, *, after: Run | None) -> HttpResponse:
    """To the next run of the sample. They go by id, which is random, so that skipping one moves on."""
    waiting = browsing.to_mark(request.actor).order_by("id")
    if (run := (waiting.filter(id__gt=after.id) if after else waiting).first()) is None:
        return go(request, "runs", say="No more runs in the sample wait to be marked.")
    return redirect(link(request.actor.project, "run", run.id) + "?marking")


@project_page
def delete(request: ProjectRequest, run_id: UUID) -> HttpResponse:
    run = browsing.find_run(run_id, actor=request.actor)
    return deletion_page(
        request,
        bind(OptionalReasonForm, request),
        partial(deleting.delete_run, run),
        what=run,
        preview=deleting.preview_run(run, actor=request.actor),
        back=link(request.actor.project, "run", run.id),
        then=link(request.actor.project, "runs"),
    )
