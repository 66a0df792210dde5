"""What an agent would be given for a subject or a task. Nothing here counts as a use."""

from uuid import UUID

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpResponse
from django.shortcuts import render

from memoryhub.harness.architecture import Module
from memoryhub.lib import limits
from memoryhub.memory import browsing
from memoryhub.memory.experience import notes
from memoryhub.memory.experience.notes import Caller
from memoryhub.memory.recall.handover import hand_over, recent_threads
from memoryhub.memory.recall.recalling import DEFAULT_BUDGET, DEFAULT_LIMIT, FIRST_DAY, LAST_DAY, Ask, recall
from memoryhub.memory.writing.drafts import NAME_CHARACTERS
from memoryhub.web.pages import ProjectRequest, paginate, project_page, show_list
from skills.serving.resolving import governing


class AskForm(forms.Form):
    query = forms.CharField(required=False, max_length=limits.REMARK_CHARACTERS, widget=forms.TextInput({"size": 40}))
    thread = forms.CharField(required=False, max_length=NAME_CHARACTERS, strip=False)
    limit = forms.IntegerField(min_value=1, max_value=100)
    budget = forms.IntegerField(label="Budget (tokens)", min_value=0)
    as_of = forms.DateField(
        required=False,
        widget=forms.DateInput({"type": "date"}),
        validators=[MinValueValidator(FIRST_DAY), MaxValueValidator(LAST_DAY)],
    )
    tags = forms.CharField(required=False, max_length=NAME_CHARACTERS)

    def clean_tags(self) -> list[str]:
        return [tag.strip() for tag in self.cleaned_data["tags"].split(",") if tag.strip()]


@project_page
def preview(request: ProjectRequest, subject: UUID) -> HttpResponse:
    found = browsing.open_subject(subject, actor=request.actor)
    form = AskForm({"limit": DEFAULT_LIMIT, "budget": DEFAULT_BUDGET} | request.GET.dict())
    recalled = None
    if form.is_valid():
        recalled = recall(Ask(subject=found.external_id, **form.cleaned_data), actor=request.actor, preview=True)
    return show_list(request, "memory/recall.html", {"subject": found, "filters": form, "recalled": recalled})


@project_page
def handover(request: ProjectRequest, subject: UUID) -> HttpResponse:
    found = browsing.open_subject(subject, actor=request.actor)
    threads = recent_threads(found, actor=request.actor)
    thread = request.GET.get("thread") or next(iter(threads), "")
    task = hand_over(thread, subject=found.external_id, actor=request.actor, preview=True) if thread else None
    return render(request, "memory/handover.html", {"subject": found, "threads": threads, "task": task})


class TaskForm(forms.Form):
    task = forms.CharField(required=False, max_length=limits.REMARK_CHARACTERS, widget=forms.TextInput({"size": 40}))
    subject = forms.CharField(required=False, max_length=NAME_CHARACTERS, strip=False)
    has_tools = forms.BooleanField(label="With tools", required=False)


@project_page
def experience(request: ProjectRequest) -> HttpResponse:
    actor, form = request.actor, TaskForm(request.GET)
    visible, asked = notes.visible_notes(actor), form.cleaned_data if form.is_valid() else {}
    rule, found = governing(actor, subject := asked.get("subject", "")), None
    if task := asked.get("task"):
        caller = Caller(subject=subject)
        found = notes.recall(
            task, caller, has_tools=asked["has_tools"], by=rule.architecture, actor=actor, preview=True
        )
    page = paginate(request, visible.filter(subject__external_id=subject) if subject else visible)
    if not found:
        browsing.note_looks(page, actor=actor)
    modules = {module: rule.architecture.describe(module) for module in Module}
    context = {"filters": form, "rule": rule, "modules": modules, "found": found, "page": page}
    return show_list(request, "memory/experience.html", context)
