"""Queue: what waits for me."""

from django import forms
from django.db.models import Q
from django.http import HttpResponse

from memoryhub.accounts.access import Right
from memoryhub.web.forms import SearchForm
from memoryhub.web.pages import ProjectRequest, paginate, project_page, show_list
from reviews.queue import Step, once_each, queue
from skills.models import State


class QueueForm(SearchForm):
    step = forms.ChoiceField(label="Next step", choices=[("", "Any"), *Step.choices], required=False)


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = QueueForm(request.GET)
    filters.is_valid()
    items = once_each(queue(request.actor, Q(skill__name__icontains=filters.cleaned_data.get("q", ""))))
    drafted = {
        item.version.skill_id for item in items if item.version.state == State.DRAFT and not item.version.release
    }
    if step := filters.cleaned_data.get("step"):
        items = [item for item in items if item.step == step]
    # Mine first; within each group the oldest stays on top.
    page = paginate(request, sorted(items, key=lambda item: item.step == Step.WAIT))
    context = {
        "filters": filters,
        "page": page,
        "mine": [item for item in page if item.step != Step.WAIT],
        "others": [item for item in page if item.step == Step.WAIT],
        "is_changing": any(item.progress for item in page),
        "may_release": len(drafted) > 1 and request.actor.can(Right.EVALUATE),
        "has_skills": request.actor.project.skills.exists(),
    }
    return show_list(request, "queue.html", context)
