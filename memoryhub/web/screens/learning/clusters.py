"""Clusters of runs, and why a run failed."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib.postgres.forms import SimpleArrayField
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize

from memoryhub.accounts.access import Right
from memoryhub.evolution import diagnosis
from memoryhub.evolution.clusters import assigning, summaries
from memoryhub.evolution.models import Cause
from memoryhub.lib import limits
from memoryhub.runs.browsing import find_run, without_text
from memoryhub.web.forms import SearchForm, TextArea, set_choices
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, link, paginate, project_page, show_list
from skills.models import Skill


class HoldoutForm(forms.Form):
    skill = forms.ModelChoiceField(Skill.objects.none(), to_field_name="name")
    count = forms.IntegerField(label="How many, at most", initial=10, min_value=1, max_value=limits.BATCH_ITEMS)


class DiagnosisForm(forms.Form):
    cause = forms.ChoiceField(choices=Cause)
    component = forms.CharField(required=False, max_length=200, help_text="The skill, tool or memory at fault.")
    steps = SimpleArrayField(forms.IntegerField(), help_text="The numbers of the steps that show it, with commas.")
    explanation = TextArea(rows=2, required=False)


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = SearchForm(request.GET)
    page = paginate(request, summaries.ranked(request.actor, filters.cleaned_data["q"] if filters.is_valid() else ""))
    context = {"filters": filters, "page": page, "clusters": [*map(summaries.summarise, page)]}
    context["waiting"] = assigning.unclustered().filter(project=request.actor.project).count()
    return show_list(request, "learning/clusters.html", context)


@project_page
def detail(request: ProjectRequest, cluster: UUID) -> HttpResponse:
    found = summaries.find_cluster(cluster, actor=request.actor)
    page = paginate(request, summaries.runs_of(found, request.actor).select_related("diagnosis"))
    context = {
        "cluster": summaries.summarise(found),
        "others": summaries.others_of_topic(found, request.actor),
        "has_held_aside": summaries.unseen_of_topic(found).exists(),
        "causes": summaries.causes_in(found),
        "cards": request.actor.project.cards.filter(contrasts__failed__member__cluster=found).distinct(),
        "page": page,
        "runs": [without_text(run, request.actor) for run in page],
    }
    return render(request, "learning/cluster.html", context)


@project_page
def make_holdout(request: ProjectRequest, cluster: UUID) -> HttpResponse:
    request.actor.require(Right.REVIEW)
    found = summaries.find_cluster(cluster, actor=request.actor)
    form = bind(HoldoutForm, request, initial={"skill": summaries.usual_skill(found)})
    set_choices(form.fields["skill"], request.actor.project.skills.all())

    def perform(skill: Skill, count: int) -> HttpResponse:
        made = summaries.make_holdout(found, skill, count, actor=request.actor)
        return go(request, "cases", skill, say=f"{made} holdout case{pluralize(made)} added.")

    return form_page(
        request,
        form,
        perform,
        title="Make holdout cases",
        intro="They come from tasks that no author or proposer has seen. One whose run was corrected gets a check "
        "or a rubric. The others are decided by votes until you add a check.",
        button="Make the cases",
        back=link(request.actor.project, "cluster", cluster),
    )


@project_page
def diagnose(request: ProjectRequest, run_id: UUID) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    run = find_run(run_id, actor=request.actor)
    known = diagnosis.diagnosis_of(run)
    form = bind(
        DiagnosisForm, request, initial={name: getattr(known, name, None) for name in DiagnosisForm.base_fields}
    )

    def perform(**values: Any) -> HttpResponse:
        diagnosis.correct(run, actor=request.actor, **values)
        return go(request, "run", run.id, say="Diagnosis saved.")

    back = link(request.actor.project, "run", run.id)
    return form_page(request, form, perform, title="Why did this run fail?", button="Save", back=back)
