"""Read a version's files, and compare two versions."""

from django import forms
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render

from memoryhub.bundles.archives import write_zip
from memoryhub.bundles.bundle import text_of_file
from memoryhub.bundles.invisible import reveal
from memoryhub.http import version_report
from memoryhub.http.downloads import download
from memoryhub.lib.errors import Refusal
from memoryhub.web.pages import ProjectRequest, project_page
from reviews import version_files
from reviews.blinding import Reader
from skills.models import Skill, Version
from skills.versions import browsing

LONGEST_SHOWN, MOST_NUMBERED = 500_000, 20_000


class DiffForm(forms.Form):
    old = forms.IntegerField(label="From", required=False, widget=forms.Select)
    new = forms.IntegerField(label="To", required=False, widget=forms.Select)


@project_page
def view(request: ProjectRequest, version: Version, path: str = "SKILL.md") -> HttpResponseBase:
    content = version_files.open_file(version, path, actor=request.actor)
    if "download" in request.GET:
        return download(path.rpartition("/")[2], content)
    text = text_of_file(content) if len(content) <= LONGEST_SHOWN else None
    context = {
        "version": version,
        "path": path,
        "paths": version.files.values_list("path", flat=True),
        "size": len(content),
        "text": text,
        "lines": reveal((text or "").replace("\r\n", "\n")).split("\n", MOST_NUMBERED),
    }
    return render(request, "versions/file.html", context)


@project_page
def archive(request: ProjectRequest, version: Version) -> HttpResponseBase:
    bundle = version_files.open_bundle(version, actor=request.actor)
    return download(f"{version.skill}-{version.label}.zip", write_zip(version.skill.name, bundle))


@project_page
def report(request: ProjectRequest, version: Version) -> HttpResponseBase:
    return download(version_report.filename(version), version_report.report(Reader(request.actor), version))


@project_page
def diff(request: ProjectRequest, skill: Skill) -> HttpResponse:
    """Compare two versions. With nothing chosen, it is the newest against its natural base."""
    asked = DiffForm(request.GET)
    asked.is_valid()
    versions = list(browsing.skill_versions(skill))
    new = browsing.find_version(skill, asked.cleaned_data.get("new") or versions[0].number)
    if "old" not in request.GET:
        old = version_files.default_base(new)
    else:
        old = browsing.find_version(skill, number) if (number := asked.cleaned_data.get("old")) else None
    form = DiffForm(initial={"old": old and old.number, "new": new.number})
    choices = [(version.number, f"{version.label} ({version.state})") for version in versions]
    form.fields["old"].widget.choices, form.fields["new"].widget.choices = ([*choices, ("", "Nothing")], choices)
    context: dict[str, object] = {"skill": skill, "form": form}
    try:
        context["changes"] = version_files.changes(Reader(request.actor), old, new)
    except Refusal as refusal:
        context["refusal"] = refusal
    return render(request, "skills/diff.html", context)
