"""One subject: what is remembered of them, and their rights over it."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode

from memoryhub.http.downloads import download
from memoryhub.http.filters import MemoryFilter
from memoryhub.memory import browsing, profiles
from memoryhub.memory.curation import conflicts, deleting, editing, subject_links
from memoryhub.memory.models import Memory
from memoryhub.memory.writing import subjects
from memoryhub.privacy import exporting
from memoryhub.web.forms import TextArea
from memoryhub.web.pages import ProjectRequest, bind, go, leave, list_page, paginate, project_page, refusals_on

# More would push the profile off the screen. The next shows when one is resolved.
MOST_CONFLICTS = 3


class AliasForm(forms.Form):
    alias = forms.CharField(label="Email address or phone number", max_length=320)


class TimeZoneForm(forms.Form):
    time_zone = forms.CharField(required=False, help_text="Such as Europe/Oslo. Leave it empty for the project's.")


class LinkForm(forms.Form):
    hours = forms.IntegerField(
        label="Lasts for (hours)", initial=subject_links.DEFAULT_HOURS, min_value=1, max_value=subject_links.MOST_HOURS
    )


class CorrectionForm(forms.Form):
    content = TextArea(rows=2, label="What is true")
    content.widget.attrs["autofocus"] = True


@project_page
def profile(request: ProjectRequest, subject: UUID) -> HttpResponse:
    """Show what is believed of a subject. `?correct=ID` or `?delete=ID` opens that entry's form, which posts here."""
    found = browsing.open_subject(subject, actor=request.actor)
    active, form = profiles.entries_of(found), None
    step = "delete" if "delete" in request.GET else "correct"
    back = f"{request.path}?{urlencode({'page': request.GET['page']})}" if "page" in request.GET else request.path
    chosen = _named(active, request.GET.get(step, ""))
    if chosen:
        form = bind(CorrectionForm if step == "correct" else forms.Form, request, initial={"content": chosen.content})
        if form.is_valid():
            with refusals_on(form):
                if step == "correct":
                    editing.revise(chosen, form.cleaned_data, actor=request.actor)
                    return leave(request, f"{back}#entry-{chosen.id}", say="Corrected.")
                deleting.delete([chosen], actor=request.actor)
                return leave(request, back, say="Deleted.")
    elif step in request.GET:
        messages.error(request, "That entry was replaced or deleted meanwhile, so nothing was changed.")
        return redirect(back)
    page = paginate(request, active)
    context = {
        "subject": found,
        "page": page,
        "facts": profiles.facts_of(page),
        "conflicts": conflicts.open_conflicts(request.actor).filter(newer__subject=found)[:MOST_CONFLICTS],
        "chosen": chosen,
        "step": step,
        "form": form,
        "back": back,
    }
    # htmx shows no reply that has an error's status.
    return render(
        request, "memory/subject.html", context, status=400 if form and form.errors and not request.htmx else 200
    )


def _named(active: QuerySet[Memory], entry_id: str) -> Memory | None:
    try:
        return active.filter(id=UUID(entry_id)).first()
    except ValueError:
        return None


@project_page
def entries(request: ProjectRequest, subject: UUID) -> HttpResponse:
    found = browsing.open_subject(subject, actor=request.actor)
    filters = MemoryFilter(request.GET, found.memories.all(), project=request.actor.project)
    return list_page(request, "memory/subject_entries.html", filters, subject=found)


@project_page
def rights(request: ProjectRequest, subject: UUID) -> HttpResponse:
    """Record a subject's choice to opt out or in, add an alias or a time zone, and issue or end their link."""
    found, action, url = browsing.open_subject(subject, actor=request.actor), request.POST.get("action"), ""
    alias_form = bind(AliasForm, request) if action == "alias" else AliasForm()
    link_form = bind(LinkForm, request) if action == "link" else LinkForm()
    zone_form = (
        bind(TimeZoneForm, request) if action == "zone" else TimeZoneForm(initial={"time_zone": found.time_zone})
    )
    if action in ("opt-out", "opt-in"):
        subjects.describe(found.external_id, actor=request.actor, opted_out=action == "opt-out")
        return go(request, "subject-rights", subject, say="Their choice was recorded.")
    if action == "unlink":
        subject_links.withdraw_link(found, actor=request.actor)
        return go(request, "subject-rights", subject, say="The link no longer works.")
    if alias_form.is_valid():
        with refusals_on(alias_form):
            subjects.describe(found.external_id, actor=request.actor, aliases=[alias_form.cleaned_data["alias"]])
            return go(request, "subject-rights", subject, say="Alias added.")
    if zone_form.is_valid():
        with refusals_on(zone_form):
            subjects.describe(found.external_id, actor=request.actor, **zone_form.cleaned_data)
            return go(request, "subject-rights", subject, say="Time zone saved.")
    if link_form.is_valid():
        secret = subject_links.issue_link(found, actor=request.actor, **link_form.cleaned_data)
        url = request.build_absolute_uri(reverse("own-memory", args=[secret]))
    shown = {"alias_form": alias_form, "link_form": link_form, "zone_form": zone_form}
    status = 400 if any(form.errors for form in shown.values()) else 200
    return render(request, "memory/rights.html", {"subject": found, "url": url, **shown}, status=status)


@project_page
def export(request: ProjectRequest, subject: UUID, copy_format: str) -> HttpResponseBase:
    """Download a subject's memory entries as `md` or `json`. JSON adds revisions and, for an admin, runs."""
    found = browsing.open_subject(subject, actor=request.actor)
    return download(f"memory.{copy_format}", exporting.export(found, copy_format, actor=request.actor))
