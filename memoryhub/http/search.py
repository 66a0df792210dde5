"""Search a project's skills, versions, cases and runs at once, as far as the reader may see them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Case as Rank
from django.db.models import Q, When
from django.urls import reverse

from memoryhub.accounts.access import Actor, Right
from memoryhub.evals.cases.suites import readable
from memoryhub.evals.models import Case
from memoryhub.http.filters import CaseFilter, RunFilter
from memoryhub.runs.browsing import visible_runs, without_text
from reviews.blinding import Reader
from skills.models import Skill, State, Version, named

MOST_OF_A_KIND = 6
# Such as "returns v3", or "v3" alone.
_VERSION = re.compile(r"(?:(\S+) +)?v([0-9]{1,9})", re.IGNORECASE)


@dataclass(frozen=True)
class Hit:
    kind: str
    title: str
    detail: str
    # The address of its page.
    path: str


def search(text: str, *, actor: Actor) -> list[Hit]:
    """The first few things of each kind that hold the text."""
    actor.require(Right.INSPECT)
    if not (text := text.strip()):
        return []
    kinds = (_skills, _versions, _cases, _runs) if actor.can(Right.READ_CASES) else (_skills, _versions)
    return [hit for kind in kinds for hit in kind(text, actor)]


def _skills(text: str, actor: Actor) -> Iterator[Hit]:
    by_name = Q(name__icontains=text) | named(text.lower())
    described = Version.objects.filter(state=State.PUBLISHED, description__icontains=text).values("skill")
    skills = Skill.objects.filter(by_name | Q(id__in=described), project=actor.project)
    for skill in skills.order_by(Rank(When(by_name, then=0)), "name")[:MOST_OF_A_KIND]:
        detail = "Retired" if skill.is_retired else skill.get_kind_display()
        yield Hit("skill", skill.name, detail, _page(actor, "skill", skill.name))


def _versions(text: str, actor: Actor) -> Iterator[Hit]:
    if asked := _VERSION.fullmatch(text):
        wanted = Q(skill__name__icontains=asked[1] or "", number=asked[2])
    else:
        # What a hidden version says would tell a blind reviewer which output is its own.
        wanted = (Q(instructions__icontains=text) | Q(note__icontains=text)) & ~Q(id__in=Reader(actor).hidden)
    versions = Version.objects.filter(wanted, skill__project=actor.project).select_related("skill")
    for version in versions.defer("instructions").order_by("-created_at")[:MOST_OF_A_KIND]:
        path = _page(actor, "version", version.skill.name, version.number)
        yield Hit("version", str(version), version.get_state_display(), path)


def _cases(text: str, actor: Actor) -> Iterator[Hit]:
    cases = Case.objects.filter(readable(actor), is_accepted=True, suite__project=actor.project).select_related("suite")
    for case in CaseFilter({"q": text}, cases).qs.order_by("suite__name", "key")[:MOST_OF_A_KIND]:
        detail = f"{case.get_role_display()} case of {case.suite}"
        yield Hit("case", case.text[:100], detail, _page(actor, "case", case.suite.name, case.id))


def _runs(text: str, actor: Actor) -> Iterator[Hit]:
    for run in RunFilter({"q": text}, visible_runs(actor), actor=actor).qs[:MOST_OF_A_KIND]:
        title = without_text(run, actor).title[:100] or str(run)
        yield Hit("run", title, run.outcome.capitalize(), _page(actor, "run", run.id))


def _page(actor: Actor, name: str, *parts: object) -> str:
    return reverse(name, args=[actor.project.slug, *parts])
