"""Decide: whether one version should ship, with a tab each for its changes, cases, evidence and history."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django import forms
from django.db.models import Count, Q, prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import render

from memoryhub.accounts.access import Actor, Right
from memoryhub.bundles.diff import Hunk, Line
from memoryhub.campaigns.browsing import maker_of
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Outcome
from memoryhub.evals.results.totals import FLAKY
from memoryhub.evals.specs import Role
from memoryhub.evolution.proposals.evidence import evidence_for, proposal_of, warnings_for
from memoryhub.http.filters import ResultFilter
from memoryhub.lib.errors import Refusal, passes
from memoryhub.web.forms import OptionalReasonForm, ReasonForm, remark
from memoryhub.web.pages import ProjectRequest, action_page, bind, link, paginate, project_page, show_list
from memoryhub.web.screens.reviewing.evaluations import worst_first
from memoryhub.web.screens.reviewing.steps import ApproveForm
from memoryhub.web.screens.reviewing.switches import wants_split_diff
from reviews import (
    adoption,
    audit_log,
    comments,
    decisions,
    findings,
    imported_results,
    pair_notes,
    results,
    version_files,
    voting,
)
from reviews.blinding import Reader
from reviews.models import Comment, Side
from reviews.ownership import check_not_barred, is_own
from reviews.pushing import strangers_among
from reviews.queue import Item, Step, next_step
from reviews.version_files import Changes
from skills.gating import gates
from skills.gating.arms import Production
from skills.gating.findings import VersionFinding
from skills.gating.policy import thaw
from skills.gating.staleness import has_corrected_cases, why_stale
from skills.models import ON_ITS_WAY, Purpose, State, Version, evaluations_of
from skills.releases import canaries
from skills.serving.harness import cost_of, why_over_budget, why_second_of_its_kind
from skills.versions.lifecycle import Action, is_allowed

# Whether these are allowed takes no query.
_PLAIN_STEPS = (
    *(Action.REJECT, Action.REQUEST_CHANGES, Action.WITHDRAW),
    *(Action.EMERGENCY, Action.QUARANTINE, Action.REINSTATE, Action.PURGE),
)
# Each is a label, a filter of the list as it is in the address, and the cases that it lets through.
_KINDS_OF_CASE = (
    ("All", {}, Q()),
    ("Losses", {"outcome": Outcome.LOSS}, Q(outcome=Outcome.LOSS)),
    ("Wins", {"outcome": Outcome.WIN}, Q(outcome=Outcome.WIN)),
    ("Flaky", {"flaky": "true"}, FLAKY),
    *((each.label, {"outcome": each}, Q(outcome=each)) for each in Outcome if each not in (Outcome.LOSS, Outcome.WIN)),
)


class CommentForm(forms.Form):
    text = remark(required=True, label="Add a comment")
    path = forms.CharField(required=False, strip=False, widget=forms.HiddenInput)
    line = forms.IntegerField(required=False, widget=forms.HiddenInput)
    side = forms.ChoiceField(required=False, choices=Side.choices, widget=forms.HiddenInput)


class AcceptForm(ReasonForm):
    finding = forms.CharField(widget=forms.HiddenInput)


@dataclass(frozen=True)
class DiscussedLine(Line):
    """A line of the diff with its comments and findings, and whether the form for a comment is open beneath it."""

    comments: Sequence[Comment]
    findings: Sequence[VersionFinding]
    has_form: bool


@project_page
def detail(request: ProjectRequest, version: Version) -> HttpResponse:
    reader, production = Reader(request.actor), Production(request.actor.project)
    context = _heading(reader, version, production) | _verdict(reader, version) | _size(reader, version)
    is_open = version.state in ON_ITS_WAY
    context |= {
        "overlaps": results.overlaps(reader, version, production),
        "note": results.note(reader, version),
        "release_note": version.release and results.release_note(reader, version.release),
        "parts": version.release and [{"version": each} | _size(reader, each) for each in context["together"]],
        "by_skill": context["evaluation"]
        and context["evaluation"].spans_skills
        and results.by_skill(reader, context["evaluation"]),
        "warnings": warnings_for(reader, version),
        "strangers": is_open and strangers_among(version),
        "corrected": has_corrected_cases(version),
        "no_room": is_open and (why_over_budget(version) or why_second_of_its_kind(version)),
        "comments": comments.visible_comments(reader, version),
        "comment_form": CommentForm(),
        "notes": [] if is_open else pair_notes.visible_notes(reader, version),
        "answer": version.state == State.RETURNED and version.answered_by.first(),
    }
    if (is_open or version.state == State.RETURNED) and not (context["answer"] or version.skill.is_retired):
        context |= _next_step(request.actor, version, production)
    if version.state == State.DRAFT or any(map(context.get, ("stale", "corrected", "nothing_compared"))):
        context["may"]["evaluate"] = is_allowed(version, Action.EVALUATE, request.actor)
        context["may"]["import"] = imported_results.may_import(version, request.actor)
    if version.evaluation is None or version.evaluation.purpose == Purpose.ADOPTION:
        adoptable = adoption.adoptable(request.actor).filter(skill=version.skill)
        context["may"]["adopt"] = request.actor.can(Right.REVIEW) and version in adoptable
    if version.evaluation and (version.state != State.CANDIDATE or context["approvers"] > 1):
        context["approvals"] = results.approvals(reader, version)
    return render(request, "versions/decision.html", context)


@project_page
def changes(request: ProjectRequest, version: Version) -> HttpResponse:
    reader = Reader(request.actor)
    context = _heading(reader, version) | _size(reader, version)
    if found := context.get("changes"):
        asked = {name: request.GET.get(name, "") for name in ("path", "side", "line")}
        on_lines = comments.visible_comments(reader, version).exclude(line=None)
        context["changes"], context["elsewhere"] = _discussed(
            found, on_lines, context["findings"], tuple(asked.values())
        )
        context["newest"] = max(on_lines, key=lambda each: each.created_at, default=None)
        context |= {"is_split": wants_split_diff(request), "line_form": CommentForm(initial=asked)}
    return render(request, "versions/changes.html", context)


@project_page
def cases(request: ProjectRequest, version: Version) -> HttpResponse:
    reader = Reader(request.actor)
    context = _heading(reader, version)
    if (evaluation := context["evaluation"]) and (doubts := results.doubts(reader, evaluation)) is not None:
        context |= {"is_done": True, "doubts": doubts, "notes": pair_notes.visible_notes(reader, version)}
        if version.state == State.CANDIDATE and request.actor.can(Right.REVIEW):
            context["unopened"] = decisions.unopened_losses(version, request.actor)
        if request.actor.can(Right.READ_CASES):
            context |= _case_list(request, reader, version)
    return show_list(request, "versions/cases.html", context)


@project_page
def evidence(request: ProjectRequest, version: Version) -> HttpResponse:
    reader, proposal = Reader(request.actor), proposal_of(version)
    context = _heading(reader, version) | _verdict(reader, version)
    context |= {
        "proposal": proposal,
        "campaign": maker_of(version),
        "evidence": evidence_for(reader, proposal),
        "evaluations": evaluations_of([version]).select_related("experiment", "baseline")[:10],
        "reviews": results.locked_reviews(reader, version),
        "approvals": results.approvals(reader, version),
    }
    if evaluation := context["evaluation"]:
        context |= {"report": results.report(reader, evaluation), "solvers": results.by_solver(reader, evaluation)}
    return render(request, "versions/evidence.html", context)


@project_page
def history(request: ProjectRequest, version: Version) -> HttpResponse:
    reader = Reader(request.actor)
    page = paginate(request, audit_log.entries(reader).filter(object_id=version.id).order_by("-sequence"))
    context = _heading(reader, version) | {"page": page, "events": [audit_log.event(entry) for entry in page]}
    return render(request, "versions/history.html", context)


@project_page
def comment(request: ProjectRequest, version: Version) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    form, address = bind(CommentForm, request), partial(link, request.actor.project)
    is_on_a_line = bool(form.data.get("line"))
    back = f"{address('changes', version)}#newest" if is_on_a_line else address("version", version)
    add = partial(comments.add_comment, version)
    return action_page(
        request, form, add, title=f"Comment on {version}", button="Comment", say="Comment added.", back=back
    )


@project_page
def accept_finding(request: ProjectRequest, version: Version) -> HttpResponse:
    check_not_barred(version, request.actor)
    return action_page(
        request,
        bind(AcceptForm, request),
        lambda finding, **rest: findings.accept(version, ids=[finding], **rest),
        title=f"Accept a finding in {version}",
        button="Accept",
        say="Finding accepted.",
        back=link(request.actor.project, "changes", version),
    )


def _heading(reader: Reader, version: Version, production: Production | None = None) -> dict[str, Any]:
    """What every tab shows."""
    reader.actor.require(Right.INSPECT)
    prefetch_related_objects([version], "coauthors")
    if evaluation := results.current_evaluation(version):
        # Or it would be read again.
        evaluation.version = version if evaluation.version_id == version.id else evaluation.version
    may = {action.value: is_allowed(version, action, reader.actor) for action in _PLAIN_STEPS}
    owns = is_own(version, reader.actor)
    may |= {"withdraw": may["withdraw"] and owns, "request_changes": may["request_changes"] and not owns}
    may |= {"emergency": may["emergency"] and not version.release, "purge": may["purge"] and not version.is_removal}
    return {
        "version": version,
        "together": version.together,
        "evaluation": evaluation,
        "is_blind": reader.is_blind_to(version),
        "stale": why_stale(version, production),
        "may": may,
    }


def _verdict(reader: Reader, version: Version) -> dict[str, Any]:
    if (evaluation := results.current_evaluation(version)) is None:
        return {"approvers": 0}
    decided, tallies = results.gates(reader, evaluation) or [], results.tallies_by_role(reader, evaluation)
    has_results = any(tally.n for tally in tallies.values())
    return {
        "progress": version.state == State.EVALUATING and experiments.progress(evaluation.experiment),
        "gates": decided,
        "open_gates": [gate for gate in decided if gate.result != gates.Result.PASS],
        "passed_gates": [gate for gate in decided if gate.result == gates.Result.PASS],
        "nothing_compared": not has_results and results.why_nothing_was_compared(reader, evaluation),
        "is_gain": gates.shows_gain(decided),
        "verdict": decided and gates.verdict(decided, evaluation.baseline_label),
        "holdout": tallies.get(Role.HOLDOUT),
        "written": sum(gate.written for gate in decided if gate.name == "holdout"),
        "approvers": thaw(evaluation.policy).approvers,
    }


def _size(reader: Reader, version: Version) -> dict[str, Any]:
    if version.is_purged or reader.is_blind_to(version):
        return {}
    base = version_files.default_base(version)
    tokens = [cost.always + cost.loaded for cost in map(cost_of, filter(None, (version, base)))]
    return {
        "changes": version_files.changes(reader, base, version),
        "more_tokens": tokens[0] - sum(tokens[1:]),
        "findings": findings.visible_findings(reader, version),
        "may_accept": version.state in ON_ITS_WAY and passes(lambda: check_not_barred(version, reader.actor)),
    }


def _next_step(actor: Actor, version: Version, production: Production) -> dict[str, Any]:
    standing = decisions.standings([version], actor)[version.id]
    item = Item(version, *next_step(version, actor, standing, production))
    if item.step == Step.PUBLISH:
        canary = {"may_canary": canaries.compared_in(version), "most_percent": canaries.MOST_PERCENT}
        return {"item": item, "publish_form": OptionalReasonForm(), **canary}
    if item.step != Step.DECIDE:
        return {"item": item}
    try:
        decisions.check_approval(version, actor, standing, production)
    except Refusal as refusal:
        return {"item": item, "cannot_approve": refusal.message, "must_open": refusal.code == "open_first"}
    return {"item": item, "approve_form": ApproveForm(version=version)}


def _discussed(
    changes: Changes, on_lines: Iterable[Comment], scanned: Sequence[VersionFinding], asked: tuple[str, ...]
) -> tuple[Changes, list[Comment]]:
    """The changes with each comment and finding at its line, and the comments whose lines they do not show."""
    threads, elsewhere = defaultdict(list), []
    for each in on_lines:
        # The old side may be another version by now.
        if each.line_of_id in [version.id for version in (changes.old, changes.new) if version]:
            threads[each.path, str(each.side), str(each.line)].append(each)
        else:
            elsewhere.append(each)

    def discussed(path: str, line: Line) -> DiscussedLine:
        places = [(path, Side.OLD.value, str(line.old_number)), (path, Side.NEW.value, str(line.new_number))]
        found = [each for place in places for each in threads.pop(place, ())]
        flagged = [each for each in scanned if (each.path, each.line) == (path, line.new_number)]
        return DiscussedLine(**vars(line), comments=found, findings=flagged, has_form=asked in places)

    files = [
        replace(file, hunks=[Hunk([discussed(file.path, line) for line in hunk.lines]) for hunk in file.hunks])
        for file in changes.files
    ]
    return replace(changes, files=files), [*elsewhere, *(each for thread in threads.values() for each in thread)]


def _case_list(request: ProjectRequest, reader: Reader, version: Version) -> dict[str, Any]:
    found = results.cases(reader, version.gating_evaluation)
    filters = ResultFilter(request.GET, worst_first(found.visible))
    tags = sorted({tag for each in found.visible.values_list("tags", flat=True) for tag in each})
    filters.form.fields["tag"].widget = forms.Select(choices=[("", "Any"), *zip(tags, tags, strict=True)])
    searched = {name: request.GET[name] for name in ("q", "role", "tag") if name in request.GET}
    counts = ResultFilter(searched, found.visible).qs.aggregate(
        **{str(place): Count("id", filter=where) for place, (_, _, where) in enumerate(_KINDS_OF_CASE)}
    )
    chosen = {name: value for name in ("outcome", "flaky") if (value := request.GET.get(name))}
    votes = results.revealed_votes(reader, voting.my_review(version, request.actor))
    voted = {vote.case.id: vote.outcome for vote in votes}
    page = paginate(request, filters.qs.select_related("suite"))
    return {
        "filters": [filters.form[name] for name in ("q", "role", "tag") if tags or name != "tag"],
        "chosen": chosen,
        "kinds": [
            {"label": label, "query": query, "count": count, "is_chosen": query == chosen}
            for (label, query, _), count in zip(_KINDS_OF_CASE, counts.values(), strict=True)
            if count or query == chosen or label in ("All", "Losses", "Wins", "Flaky")
        ],
        "page": page,
        "rows": [(case, voted.get(case.id)) for case in page],
        "has_votes": bool(voted),
        "held_for": found.held_for,
    }
