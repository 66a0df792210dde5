"""Audit: filter, export and verify the log, and ask what was live."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from memoryhub.accounts.access import Right
from memoryhub.audit import checkpoints
from memoryhub.http import harness_export
from memoryhub.http.downloads import download
from memoryhub.web.forms import ReasonForm
from memoryhub.web.pages import ProjectRequest, action_page, bind, go, link, paginate, project_page, show_list
from reviews import audit_log, staging
from reviews.blinding import Reader
from skills.releases import history


def _moment(label: str, **options: Any) -> forms.DateTimeField:
    return forms.DateTimeField(
        label=label,
        validators=[
            MinValueValidator(datetime(2000, 1, 1, tzinfo=UTC)),
            MaxValueValidator(datetime(9000, 1, 1, tzinfo=UTC)),
        ],
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}, format="%Y-%m-%dT%H:%M:%S"),
        **options,
    )


class MomentForm(forms.Form):
    at = _moment("Moment, in the project’s time zone", required=False)
    to = _moment("Compared with (empty for now)", required=False)
    run = forms.UUIDField(required=False, widget=forms.HiddenInput)


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = audit_log.EntryFilter(request.GET, audit_log.entries(Reader(request.actor)))
    page = paginate(request, filters.qs)
    return show_list(
        request, "audit/index.html", {"filters": filters.form, "page": page, "events": map(audit_log.event, page)}
    )


@project_page
def export(request: ProjectRequest, file_format: str) -> HttpResponseBase:
    entries = audit_log.EntryFilter(request.GET, audit_log.entries(Reader(request.actor))).qs
    return download(f"{request.actor.project}-audit.{file_format}", audit_log.export(entries, file_format))


@project_page
def verify(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.INSPECT)
    return render(request, "audit/verify.html", {"verification": checkpoints.verify(), "key": checkpoints.public_key()})


@project_page
def checkpoint(request: ProjectRequest) -> HttpResponseBase:
    request.actor.require(Right.INSPECT)
    signed = checkpoints.sign_head()
    return download(f"checkpoint-{signed.sequence}.jsonl", [f"{json.dumps(asdict(signed))}\n"])


@project_page
def live(request: ProjectRequest) -> HttpResponseBase:
    """Show or export the harness of a moment or a run, and how another moment's differs from it."""
    actor, form = request.actor, MomentForm(request.GET)
    actor.require(Right.INSPECT)
    if not form.is_valid():
        return render(request, "audit/live.html", {"form": form})
    moment, to, run_id = (form.cleaned_data[name] for name in ("at", "to", "run"))
    run = staging.find_run(run_id, Reader(actor)) if run_id and not moment else None
    harness = history.served_at(run or moment or timezone.now(), actor=actor)
    if "export" in request.GET:
        return download(f"{actor.project.slug}-harness.zip", harness_export.export(harness, actor=actor))
    context = {"form": form, "moment": moment, "to": to, "run": run, "page": paginate(request, harness)}
    if run or moment or to:
        context["changes"] = history.differences(harness, history.live_at(to or timezone.now(), actor=actor))
    return render(request, "audit/live.html", context)


@project_page
def roll_back(request: ProjectRequest) -> HttpResponse:
    """Confirm a rollback of the whole harness, with what it would change."""
    request.actor.require(Right.REVIEW)
    asked = MomentForm(request.GET)
    if not (asked.is_valid() and (moment := asked.cleaned_data["at"])):
        return go(request, "live-at")
    return action_page(
        request,
        bind(ReasonForm, request),
        partial(history.roll_back_to, moment),
        template="audit/roll_back.html",
        title="Roll the harness back",
        moment=moment,
        changes=history.way_back(moment, actor=request.actor),
        button="Roll back",
        danger=True,
        say="The harness is rolled back.",
        back=link(request.actor.project, "live-at"),
    )
