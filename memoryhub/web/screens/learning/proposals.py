"""Ask for a draft, follow it, and set what MemoryHub does unasked."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse

from memoryhub.accounts.access import Right
from memoryhub.accounts.models import Project
from memoryhub.evolution import tasks
from memoryhub.evolution.clusters import summaries
from memoryhub.evolution.models import Autonomy, Method, Progress
from memoryhub.evolution.proposals import autonomy, requesting
from memoryhub.http.filters import ProposalFilter
from memoryhub.llm.endpoints import project_endpoints
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, link, paginate, project_page, show_list
from skills.models import Skill


class ProposeForm(forms.Form):
    skill_name = forms.CharField(
        label="Skill", required=False, help_text="For a cluster, a new name makes a new skill."
    )
    method = forms.ChoiceField(
        choices=Method,
        help_text="Appending adds each card's lesson. A reflective edit has a model rewrite one passage.",
    )
    endpoint_name = forms.CharField(
        label="Model",
        required=False,
        widget=forms.Select,
        help_text="It is sent failed and successful runs, redacted. With none, only corrections and notes teach.",
    )


class AutonomyForm(forms.ModelForm):
    class Meta:
        model = Autonomy
        fields = autonomy.SETTINGS
        widgets = {"endpoint": forms.Select}
        labels = {"endpoint": "Model"}
        help_texts = {"endpoint": "Lesson appending needs none. L2 evaluates on it too, unless the policy names one."}


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = ProposalFilter(request.GET, requesting.visible_proposals(request.actor))
    page = paginate(request, filters.qs)
    is_changing = any(proposal.status == Progress.RUNNING for proposal in page)
    return show_list(
        request, "learning/proposals.html", {"filters": filters.form, "page": page, "is_changing": is_changing}
    )


@project_page
def propose(request: ProjectRequest, skill: Skill | None = None, cluster: UUID | None = None) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    project = request.actor.project
    found = summaries.find_cluster(cluster, actor=request.actor) if cluster else None
    form = bind(ProposeForm, request, initial={"skill_name": summaries.usual_skill(found) if found else skill})
    form.fields["endpoint_name"].widget.choices = _endpoints(project)

    def perform(**values: str) -> HttpResponse:
        tasks.enqueue(requesting.start(actor=request.actor, cluster=found, **values).id)
        return go(request, "proposals", say="Started.")

    return form_page(
        request,
        form,
        perform,
        title=f"Learn from the failures of {skill or 'this cluster'}",
        intro="MemoryHub diagnoses them, drafts cards from their contrasts, and makes a draft of the cards. "
        "The draft is yours, so someone else must approve it.",
        button="Start",
        back=link(project, "cluster", cluster) if cluster else link(project, "autonomy", skill),
    )


@project_page
def settings(request: ProjectRequest, skill: Skill) -> HttpResponse:
    request.actor.require(Right.INSPECT)

    def perform(**values: Any) -> HttpResponse:
        autonomy.change_autonomy(skill, values, actor=request.actor)
        return go(request, "autonomy", skill, say="Saved.")

    form = bind(AutonomyForm, request, instance=autonomy.autonomy_of(skill))
    form.fields["endpoint"].widget.choices = _endpoints(request.actor.project)
    return form_page(
        request, form, perform, template="learning/autonomy.html", skill=skill, tokens_left=autonomy.tokens_left(skill)
    )


def _endpoints(project: Project) -> list[tuple[str, str]]:
    return [("", "None"), *((endpoint.name, endpoint.name) for endpoint in project_endpoints(project))]
