"""Audit: filter, export and verify the log, and ask what was live."""

import json
from dataclasses import asdict
from datetime import UTC, datetime

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from memoryhub.accounts.access import Right
from memoryhub.audit import checkpoints
from memoryhub.http.downloads import download
from memoryhub.web.pages import ProjectRequest, paginate, project_page, show_list
from reviews import audit_log
from reviews.blinding import Reader
from skills.versions import browsing


class MomentForm(forms.Form):
    at = forms.DateTimeField(
        label="Moment, in the project’s time zone",
        validators=[
            MinValueValidator(datetime(2000, 1, 1, tzinfo=UTC)),
            MaxValueValidator(datetime(9000, 1, 1, tzinfo=UTC)),
        ],
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}, format="%Y-%m-%dT%H:%M:%S"),
    )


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
def live(request: ProjectRequest) -> HttpResponse:
    form = MomentForm(request.GET or None)
    moment = form.cleaned_data["at"] if form.is_valid() else None
    context: dict[str, object] = {"form": form, "moment": moment}
    if not form.errors:
        context["page"] = paginate(request, browsing.live_at(moment or timezone.now(), actor=request.actor))
    return render(request, "audit/live.html", context)
